//! The Internet checksum (RFC 1071).

use crate::Tuple;
use crate::protocol::ICMP;

/// The one's complement sum of `bytes` as big-endian words.
#[inline(always)]
pub(crate) fn sum(bytes: &[u8]) -> u16 {
    // The sum commutes with byte order and word size, so wide words are added as they lie.
    let (words, tail) = bytes.as_chunks::<8>();
    let body: u128 = words.iter().map(|word| u128::from(u64::from_le_bytes(*word))).sum();
    let last = match bytes.last_chunk() {
        Some(word) => u64::from_le_bytes(*word) >> 8 >> (56 - 8 * tail.len()),
        None => tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    fold(body + u128::from(last)).swap_bytes()
}

#[inline(always)]
fn fold(sum: u128) -> u16 {
    let (low, carry) = (sum as u64).overflowing_add((sum >> 64) as u64);
    fold_word(low + u64::from(carry))
}

#[inline(always)]
pub(crate) fn fold_word(sum: u64) -> u16 {
    // Adding a word to itself with its halves swapped leaves their sum, carry and all, on top.
    let sum = (sum.wrapping_add(sum.rotate_left(32)) >> 32) as u32;
    (sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16
}

/// A checksum after `change` has been added to what it covers. It is never zero, which UDP
/// reserves; to every receiver, all ones is the same number.
#[inline(always)]
pub(crate) fn adjusted(checksum: u16, change: u64) -> u16 {
    // One's complement addition is addition modulo 65,535.
    !(((u64::from(!checksum) + change) % 0xffff) as u16)
}

/// The checksum of an IPv4 header: zero when the header already holds the right one.
#[inline(always)]
pub fn of(bytes: &[u8]) -> u16 {
    // With the usual length known, the loop unrolls.
    !<&[u8; 20]>::try_from(bytes).map_or_else(|_| sum(bytes), |header| sum(header))
}

/// The checksum of a TCP, UDP or ICMP message: zero when it already holds the right one.
#[inline]
pub fn of_transport(tuple: &Tuple, message: &[u8]) -> u16 {
    if tuple.protocol == ICMP {
        return of(message);
    }
    let (addresses, carry) = tuple.addresses[0].overflowing_add(tuple.addresses[1]);
    let rest = u64::from(tuple.protocol) + message.len() as u64 + u64::from(sum(message));
    !fold(u128::from(addresses as u64) + (addresses >> 64) + u128::from(rest + u64::from(carry)))
}
