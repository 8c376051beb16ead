//! Makes and reads test frames.

use std::net::{IpAddr, SocketAddr};

use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::{self, TCP, UDP};
use ngfwd_wire::tcp::{ACK, FIN, SYN};
use ngfwd_wire::{Datagram, Frame, Layout, Tuple, checksum};

pub(crate) const CLIENT: usize = 0;
pub(crate) const SERVER: usize = 1;

pub(crate) fn tuple(protocol: u8, source: &str, destination: &str) -> Tuple {
    let ends: [SocketAddr; 2] = [source, destination].map(|end| end.parse().unwrap());
    let addresses = ends.map(|end| match end.ip() {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    });
    Tuple { addresses, ports: ends.map(|end| end.port()), protocol, ipv6: ends[0].is_ipv6() }
}

/// From inside to outside, in IPv4 and in IPv6.
pub(crate) fn outbound(protocol: u8, source_port: u16) -> [Tuple; 2] {
    [("10.0.0.2", "192.0.2.9:80"), ("[2001:db8::2]", "[2001:db8:1::9]:80")]
        .map(|(client, server)| tuple(protocol, &format!("{client}:{source_port}"), server))
}

fn frame(tuple: &Tuple, transport: Transport, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    build::frame(&mut out, &build::ethernet(tuple.ipv6), tuple, transport, payload);
    out
}

pub(crate) fn udp(tuple: Tuple, payload: &[u8]) -> Vec<u8> {
    frame(&Tuple { protocol: UDP, ..tuple }, Transport::Udp, payload)
}

pub(crate) fn icmp(tuple: Tuple, kind: u8, id: u8, payload: &[u8]) -> Vec<u8> {
    let tuple = Tuple { protocol: protocol::icmp(tuple.ipv6), ..tuple };
    frame(&tuple, Transport::Icmp { kind, code: 0, rest: [0, id, 0, 1] }, payload)
}

/// "Time exceeded", from a router to the sender of `cause`.
pub(crate) fn icmp_error(cause: &[u8]) -> Vec<u8> {
    let mut back = layout(cause).tuple.reverse();
    back.addresses[0] += 77;
    icmp(back, if back.ipv6 { 3 } else { 11 }, 0, &cause[14..][..if back.ipv6 { 48 } else { 28 }])
}

pub(crate) fn layout(frame: &[u8]) -> Layout {
    match ngfwd_wire::parse(frame) {
        Ok(Frame::Ip(layout)) => layout,
        other => panic!("not a whole IP packet: {other:?}"),
    }
}

/// The tuple, flags, sequence and acknowledgement of a segment whose checksums must be right.
pub(crate) fn read_segment(frame: &[u8]) -> (Tuple, u8, u32, u32) {
    let datagram = Datagram { frame, layout: &layout(frame) };
    assert!(datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid());
    let tcp = datagram.tcp().unwrap();
    (datagram.layout.tuple, tcp.flags(), tcp.sequence(), tcp.acknowledgement())
}

pub(crate) fn tagged(frame: &[u8], vlans: &[u8]) -> Vec<u8> {
    let tags: Vec<u8> = vlans.iter().flat_map(|&id| [0x81, 0, 0, id]).collect();
    [&frame[..12], &tags, &frame[12..]].concat()
}

/// The fragment of an untagged frame that holds these bytes of its IP payload.
pub(crate) fn fragment(frame: &[u8], id: u16, span: std::ops::Range<usize>) -> Vec<u8> {
    let tuple = layout(frame).tuple;
    let (headers, data) = frame.split_at(if tuple.ipv6 { 54 } else { 34 });
    let more = u16::from(span.end < data.len());
    let (offset, data) = (span.start as u16, &data[span.start..span.end.min(data.len())]);
    let mut out = headers.to_vec();
    if tuple.ipv6 {
        out[18..20].copy_from_slice(&(data.len() as u16 + 8).to_be_bytes());
        out[20] = 44;
        out.extend(
            [u16::from(tuple.protocol) << 8, offset | more, 0, id].map(u16::to_be_bytes).concat(),
        );
    } else {
        let words = [data.len() as u16 + 20, id, more << 13 | offset >> 3];
        out[16..22].copy_from_slice(&words.map(u16::to_be_bytes).concat());
        out[24..26].fill(0);
        let sum = checksum::of(&out[14..]);
        out[24..26].copy_from_slice(&sum.to_be_bytes());
    }
    [&out, data].concat()
}

/// Both ends of a TCP connection. Arrays are indexed by `CLIENT` and `SERVER`.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) tuple: Tuple,
    pub(crate) next: [u32; 2],
    pub(crate) window: u16,
    pub(crate) scale: [Option<u8>; 2],
}

impl Connection {
    /// The client's sequence numbers wrap almost at once.
    pub(crate) fn new(tuple: Tuple) -> Self {
        let tuple = Tuple { protocol: TCP, ..tuple };
        Self { tuple, next: [u32::MAX - 2, 7_000_000], window: 4000, scale: [None; 2] }
    }

    pub(crate) fn send(&mut self, side: usize, flags: u8, payload: &[u8]) -> Vec<u8> {
        let frame = self.forge(side, flags, 0, payload);
        let length = payload.len() as u32 + (flags & (SYN | FIN)).count_ones();
        self.next[side] = self.next[side].wrapping_add(length);
        frame
    }

    /// A segment `shift` bytes away from the next one, which its sender does not remember.
    pub(crate) fn forge(&self, side: usize, flags: u8, shift: i32, payload: &[u8]) -> Vec<u8> {
        let option = self.scale[side].filter(|_| flags & SYN != 0).map(|scale| [1, 3, 3, scale]);
        let transport = Transport::Tcp {
            sequence: self.next[side].wrapping_add_signed(shift),
            acknowledgement: if flags & ACK == 0 { 0 } else { self.next[1 - side] },
            flags,
            window: self.window,
            options: option.as_ref().map_or(&[], |option| option),
        };
        frame(&if side == CLIENT { self.tuple } else { self.tuple.reverse() }, transport, payload)
    }

    pub(crate) fn script(&mut self, steps: &[(usize, u8)]) -> Vec<(usize, Vec<u8>)> {
        steps.iter().map(|&(side, flags)| (side, self.send(side, flags, b""))).collect()
    }
}

pub(crate) const HANDSHAKE: &[(usize, u8)] = &[(CLIENT, SYN), (SERVER, SYN | ACK), (CLIENT, ACK)];
pub(crate) const CLOSE: &[(usize, u8)] = &[(CLIENT, FIN | ACK), (SERVER, FIN | ACK), (CLIENT, ACK)];
