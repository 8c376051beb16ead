//! The symmetric Toeplitz hash that a NIC computes, and the bucket that follows from it.
//!
//! The key repeats every 16 bits, so the hash depends only on the XOR of the input's 16-bit words.
//! That makes it the same in both directions, and two table lookups in software.

use crate::{Quad, Tuple};

/// How many buckets there are: a power of two. Entry `i` of a NIC's RSS table belongs to the
/// bucket of hash `i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BucketCount {
    mask: u16,
}

impl BucketCount {
    /// The entries of the smallest common RSS table, and of the largest.
    pub const LEAST: Self = Self { mask: 127 };
    pub const MOST: Self = Self { mask: 2047 };

    /// Enough that one bucket is a small part of a worker's load, as far as a NIC's table with
    /// `entries` can tell them apart.
    pub fn new(workers: usize, entries: Option<usize>) -> Self {
        let wanted = (16 * workers).next_power_of_two().min(entries.unwrap_or(usize::MAX));
        Self { mask: (1 << wanted.clamp(Self::LEAST.get(), Self::MOST.get()).ilog2()) - 1 }
    }

    #[inline]
    pub const fn get(self) -> usize {
        self.mask as usize + 1
    }

    #[inline]
    pub const fn bucket(self, hash: u32) -> usize {
        (hash as u16 & self.mask) as usize
    }
}

/// The key to give a NIC, cut to the length that it asks for.
pub const KEY: [u8; 64] = {
    let mut key = [0x6d; 64];
    let mut at = 1;
    while at < key.len() {
        key[at] = 0x5a;
        at += 2;
    }
    key
};

/// What each value of a word's first byte adds to the hash.
const FIRST_BYTE: [u32; 256] = {
    let window = u32::from_be_bytes([KEY[0], KEY[1], KEY[2], KEY[3]]);
    let mut table = [0; 256];
    let mut value = 1;
    while value < table.len() {
        let lowest_bit = value.trailing_zeros();
        table[value] = table[value & (value - 1)] ^ window.rotate_left(7 - lowest_bit);
        value += 1;
    }
    table
};

/// Covers the addresses, and the ports of TCP and UDP.
#[inline]
pub fn hash(tuple: &Tuple) -> u32 {
    let ports = if tuple.has_ports() { tuple.ports[0] ^ tuple.ports[1] } else { 0 };
    hash_words(tuple.addresses[0] ^ tuple.addresses[1] ^ u128::from(ports))
}

#[inline(always)]
pub fn hash_plain(quad: Quad) -> u32 {
    hash_words((quad.addresses ^ u64::from(quad.ports)).into())
}

/// Covers the addresses and the id, which are all that the fragments of a datagram share.
pub fn fragment_hash(tuple: &Tuple, id: u32) -> u32 {
    hash_words(tuple.addresses[0] ^ tuple.addresses[1] ^ u128::from(id))
}

#[inline]
fn hash_words(words: u128) -> u32 {
    let words = words as u64 ^ (words >> 64) as u64;
    let words = words as u32 ^ (words >> 32) as u32;
    let [first, second] = (words as u16 ^ (words >> 16) as u16).to_be_bytes();
    FIRST_BYTE[usize::from(first)] ^ FIRST_BYTE[usize::from(second)].rotate_left(8)
}
