//! Made-up traffic.

use std::net::{IpAddr, SocketAddr};

use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::tcp::{ACK, FIN, PSH, SYN};
use ngfwd_wire::{Tuple, protocol};

/// The Ethernet frames of a whole TCP connection: opened, asked, answered and closed.
pub fn conversation(
    client: SocketAddr,
    server: SocketAddr,
    request: &[u8],
    response: &[u8],
) -> Vec<Vec<u8>> {
    const CLIENT: usize = 0;
    const SERVER: usize = 1;
    let mut steps: Vec<(usize, u8, &[u8])> =
        vec![(CLIENT, SYN, b""), (SERVER, SYN | ACK, b""), (CLIENT, ACK, b"")];
    for (sender, data) in [(CLIENT, request), (SERVER, response)] {
        for piece in data.chunks(1400) {
            steps.extend([(sender, PSH | ACK, piece), (1 - sender, ACK, b"")]);
        }
    }
    steps.extend([(CLIENT, FIN | ACK, &b""[..]), (SERVER, FIN | ACK, b""), (CLIENT, ACK, b"")]);

    let bits = |end: SocketAddr| match end.ip() {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    };
    let (addresses, ports) = ([client, server].map(bits), [client.port(), server.port()]);
    let outward = Tuple { addresses, ports, protocol: protocol::TCP, ipv6: client.is_ipv6() };
    let mut next = [1000_u32, 5000];
    let frame = |(sender, flags, data): (usize, u8, &[u8])| {
        let (sequence, acknowledgement) =
            (next[sender], if flags == SYN { 0 } else { next[1 - sender] });
        next[sender] += data.len() as u32 + u32::from(flags & (SYN | FIN) != 0);
        let tcp = Transport::Tcp { sequence, acknowledgement, flags, window: 65_535, options: &[] };
        let (mut frame, tuple) = (Vec::new(), [outward, outward.reverse()][sender]);
        build::frame(&mut frame, &build::ethernet(tuple.ipv6), &tuple, tcp, data);
        frame
    };
    steps.into_iter().map(frame).collect()
}

/// A pcap file of frames a millisecond apart, from 2026-01-01T00:00:00Z. Ethernet's link type is 1.
pub fn pcap(link_type: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut file =
        [0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, link_type].map(u32::to_le_bytes).concat();
    for (frame, millisecond) in frames.iter().zip(0..) {
        let (seconds, micros) = (1_767_225_600 + millisecond / 1000, millisecond % 1000 * 1000);
        let length = frame.len() as u32;
        file.extend([seconds, micros, length, length].map(u32::to_le_bytes).concat());
        file.extend(frame);
    }
    file
}
