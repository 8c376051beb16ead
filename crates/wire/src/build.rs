//! Writes frames, with their lengths and checksums.

use arrayvec::ArrayVec;

use crate::protocol::{TCP, UDP};
use crate::{Mac, Tuple, checksum};

/// What a frame carries above IP. Ports come from the tuple.
#[derive(Clone, Copy, Debug)]
pub enum Transport<'a> {
    /// `options` are padded to a multiple of four bytes.
    Tcp {
        sequence: u32,
        acknowledgement: u32,
        flags: u8,
        window: u16,
        options: &'a [u8],
    },
    Udp,
    Icmp {
        kind: u8,
        code: u8,
        rest: [u8; 4],
    },
}

/// An Ethernet header, with a tag unless `vlan` is zero.
pub fn link([to, from]: [Mac; 2], vlan: u16, ether_type: u16) -> ArrayVec<u8, 18> {
    let mut header = ArrayVec::from([0; 18]);
    let words = if vlan == 0 { [ether_type, 0, 0] } else { [0x8100, vlan, ether_type] };
    header[..12].copy_from_slice([to.0, from.0].as_flattened());
    header[12..].copy_from_slice(words.map(u16::to_be_bytes).as_flattened());
    header.truncate(if vlan == 0 { 14 } else { 18 });
    header
}

/// An untagged Ethernet header between two made-up addresses.
pub const fn ethernet(ipv6: bool) -> [u8; 14] {
    let [high, low] = if ipv6 { [0x86, 0xdd] } else { [0x08, 0x00] };
    [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, high, low]
}

/// Replaces the contents of `out` with a frame that starts with the `link` header.
/// The caller keeps `payload` short enough for one IP packet.
pub fn frame(out: &mut Vec<u8>, link: &[u8], tuple: &Tuple, transport: Transport, payload: &[u8]) {
    frame_of(out, link, (tuple, 0), transport, &[payload]);
}

/// The same with a traffic class, and a payload in parts.
pub fn frame_of(
    out: &mut Vec<u8>,
    link: &[u8],
    (tuple, class): (&Tuple, u8),
    transport: Transport,
    payload: &[&[u8]],
) {
    const TTL: u8 = 64;
    out.clear();
    out.extend(link);
    let header_length = match transport {
        Transport::Tcp { options, .. } => 20 + options.len(),
        Transport::Udp | Transport::Icmp { .. } => 8,
    };
    let length = (header_length + payload.iter().map(|part| part.len()).sum::<usize>()) as u16;
    if tuple.ipv6 {
        let [high, low] = length.to_be_bytes();
        out.extend([0x60 | class >> 4, class << 4, 0, 0, high, low, tuple.protocol, TTL]);
        out.extend(tuple.addresses.map(u128::to_be_bytes).as_flattened());
    } else {
        let [high, low] = (length + 20).to_be_bytes();
        out.extend([0x45, class, high, low, 0, 0, 0x40, 0, TTL, tuple.protocol, 0, 0]);
        out.extend(tuple.addresses.map(|address| (address as u32).to_be_bytes()).as_flattened());
        let header = &mut out[link.len()..];
        let sum = checksum::of(header);
        header[10..12].copy_from_slice(&sum.to_be_bytes());
    }

    let start = out.len();
    let ports = tuple.ports.map(u16::to_be_bytes);
    match transport {
        Transport::Tcp { sequence, acknowledgement, flags, window, options } => {
            out.extend(ports.as_flattened());
            out.extend([sequence, acknowledgement].map(u32::to_be_bytes).as_flattened());
            out.extend([((header_length / 4) as u8) << 4, flags]);
            out.extend([window, 0, 0].map(u16::to_be_bytes).as_flattened());
            out.extend(options);
        }
        Transport::Udp => {
            out.extend(ports.as_flattened());
            out.extend([length, 0].map(u16::to_be_bytes).as_flattened());
        }
        Transport::Icmp { kind, code, rest } => {
            out.extend([[kind, code, 0, 0], rest].as_flattened())
        }
    }
    payload.iter().for_each(|part| out.extend_from_slice(part));
    let message = &mut out[start..];
    let (at, sum) = match (tuple.protocol, checksum::of_transport(tuple, message)) {
        (TCP, sum) => (16, sum),
        // In UDP a zero means that there is no checksum.
        (UDP, 0) => (6, u16::MAX),
        (UDP, sum) => (6, sum),
        (_, sum) => (2, sum),
    };
    message[at..at + 2].copy_from_slice(&sum.to_be_bytes());
}
