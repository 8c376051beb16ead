//! Takes out of a TCP segment what receivers disagree on, and what it can do without.
//!
//! An urgent pointer takes a byte out of the stream or leaves it in, as the application has chosen.
//! Data on a SYN is taken or ignored, and the answer to an older SYN can look as if it was taken.
//! Without it the sender just repeats the data after the handshake (RFC 7413).

use crate::tcp::{SYN, URG};
use crate::{Datagram, checksum};

#[inline]
pub fn is_needed(datagram: &Datagram<'_>) -> bool {
    datagram.tcp().is_some_and(|tcp| tcp.has(URG) || tcp.has(SYN) && !datagram.payload().is_empty())
}

/// What is left of the payload.
pub fn payload<'a>(datagram: &Datagram<'a>) -> &'a [u8] {
    if datagram.tcp().is_some_and(|tcp| tcp.has(SYN)) { &[] } else { datagram.payload() }
}

/// Replaces the contents of `out` with the frame of a segment that [needs it](is_needed).
pub fn write(out: &mut Vec<u8>, datagram: &Datagram<'_>) {
    let tuple = &datagram.layout.tuple;
    out.clear();
    for part in [datagram.link(), datagram.network(), datagram.transport(), payload(datagram)] {
        out.extend(part);
    }
    let packet = &mut out[datagram.link().len()..];
    let length = packet.len() as u16;
    let (ip, tcp) = packet.split_at_mut(datagram.network().len());
    if tuple.ipv6 {
        ip[4..6].copy_from_slice(&length.wrapping_sub(40).to_be_bytes());
    } else {
        ip[2..4].copy_from_slice(&length.to_be_bytes());
        ip[10..12].fill(0);
        let sum = checksum::of(ip);
        ip[10..12].copy_from_slice(&sum.to_be_bytes());
    }
    tcp[13] &= !URG;
    // The checksum and the urgent pointer.
    tcp[16..20].fill(0);
    let sum = checksum::of_transport(tuple, tcp);
    tcp[16..18].copy_from_slice(&sum.to_be_bytes());
}
