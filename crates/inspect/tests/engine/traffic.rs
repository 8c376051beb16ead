//! Random connections, and rules that have something to say about them.

use std::io::Write;
use std::sync::Arc;

use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use ngfwd_inspect::{Engine, Settings};
use ngfwd_wire::Direction::{self, ToClient, ToServer};

use crate::link::*;

pub(crate) const RULES: &str = r#"
alert tcp any any -> any any (content:"alpha"; sid:1;)
alert tcp any any -> any any (content:"alpha"; content:"omega"; distance:0; within:900; sid:2;)
alert tcp any any -> any any (content:"omega"; depth:20; sid:3;)
alert http any any -> any any (file.data; content:"alpha"; content:"omega"; distance:0; sid:4;)
alert http any any -> any any (file.data; strip_whitespace; content:"alphaomega"; sid:5;)
alert http any any -> any any (http.request_body; content:"omega"; pcre:"/omega [a-f]/"; sid:6;)
alert http any any -> any any (http.uri; content:"/7"; flowbits:set,seven; sid:7;)
alert http any any -> any any (flowbits:isset,seven; http.stat_code; content:"200"; sid:8;)
alert smtp any any -> any any (file.data; content:"alpha"; sid:9;)
alert tls any any -> any any (tls.sni; content:"example"; sid:10;)
alert tcp any any -> any any (flags:A; dsize:0; stream_size:server,=,2921; sid:11;)
drop http any any -> any any (file.data; content:"poison"; sid:12;)
drop tcp any any -> any any (dsize:77; sid:13;)
alert http2 any any -> any any (http2.frametype:PING; sid:14;)
"#;

pub(crate) fn with_depths(stream_depth: u64, body_depth: u64) -> Arc<Engine> {
    compile(load(RULES), Settings { stream_depth, body_depth, ..Settings::default() })
}

pub(crate) fn engines() -> [Arc<Engine>; 3] {
    [(u64::MAX, u64::MAX), (u64::MAX, 1500), (9000, 5000)].map(|(a, b)| with_depths(a, b))
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn html(len: usize, random: &mut Rng) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < len {
        match random.u8(..100) {
            0 => text.extend(b"alpha "),
            1 => text.extend(b"omega "),
            2..40 => text.extend(b"</p>\r\n<p class=\"text\">"),
            _ => text.extend(format!("{:x} ", random.u16(..)).bytes()),
        }
    }
    text
}

/// The rest of a head, and a body in any framing and coding.
fn entity(random: &mut Rng) -> Vec<u8> {
    let mut body = html([0, 100, 3000, 30_000][random.usize(..4)], random);
    if random.u8(..25) == 0 {
        body.extend(b"poison");
    }
    let mut head = String::new();
    if random.u8(..4) == 0 {
        head += "Content-Type: multipart/form-data; boundary=b\r\n";
        let part = b"--b\r\nContent-Disposition: form-data; filename=\"a\"\r\n\r\n";
        body = [part, &body[..], b"\r\n", part, &html(1000, random), b"\r\n--b--\r\n"].concat();
    }
    if random.bool() {
        head += "Content-Encoding: gzip\r\n";
        body = gzip(&body);
        if random.u8(..10) == 0 {
            let at = random.usize(..body.len());
            body[at] ^= 0x55;
        }
    }
    if random.bool() {
        return [format!("{head}Content-Length: {}\r\n\r\n", body.len()).into(), body].concat();
    }
    let chunks = body.chunks(random.usize(50..5000)).chain([&[][..]]);
    let chunks = chunks.map(|it| [format!("{:x}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat());
    head.bytes().chain(*b"Transfer-Encoding: chunked\r\n\r\n").chain(chunks.flatten()).collect()
}

pub(crate) type Turns = Vec<(Direction, Vec<u8>)>;

fn http(random: &mut Rng) -> Turns {
    let mut turns = Turns::new();
    for _ in 0..random.usize(1..5) {
        let pipelined = random.usize(1..4);
        for _ in 0..pipelined {
            let line = |method| format!("{method} /{} HTTP/1.1\r\n", turns.len()).into_bytes();
            let (get, post) = (line("GET"), line("POST"));
            let request =
                if random.bool() { [get, b"\r\n".into()] } else { [post, entity(random)] };
            turns.push((ToServer, request.concat()));
        }
        let answers =
            (0..pipelined).map(|_| [b"HTTP/1.1 200 OK\r\n", &entity(random)[..]].concat());
        turns.push((ToClient, answers.flatten().collect()));
    }
    turns
}

/// As many HTTP/2 uploads as a flow keeps open, and a ping, whose transaction evicts the first.
fn crowd(random: &mut Rng) -> Turns {
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        let len = (payload.len() as u32).to_be_bytes();
        [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    let mut bytes = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, b"")].concat();
    bytes.extend((0..256).flat_map(|n| frame(1, 4, 2 * n + 1, &[0x83, 0x86, 0x84])));
    bytes.extend(frame(6, 0, 0, &[0; 8]));
    bytes.extend((0..15).flat_map(|n| frame(0, 0, n % 3 * 2 + 1, &html(500, random))));
    vec![(ToServer, bytes)]
}

fn alternating<const N: usize>(first: Direction, messages: [&[u8]; N]) -> Turns {
    [first, first.reverse()].into_iter().cycle().zip(messages.map(<[u8]>::to_vec)).collect()
}

fn tunnel(random: &mut Rng) -> Turns {
    let records =
        [&[20, 3, 3, 0, 1, 1, 23, 3, 3, 0x10, 0][..], &html(4096, random)[..4096]].concat();
    let (connect, hello) = (b"CONNECT a:443 HTTP/1.1\r\n\r\n", client_hello("a.example"));
    let answer = [&[22, 3, 3, 0, 42, 2, 0, 0, 38, 3, 3][..], &[7; 32], &[0, 0, 0x2f, 0]].concat();
    let ok = b"HTTP/1.1 200 OK\r\n\r\n";
    alternating(ToServer, [connect, ok, &hello, &answer, &records, &records, &records])
}

fn mail(random: &mut Rng) -> Turns {
    let head = b"Content-Disposition: attachment; filename=a\r\n\r\n";
    let message = [head, &html(8000, random)[..], b"\r\n.\r\n"].concat();
    let (greeting, ok) = (b"220 a ESMTP\r\n", b"250 ok\r\n");
    alternating(ToClient, [greeting, b"EHLO b\r\n", ok, b"DATA\r\n", b"354 go\r\n", &message, ok])
}

fn unknown(random: &mut Rng) -> Turns {
    let way = |random: &mut Rng| if random.u8(..4) == 0 { ToClient } else { ToServer };
    (0..5).map(|_| (way(random), [&[0xfe; 16], &html(4000, random)[..]].concat())).collect()
}

/// A handshake, and then the turns in segments of the sizes given, every other one acknowledged.
pub(crate) fn packets(turns: &Turns, mut size: impl FnMut() -> usize) -> Vec<Packet> {
    let mut packets = vec![
        Packet::new(ToServer, [u32::MAX, 0], SYN, b""),
        Packet::new(ToClient, [u32::MAX, 0], SYN | ACK, b""),
        Packet::new(ToServer, [0, 0], ACK, b""),
    ];
    let mut sent = [0; 2];
    for (way, bytes) in turns {
        let (own, other, mut rest) = (way.index(), way.reverse().index(), &bytes[..]);
        while !rest.is_empty() {
            let piece = rest.split_off(..size().min(rest.len())).unwrap();
            packets.push(Packet::new(*way, [sent[own], sent[other]], ACK, piece));
            sent[own] += piece.len() as u32;
            if packets.len() % 3 == 0 {
                packets.push(Packet::new(way.reverse(), [sent[other], sent[own]], ACK, b""));
            }
        }
    }
    packets
}

/// Some have segments that are repeated or late, a FIN, or no start.
pub(crate) fn connection(random: &mut Rng) -> Vec<Packet> {
    let turns = [http, http, http, http, crowd, tunnel, mail, unknown][random.usize(..8)](random);
    let longest = [300, 1460, 1460, 40_000][random.usize(..4)];
    let mut packets = packets(&turns, || random.usize(1..=2 * longest).min(longest));
    if random.bool() {
        packets.last_mut().unwrap().flags |= FIN;
    }
    for _ in 0..random.usize(..4) {
        let from = random.usize(3..packets.len());
        let packet = if random.bool() { packets[from].clone() } else { packets.remove(from) };
        packets.insert((from + random.usize(1..9)).min(packets.len()), packet);
    }
    if random.u8(..5) == 0 {
        packets.drain(..3);
        if random.bool() {
            packets.iter_mut().for_each(|packet| packet.direction = packet.direction.reverse());
        }
    }
    packets
}

pub(crate) fn gzipped_download(body: &[u8]) -> Vec<Packet> {
    let answer = response("Content-Encoding: gzip\r\n", &gzip(body));
    packets(&alternating(ToServer, [b"GET / HTTP/1.1\r\n\r\n", &answer]), || 1460)
}
