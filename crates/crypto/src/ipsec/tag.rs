//! The flow tag: the inner flow's hash in the first two bytes of a counter IV.

use super::keys::derive;
use super::layout::HEADER_LEN;
use crate::Keying;

const ROUNDS: usize = 2;

/// A permutation of 16-bit hashes that differs with every key.
///
/// Carries only move upwards, so the low bits of a tag depend on the same bits of the hash alone,
/// and a NIC can steer on a few of them. For that reason it is a disguise, and no cipher.
#[derive(Clone, Copy)]
pub struct FlowTag([Round; ROUNDS]);

#[derive(Clone, Copy)]
struct Round {
    mask: u16,
    factor: u16,
    inverse: u16,
    addend: u16,
}

impl FlowTag {
    /// How far from the start of the SPI the tag lies, big-endian.
    pub const OFFSET: usize = HEADER_LEN;

    pub(super) fn new(keying: &Keying) -> Self {
        let key = derive(keying, b"ngfwd flow tag");
        let word = |at: usize| u16::from_be_bytes([key[2 * at], key[2 * at + 1]]);
        Self(std::array::from_fn(|round| {
            let factor = word(3 * round + 1) | 1;
            // Odd numbers modulo 2^16 have orders that divide 2^14.
            let inverse = factor.wrapping_pow((1 << 14) - 1);
            Round { mask: word(3 * round), factor, inverse, addend: word(3 * round + 2) }
        }))
    }

    /// For any `mask` of low bits, `of(hash) & mask == of(hash & mask) & mask`.
    #[inline]
    pub fn of(&self, hash: u16) -> u16 {
        let forward = |value: u16, round: &Round| {
            (value ^ round.mask).wrapping_mul(round.factor).wrapping_add(round.addend)
        };
        self.0.iter().fold(hash, forward)
    }

    /// The inverse of `of`, with the same property.
    #[inline]
    pub fn hash(&self, tag: u16) -> u16 {
        let back = |value: u16, round: &Round| {
            value.wrapping_sub(round.addend).wrapping_mul(round.inverse) ^ round.mask
        };
        self.0.iter().rfold(tag, back)
    }
}
