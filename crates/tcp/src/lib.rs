//! One end of a TCP connection that others have opened, without I/O or a clock.
//!
//! A [`Socket`] starts from the [`Terms`] of a handshake that it only watched. It has SACK, window
//! scaling and timestamps, finds losses by RACK-TLP (RFC 8985), and paces itself by a model of the
//! path, as BBR does. Its bytes lie in blocks from a [`Pool`], and an idle one holds none.

mod blocks;
mod congestion;
mod receiver;
mod round_trip;
mod scoreboard;
mod sender;
mod socket;
#[cfg(test)]
mod tests;

pub use blocks::Pool;
pub use socket::{Outgoing, Socket, State, Terms};

/// The most that a socket keeps in each direction: a gigabit at 33 ms.
const MOST_BUFFERED: u64 = 4 << 20;
/// What it may keep even when memory is short. It holds any TLS record, whatever the window's scale.
const LEAST_BUFFERED: u64 = 64 << 10;

/// The offset that is nearest to `near`, in a stream whose offset 0 has the number `first`.
fn offset_of(sequence: u32, first: u32, near: u64) -> i64 {
    let distance = sequence.wrapping_sub(first.wrapping_add(near as u32)).cast_signed();
    near.cast_signed() + i64::from(distance)
}
