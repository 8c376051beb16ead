//! Contents that can stand only at a fixed offset. Looking there costs the same for any packet,
//! where scanning for two or three bytes would slow every byte.

use super::Target;
use crate::rule::Needle;

const FILTER_BITS: usize = 1 << 15;
pub(super) const MAX_OFFSET: usize = 127;

#[derive(Debug, Default)]
pub(crate) struct Anchors {
    /// Sorted, each once.
    offsets: Vec<u8>,
    /// A bit for each offset and pair of bytes that some pattern starts with, hashed.
    filter: Vec<u64>,
    /// Each pattern's offset and first byte, sorted.
    keys: Vec<[u8; 2]>,
    patterns: Vec<Pattern>,
}

/// Up to eight bytes of a needle, to compare as one word.
#[derive(Clone, Copy, Debug)]
struct Pattern {
    value: u64,
    mask: u64,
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
            target: Target { reach: bytes.len() as u16, ..target },
        };

        if let Err(at) = self.offsets.binary_search(&offset) {
            self.offsets.insert(at, offset);
        }
        self.filter.resize(FILTER_BITS / 64, 0);
        for first in cases(bytes[0]) {
            for second in (0..=u8::MAX)
                .filter(|&byte| bytes.get(1).is_none_or(|&own| cases(own).any(|case| case == byte)))
            {
                let bit = filter_bit(offset, first, second);
                self.filter[bit / 64] |= 1 << (bit % 64);
            }
            let at = self.keys.partition_point(|&key| key <= [offset, first]);
            self.keys.insert(at, [offset, first]);
            self.patterns.insert(at, pattern);
        }
    }

    /// Reports each pattern in `data` that ends after `seen` bytes, with where it ends.
    #[inline]
    pub(crate) fn find(&self, data: &[u8], seen: usize, mut found: impl FnMut(Target, usize)) {
        let Some(filter) = self.filter.first_chunk::<{ FILTER_BITS / 64 }>() else { return };
        // A head of fixed size needs no bounds checks. No pattern is reported past the data's end.
        let mut padded = [0; MAX_OFFSET + 2];
        let head = data.first_chunk().unwrap_or_else(|| {
            padded[..data.len()].copy_from_slice(data);
            &padded
        });
        let may_start = |&&offset: &&u8| {
            let at = usize::from(offset) & MAX_OFFSET;
            let bit = filter_bit(offset, head[at], head[at + 1]);
            filter[bit / 64] >> (bit % 64) & 1 != 0
        };
        for &offset in self.offsets.iter().filter(may_start) {
            let Some(rest @ &[first, ..]) = data.get(usize::from(offset)..) else { break };
            let (there, key) = (word(rest), [offset, first]);
            let from = self
                .keys
                .partition_point(|&other| u16::from_be_bytes(other) < u16::from_be_bytes(key));
            for (_, pattern) in self.keys[from..]
                .iter()
                .zip(&self.patterns[from..])
                .take_while(|(own, _)| **own == key)
            {
                let end = usize::from(offset) + usize::from(pattern.target.reach);
                if there & pattern.mask == pattern.value && seen < end && end <= data.len() {
                    found(pattern.target, end);
                }
            }
        }
    }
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
