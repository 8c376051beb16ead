//! Takes out of a TCP segment what receivers disagree on, and what it can do without.
//!
//! An urgent pointer takes a byte out of the stream or leaves it in, as the application has chosen.
//! Data on a SYN is taken or ignored, and the answer to an older SYN can look as if it was taken.
//! Without it the sender just repeats the data after the handshake (RFC 7413).

use crate::tcp::{SYN, URG};
use crate::{Datagram, Layout, rewrite};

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
    rewrite::with_payload(out, datagram, payload(datagram));
    let layout = Layout { end: out.len() as u32, ..*datagram.layout };
    rewrite::edit_tcp(out, &layout, |header| header.clear_urgency());
}
