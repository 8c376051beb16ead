//! Contents that can stand only at a fixed offset. Looking there costs the same for any packet,
//! where scanning for two or three bytes would slow every byte.

use super::Target;
use crate::rule::Needle;

#[derive(Debug, Default)]
pub(crate) struct Anchors {
    /// Sorted by offset.
    columns: Vec<Column>,
}

#[derive(Debug)]
struct Column {
    offset: u8,
    /// One bit for each byte that some pattern starts with.
    first_bytes: [u64; 4],
    /// Sorted by `first`.
    patterns: Vec<Pattern>,
}

/// Up to eight bytes of a needle, to compare as one word.
#[derive(Clone, Copy, Debug)]
struct Pattern {
    first: u8,
    value: u64,
    mask: u64,
    target: Target,
}

impl Anchors {
    /// No pattern reaches further than this from its anchor.
    pub(crate) const REACH: u64 = 256 + 8;

    pub(super) fn add(&mut self, offset: u8, needle: &Needle, rule: u32, header_bit: u8) {
        let bytes = &needle.bytes()[..needle.len().min(8)];
        let folds = |byte: u8| needle.nocase() && byte.is_ascii_alphabetic();
        let mask = bytes
            .iter()
            .rev()
            .fold(0, |mask, &byte| mask << 8 | if folds(byte) { 0xdf } else { 0xff });
        let target = Target { rule, header_bit, reach: bytes.len() as u16 };

        let at = self.columns.partition_point(|column| column.offset < offset);
        if self.columns.get(at).is_none_or(|column| column.offset != offset) {
            self.columns.insert(at, Column { offset, first_bytes: [0; 4], patterns: Vec::new() });
        }
        let column = &mut self.columns[at];
        for first in [bytes[0]].into_iter().chain(folds(bytes[0]).then_some(bytes[0] ^ 0x20)) {
            column.first_bytes[usize::from(first / 64)] |= 1 << (first % 64);
            let at = column.patterns.partition_point(|pattern| pattern.first <= first);
            column.patterns.insert(at, Pattern { first, value: word(bytes) & mask, mask, target });
        }
    }

    /// Reports each pattern in `data` that ends after `seen` bytes, with where it ends.
    pub(crate) fn find(&self, data: &[u8], seen: usize, mut found: impl FnMut(Target, usize)) {
        for column in &self.columns {
            let offset = usize::from(column.offset);
            let Some(&first) = data.get(offset) else { break };
            if column.first_bytes[usize::from(first / 64)] >> (first % 64) & 1 == 0 {
                continue;
            }
            let there = word(&data[offset..]);
            let from = column.patterns.partition_point(|pattern| pattern.first < first);
            for pattern in
                column.patterns[from..].iter().take_while(|pattern| pattern.first == first)
            {
                let end = offset + usize::from(pattern.target.reach);
                if there & pattern.mask == pattern.value && seen < end && end <= data.len() {
                    found(pattern.target, end);
                }
            }
        }
    }
}

/// The first eight bytes, padded with zeros.
fn word(bytes: &[u8]) -> u64 {
    let short = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.first_chunk().map_or_else(short, |&chunk| u64::from_le_bytes(chunk))
}
