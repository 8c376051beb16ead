//! Changes packets in place. Checksums are adjusted, not recomputed (RFC 1624), so one that was
//! wrong stays wrong. A slice that is too short for a change is left as it is.

use crate::checksum::{self, sum};
use crate::icmp::{self, Role};
use crate::parse::{IPV6_HEADER, Network};
use crate::protocol::{self, TCP, UDP};
use crate::{Datagram, Layout, Quad, Tuple, tcp};

const DCCP: u8 = 33;
const UDP_LITE: u8 = 136;

/// What a change adds to a one's complement sum.
#[derive(Clone, Copy, Default)]
struct Change(u32);

impl Change {
    /// Overwrites whole words from an even offset. Their number is known, so this is a few adds.
    #[inline(always)]
    fn write<const N: usize>(bytes: &mut [u8], at: usize, new: [u8; N]) -> Self {
        let Some(old) = bytes.get_mut(at..).and_then(<[u8]>::first_chunk_mut::<N>) else {
            return Self(0);
        };
        let word = |bytes: &[u8; N], at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
        let old = std::mem::replace(old, new);
        let change = |at| u32::from(!word(&old, 2 * at)) + u32::from(word(&new, 2 * at));
        Self((0..N / 2).map(change).sum())
    }

    fn of(bytes: &mut [u8], edit: impl FnOnce(&mut [u8])) -> Self {
        let before = sum(bytes);
        edit(bytes);
        Self(u32::from(!before) + u32::from(sum(bytes)))
    }

    fn and(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline]
    fn apply(self, bytes: &mut [u8], checksum_at: usize) {
        if let Some(field) = bytes.get_mut(checksum_at..).and_then(<[u8]>::first_chunk_mut) {
            *field = checksum::adjusted(u16::from_be_bytes(*field), self.0.into()).to_be_bytes();
        }
    }
}

/// The IP header, and all that follows it.
#[inline]
fn parts<'a>(frame: &'a mut [u8], layout: &Layout) -> (&'a mut [u8], &'a mut [u8]) {
    let packet = frame.get_mut(layout.network.into()..layout.end as usize).unwrap_or_default();
    packet.split_at_mut(packet.len().min(usize::from(layout.transport - layout.network)))
}

/// Gives a packet the addresses and the ports, or the ICMP identifier, of `to`.
#[inline]
pub fn translate(frame: &mut [u8], layout: &Layout, to: &Tuple) {
    let (header, message) = parts(frame, layout);
    retarget(header, message, to);
}

fn retarget(header: &mut [u8], message: &mut [u8], to: &Tuple) {
    let [source, destination] = to.addresses;
    let addresses = if to.ipv6 {
        let source = Change::write(header, 8, source.to_be_bytes());
        source.and(Change::write(header, 24, destination.to_be_bytes()))
    } else {
        let change = Change::write(header, 12, Quad::of(to).addresses.to_be_bytes());
        change.apply(header, 10);
        change
    };
    let ports = Quad::of(to).ports.to_be_bytes();
    match to.protocol {
        TCP => addresses.and(Change::write(message, 0, ports)).apply(message, 16),
        UDP => {
            let change = addresses.and(Change::write(message, 0, ports));
            // A zero means that there is no checksum.
            if message.get(6..8).is_some_and(|sum| sum != [0, 0]) {
                change.apply(message, 6);
            }
        }
        DCCP | UDP_LITE => addresses.apply(message, 6),
        other if other == protocol::icmp(to.ipv6) => {
            let identifier = match icmp::Header::new(message, to.ipv6).map(|it| it.role()) {
                Some(Role::Request) => Change::write(message, 4, to.ports[0].to_be_bytes()),
                Some(Role::Reply(_)) => Change::write(message, 4, to.ports[1].to_be_bytes()),
                _ => Change::default(),
            };
            identifier.and(if to.ipv6 { addresses } else { Change::default() }).apply(message, 2);
        }
        _ => {}
    }
}

/// Makes an ICMP error quote `to`, and adds `shift` to a quoted TCP sequence number.
pub fn translate_quote(frame: &mut [u8], layout: &Layout, to: &Tuple, shift: u32) {
    let (_, message) = parts(frame, layout);
    let change = Change::of(message.get_mut(8..).unwrap_or_default(), |quote| {
        let length = Network::parse(quote, to.ipv6).map_or(usize::MAX, |header| header.length);
        let Some((header, start)) = quote.split_at_mut_checked(length) else { return };
        retarget(header, start, to);
        if let Some(&[a, b, c, d]) = start.get(4..8).filter(|_| to.protocol == TCP) {
            let sequence = u32::from_be_bytes([a, b, c, d]).wrapping_add(shift);
            Change::write(start, 4, sequence.to_be_bytes()).apply(start, 16);
        }
    });
    change.apply(message, 2);
}

/// Sets the time to live, or the hop limit.
#[inline]
pub fn set_ttl(frame: &mut [u8], layout: &Layout, ttl: u8) {
    let (header, _) = parts(frame, layout);
    match header {
        [_, _, _, _, _, _, _, limit, ..] if layout.tuple.ipv6 => *limit = ttl,
        _ => Change::write(header, 8, [ttl, layout.tuple.protocol]).apply(header, 10),
    }
}

/// Turns an echo request's type into that of its reply.
pub fn answer_echo(frame: &mut [u8], layout: &Layout) {
    let (_, message) = parts(frame, layout);
    Change::write(message, 0, [if layout.tuple.ipv6 { 129 } else { 0 }, 0]).apply(message, 2);
}

/// Lets `edit` change a TCP header.
pub fn edit_tcp(frame: &mut [u8], layout: &Layout, edit: impl FnOnce(&mut tcp::Editor<'_>)) {
    let (_, message) = parts(frame, layout);
    if let Some(header) = message.get_mut(..layout.transport_length.into())
        && layout.tuple.protocol == TCP
    {
        let change = Change::of(header, |bytes| {
            if let Some(mut editor) = tcp::Editor::new(bytes) {
                edit(&mut editor);
            }
        });
        change.apply(header, 16);
    }
}

/// Replaces the contents of `out` with the frame of a TCP segment that has another payload.
pub fn with_payload(out: &mut Vec<u8>, segment: &Datagram<'_>, payload: &[u8]) {
    let tuple = &segment.layout.tuple;
    out.clear();
    for part in [segment.link(), segment.network(), segment.transport(), payload] {
        out.extend(part);
    }
    let packet = &mut out[segment.link().len()..];
    let length = packet.len();
    let (ip, tcp) = packet.split_at_mut(segment.network().len());
    set_length(ip, length, tuple.ipv6);
    set_transport_checksum(tcp, tuple);
}

/// Computes the checksum of a TCP, UDP or ICMPv6 message anew. Others are left as they are.
pub fn set_transport_checksum(message: &mut [u8], tuple: &Tuple) {
    let field = match tuple.protocol {
        TCP => 16..18,
        UDP => 6..8,
        protocol::ICMPV6 if tuple.ipv6 => 2..4,
        _ => return,
    };
    let Some(old) = message.get_mut(field.clone()) else { return };
    old.fill(0);
    let sum = match checksum::of_transport(tuple, message) {
        // In UDP a zero means that there is no checksum.
        0 if tuple.protocol == UDP => u16::MAX,
        sum => sum,
    };
    message[field].copy_from_slice(&sum.to_be_bytes());
}

/// Sets DSCP and ECN in a packet that starts with its IP header.
pub fn set_class(packet: &mut [u8], class: u8) {
    match *packet {
        [first, second, ..] if first >> 4 == 6 => {
            packet[..2].copy_from_slice(&[0x60 | class >> 4, class << 4 | second & 0xf])
        }
        [first, ..] => Change::write(packet, 0, [first, class]).apply(packet, 10),
        [] => {}
    }
}

/// `header` is a whole IP header, and `length` includes it. Recomputes IPv4's checksum.
pub(crate) fn set_length(header: &mut [u8], length: usize, ipv6: bool) {
    if ipv6 {
        header[4..6].copy_from_slice(&((length - IPV6_HEADER) as u16).to_be_bytes());
    } else {
        header[2..4].copy_from_slice(&(length as u16).to_be_bytes());
        header[10..12].fill(0);
        let sum = checksum::of(header);
        header[10..12].copy_from_slice(&sum.to_be_bytes());
    }
}
