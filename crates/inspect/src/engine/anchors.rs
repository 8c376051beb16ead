//! Contents that can stand only at a fixed offset. Looking there costs the same for any packet,
//! where scanning for two or three bytes would slow every byte.

use super::{HeaderMask, Target};
use crate::rule::Needle;

const FILTER_BITS: usize = 1 << 15;
const SHELVES: usize = 1024;
pub(super) const MAX_OFFSET: usize = 127;

#[derive(Debug, Default)]
pub(crate) struct Anchors {
    /// By header bit: a bit for each offset at which a rule with that header has a pattern.
    offsets: Vec<u128>,
    headers: HeaderMask,
    /// A bit for each offset and pair of bytes that some pattern starts with, hashed.
    filter: Vec<u64>,
    /// By offset and first byte, hashed.
    patterns: Vec<Vec<Pattern>>,
}

/// Up to eight bytes of a needle, to compare as one word.
#[derive(Clone, Copy, Debug)]
struct Pattern {
    value: u64,
    mask: u64,
    offset: u8,
    target: Target,
}

impl Anchors {
    /// No pattern reaches further than this from its anchor.
    pub(crate) const REACH: u64 = MAX_OFFSET as u64 + 8;

    pub(super) fn add(&mut self, offset: u8, needle: &Needle, target: Target) {
        let bytes = &needle.bytes()[..needle.len().min(8)];
        let folds = |byte: u8| needle.nocase() && byte.is_ascii_alphabetic();
        let cases = |byte: u8| [byte].into_iter().chain(folds(byte).then_some(byte ^ 0x20));
        let mask = bytes
            .iter()
            .rev()
            .fold(0, |mask, &byte| mask << 8 | if folds(byte) { 0xdf } else { 0xff });
        let pattern = Pattern {
            value: word(bytes) & mask,
            mask,
            offset,
            target: Target { reach: bytes.len() as u16, ..target },
        };

        self.offsets.resize(HeaderMask::BITS, 0);
        self.offsets[usize::from(target.header_bit)] |= 1 << offset;
        self.headers.add(target.header_bit);
        self.patterns.resize(SHELVES, Vec::new());
        self.filter.resize(FILTER_BITS / 64, 0);
        for first in cases(bytes[0]) {
            for second in (0..=u8::MAX)
                .filter(|&byte| bytes.get(1).is_none_or(|&own| cases(own).any(|case| case == byte)))
            {
                let bit = filter_bit(offset, first, second);
                self.filter[bit / 64] |= 1 << (bit % 64);
            }
            self.patterns[shelf(offset, first)].push(pattern);
        }
    }

    /// Reports each pattern in `data` that ends after `seen` bytes and is for a flow with this
    /// mask, with where it ends.
    #[inline]
    pub(crate) fn find(
        &self,
        data: &[u8],
        seen: usize,
        mask: HeaderMask,
        mut found: impl FnMut(Target, usize),
    ) {
        let Some(filter) = self.filter.first_chunk::<{ FILTER_BITS / 64 }>() else { return };
        let offsets = self.headers.and(mask).bits().fold(0, |all, bit| all | self.offsets[bit]);
        for (base, mut left) in [(0, offsets as u64), (64, (offsets >> 64) as u64)] {
            while left != 0 {
                let offset = base + left.trailing_zeros() as u8;
                left &= left - 1;
                let (rest, first, second) = match data.get(usize::from(offset)..) {
                    Some(rest @ &[first, second, ..]) => (rest, first, second),
                    Some(rest @ &[first]) => (rest, first, 0),
                    _ => return,
                };
                let bit = filter_bit(offset, first, second);
                if filter[bit / 64] >> (bit % 64) & 1 == 0 {
                    continue;
                }
                let there = word(rest);
                for pattern in &self.patterns[shelf(offset, first)] {
                    let end = usize::from(offset) + usize::from(pattern.target.reach);
                    let is_there =
                        there & pattern.mask == pattern.value && pattern.offset == offset;
                    if is_there
                        && seen < end
                        && end <= data.len()
                        && mask.has(pattern.target.header_bit)
                    {
                        found(pattern.target, end);
                    }
                }
            }
        }
    }
}

/// One offset's 256 first bytes never share a shelf.
fn shelf(offset: u8, first: u8) -> usize {
    (usize::from(offset) * 263 + usize::from(first)) % SHELVES
}

fn filter_bit(offset: u8, first: u8, second: u8) -> usize {
    ((u32::from(u16::from_le_bytes([first, second])) | u32::from(offset) << 16)
        .wrapping_mul(0x9e37_79b1)
        >> (32 - FILTER_BITS.ilog2())) as usize
}

/// The first eight bytes, padded with zeros.
fn word(bytes: &[u8]) -> u64 {
    let short = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.first_chunk().map_or_else(short, |&chunk| u64::from_le_bytes(chunk))
}
