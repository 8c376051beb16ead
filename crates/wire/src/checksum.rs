//! The Internet checksum (RFC 1071).

use crate::Tuple;
use crate::protocol::ICMP;

/// The one's complement sum of `bytes` as big-endian words, not yet folded to 16 bits.
#[inline]
fn sum(bytes: &[u8]) -> u64 {
    // The sum commutes with byte order, so words are added as they lie, in a loop that vectorises.
    let (words, tail) = bytes.as_chunks::<4>();
    let body: u64 = words.iter().map(|word| u64::from(u32::from_le_bytes(*word))).sum();
    let last = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    u64::from(fold(body + last).swap_bytes())
}

#[inline]
fn fold(sum: u64) -> u16 {
    let (low, carry) = (sum as u32).overflowing_add((sum >> 32) as u32);
    let sum = low + u32::from(carry);
    let (low, carry) = (sum as u16).overflowing_add((sum >> 16) as u16);
    low + u16::from(carry)
}

/// The checksum of an IPv4 header: zero when the header already holds the right one.
#[inline]
pub fn of(bytes: &[u8]) -> u16 {
    !(sum(bytes) as u16)
}

/// The checksum of a TCP, UDP or ICMP message: zero when it already holds the right one.
#[inline]
pub fn of_transport(tuple: &Tuple, message: &[u8]) -> u16 {
    if tuple.protocol == ICMP {
        return of(message);
    }
    let words = |address: u128| (0..4).map(move |word| u64::from((address >> (32 * word)) as u32));
    let addresses: u64 = tuple.addresses.into_iter().flat_map(words).sum();
    !fold(addresses + u64::from(tuple.protocol) + message.len() as u64 + sum(message))
}
