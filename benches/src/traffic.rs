//! Made-up flows, text and messages.

use std::io::Write;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use ngfwd_tester::html::word;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::{ACK, FIN, SYN};
use ngfwd_wire::{HeapPacket, Tuple};

/// The only text that matches a rule of [`on_streams`](crate::rules::on_streams).
pub const NEEDLE: &str = "the-end-of-the-download";

pub const MSS: usize = 1460;

/// Packets, each with the side that sends it.
pub type Packets = Vec<(usize, HeapPacket)>;

/// Side 0 is the client, and enters by port 0.
pub struct Conversation {
    pub tuple: Tuple,
    next: [u32; 2],
}

impl Conversation {
    pub fn new(protocol: u8, random: &mut Rng) -> Self {
        let addresses =
            [10 << 24 | random.u128(..1 << 24), 198 << 24 | 18 << 16 | random.u128(..1 << 16)];
        let tuple = Tuple { addresses, ports: [random.u16(1024..), 4000], protocol, ipv6: false };
        Self { tuple, next: [random.u32(..), random.u32(..)] }
    }

    /// TCP to `port`, from the home network to the outside.
    pub fn to_port(port: u16, random: &mut Rng) -> Self {
        let mut conversation = Self::new(TCP, random);
        conversation.tuple.ports[1] = port;
        conversation
    }

    /// `bytes` in segments of `size`, acknowledged after each flight and at the end.
    pub fn say(&mut self, side: usize, bytes: &[u8], size: usize) -> Packets {
        const FLIGHT: usize = 16;
        let mut packets = Vec::new();
        for flight in bytes.chunks(FLIGHT * size) {
            packets.extend(flight.chunks(size).map(|data| (side, self.send(side, ACK, data))));
            packets.push((1 - side, self.send(1 - side, ACK, b"")));
        }
        packets
    }

    /// A handshake, then what each side has to say, in segments of `size`.
    pub fn exchange(&mut self, messages: [&[u8]; 2], size: usize) -> Packets {
        let mut packets = Vec::from(self.open());
        (0..2).for_each(|side| packets.extend(self.say(side, messages[side], size)));
        packets
    }

    /// A handshake or, in UDP, as many datagrams.
    pub fn open(&mut self) -> [(usize, HeapPacket); 3] {
        [(0, SYN), (1, SYN | ACK), (0, ACK)]
            .map(|(side, flags)| (side, self.send(side, flags, b"")))
    }

    pub fn close(&mut self) -> [(usize, HeapPacket); 3] {
        [(0, FIN | ACK), (1, FIN | ACK), (0, ACK)]
            .map(|(side, flags)| (side, self.send(side, flags, b"")))
    }

    /// A frame of 64 bytes with its FCS.
    pub fn smallest(&mut self, side: usize) -> HeapPacket {
        let length = if self.tuple.protocol == TCP { 6 } else { 18 };
        self.send(side, ACK, &[0x55; 18][..length])
    }

    pub fn send(&mut self, side: usize, flags: u8, payload: &[u8]) -> HeapPacket {
        let (sequence, acknowledgement) = (self.next[side], self.next[1 - side]);
        self.next[side] =
            sequence.wrapping_add(payload.len() as u32 + u32::from(flags & (SYN | FIN) != 0));
        let tcp =
            Transport::Tcp { sequence, acknowledgement, flags, window: u16::MAX, options: &[] };
        let transport = if self.tuple.protocol == TCP { tcp } else { Transport::Udp };
        let tuple = if side == 0 { self.tuple } else { self.tuple.reverse() };
        let mut frame = Vec::with_capacity(64 + payload.len());
        build::frame(&mut frame, &build::ethernet(tuple.ipv6), &tuple, transport, payload);
        HeapPacket::new(&frame)
    }
}

/// Words in the same alphabet as the rules' patterns, so that the matcher has to look at them.
pub fn text(random: &mut Rng, length: usize) -> Vec<u8> {
    let words = std::iter::repeat_with(|| word(random, 2..12) + " ");
    words.flat_map(String::into_bytes).take(length).collect()
}

pub fn get(path: &[u8]) -> Vec<u8> {
    let rest = " HTTP/1.1\r\nHost: www.example.com\r\n\
        User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0\r\n\
        Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\n\
        Accept-Language: en-US,en;q=0.5\r\nAccept-Encoding: gzip, deflate\r\n\
        Connection: keep-alive\r\n\r\n";
    [b"GET /", path, rest.as_bytes()].concat()
}

pub fn post(body: &[u8]) -> Vec<u8> {
    message("POST /form HTTP/1.1\r\nHost: www.example.com\r\n", body)
}

/// Each of `headers` ends in CRLF.
pub fn response(headers: &str, body: &[u8]) -> Vec<u8> {
    response_of("text/html", headers, body)
}

pub fn response_of(media_type: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    message(&format!("HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\n{headers}"), body)
}

fn message(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    gzip_at(Compression::best(), bytes)
}

pub fn gzip_at(level: Compression, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

/// A query for the address of a made-up host, and its answer.
pub fn dns_lookup(random: &mut Rng) -> [Vec<u8>; 2] {
    let (id, host) = (random.u16(..).to_be_bytes(), word(random, 3..12));
    let question = [&[host.len() as u8], host.as_bytes(), b"\x07example\x03com\0\0\x01\0\x01"];
    let question = question.concat();
    let record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 1, 44, 0, 4, 198, 18, 0, 1];
    [
        [&id[..], &[1, 0, 0, 1, 0, 0, 0, 0, 0, 0], &question].concat(),
        [&id[..], &[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0], &question, &record].concat(),
    ]
}

/// What a TLS 1.3 client and server first send.
pub fn tls_hellos() -> [Vec<u8>; 2] {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let record = |kind, bytes: &[u8]| [&[kind, 3, 3][..], &sized(bytes)].concat();
    let hello = |kind, choices: &[u8], extensions: &[&[u8]]| {
        let body = [&[3, 3][..], &[7; 32], &[0], choices, &sized(&extensions.concat())].concat();
        record(22, &[&[kind, 0][..], &sized(&body)].concat())
    };
    let name = sized(&sized(&[&[0][..], &sized(b"www.example.com")].concat()));
    let client = hello(1, &[0, 2, 0x13, 1, 1, 0], &[&[0, 0], &name, &[0, 43, 0, 3, 2, 3, 4]]);
    let server = hello(2, &[0x13, 1, 0], &[&[0, 43, 0, 2, 3, 4]]);
    [client, [server, record(20, &[1]), record(23, &[0x5a; 3000])].concat()]
}
