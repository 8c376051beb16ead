//! Made-up flows, text and rules.

use fastrand::Rng;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{HeapPacket, Tuple};

/// The only text that matches a rule of [`rules`].
pub(crate) const NEEDLE: &str = "the-end-of-the-download";

/// Side 0 is the client, and enters by port 0.
pub(crate) struct Conversation {
    pub(crate) tuple: Tuple,
    next: [u32; 2],
}

impl Conversation {
    pub(crate) fn new(protocol: u8, random: &mut Rng) -> Self {
        let addresses =
            [10 << 24 | random.u128(..1 << 24), 198 << 24 | 18 << 16 | random.u128(..1 << 16)];
        let tuple = Tuple { addresses, ports: [random.u16(1024..), 4000], protocol, ipv6: false };
        Self { tuple, next: [random.u32(..), random.u32(..)] }
    }

    /// A handshake or, in UDP, as many datagrams.
    pub(crate) fn open(&mut self) -> [(usize, HeapPacket); 3] {
        [(0, SYN), (1, SYN | ACK), (0, ACK)]
            .map(|(side, flags)| (side, self.send(side, flags, b"")))
    }

    /// A frame of 64 bytes with its FCS.
    pub(crate) fn smallest(&mut self, side: usize) -> HeapPacket {
        let length = if self.tuple.protocol == TCP { 6 } else { 18 };
        self.send(side, ACK, &[0x55; 18][..length])
    }

    pub(crate) fn send(&mut self, side: usize, flags: u8, payload: &[u8]) -> HeapPacket {
        let (sequence, acknowledgement) = (self.next[side], self.next[1 - side]);
        self.next[side] = sequence.wrapping_add(payload.len() as u32 + u32::from(flags & SYN != 0));
        let tcp =
            Transport::Tcp { sequence, acknowledgement, flags, window: u16::MAX, options: &[] };
        let transport = if self.tuple.protocol == TCP { tcp } else { Transport::Udp };
        let tuple = if side == 0 { self.tuple } else { self.tuple.reverse() };
        let mut frame = Vec::with_capacity(64 + payload.len());
        build::frame(&mut frame, &build::ethernet(false), &tuple, transport, payload);
        HeapPacket::new(&frame)
    }
}

fn word(random: &mut Rng, lengths: std::ops::Range<usize>) -> String {
    (0..random.usize(lengths)).map(|_| random.lowercase()).collect()
}

/// Words in the same alphabet as the rules' patterns, so that the matcher has to look at them.
pub(crate) fn text(random: &mut Rng, length: usize) -> Vec<u8> {
    let words = std::iter::repeat_with(|| word(random, 2..12) + " ");
    words.flat_map(String::into_bytes).take(length).collect()
}

/// Rules on the raw stream, of one or two patterns, with and without case.
pub(crate) fn rules(random: &mut Rng, count: usize) -> String {
    let rule = |sid| {
        let first = if sid == 1 { NEEDLE.into() } else { word(random, 8..24) };
        let more = match sid % 3 {
            0 => format!(r#"content:"{}"; distance:0; "#, word(random, 4..12)),
            1 => String::new(),
            _ => "nocase; ".into(),
        };
        let options = format!(r#"flow:established; content:"{first}"; {more}sid:{sid};"#);
        format!("alert tcp any any -> any any (msg:\"made up\"; {options})\n")
    };
    (1..=count).map(rule).collect()
}
