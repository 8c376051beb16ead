//! Sets of rules, as rows with a bit for each.

use std::collections::HashMap;
use std::hash::BuildHasher;

use super::BAND;

/// A cache line's worth of a row.
pub(super) type Block = [u64; BLOCK_WORDS];
const BLOCK_WORDS: usize = 8;
pub(super) const BLOCK_RULES: usize = BLOCK_WORDS * 64;

/// The words in a row, which is of whole blocks.
pub(super) fn width(rules: usize) -> usize {
    rules.div_ceil(BLOCK_RULES) * BLOCK_WORDS
}

pub(super) fn row(rules: usize, members: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let mut row = vec![0; width(rules)];
    members.into_iter().for_each(|rule| row[rule / 64] |= 1 << (rule % 64));
    row
}

/// The rules that name a range: below [`BAND`] a single one, and from there on a row's number.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Holder(u32);

#[derive(Clone, Debug)]
pub(super) struct Rows {
    width: usize,
    words: Vec<u64>,
}

impl Rows {
    fn get(&self, number: u32) -> &[u64] {
        &self.words[number as usize * self.width..][..self.width]
    }

    #[inline]
    pub(super) fn block(&self, row: u32, block: usize) -> &Block {
        &self.words.as_chunks().0[row as usize * (self.width / BLOCK_WORDS) + block]
    }

    /// Adds the holder's rules in one block to `bits`.
    #[inline]
    pub(super) fn include(&self, Holder(holder): Holder, block: usize, bits: &mut Block) {
        if let Some(row) = holder.checked_sub(BAND as u32) {
            bits.iter_mut().zip(self.block(row, block)).for_each(|(word, more)| *word |= more);
        } else if holder as usize / BLOCK_RULES == block {
            bits[holder as usize / 64 % BLOCK_WORDS] |= 1 << (holder % 64);
        }
    }

    /// Pairs the words of the holder's row, or at least those that are not zero, with `places`.
    pub(super) fn each_word<T>(
        &self,
        Holder(holder): Holder,
        places: &mut [T],
        mut visit: impl FnMut(&mut T, u64),
    ) {
        match holder.checked_sub(BAND as u32) {
            None => visit(&mut places[holder as usize / 64], 1 << (holder % 64)),
            Some(row) => {
                places.iter_mut().zip(self.get(row)).for_each(|(place, &bits)| visit(place, bits));
            }
        }
    }
}

/// Stores equal rows once.
pub(super) struct RowsBuilder {
    pub(super) rows: Rows,
    by_hash: HashMap<u64, u32>,
}

impl RowsBuilder {
    pub(super) fn new(rules: usize) -> Self {
        let rows = Rows { width: width(rules), words: Vec::new() };
        Self { rows, by_hash: HashMap::new() }
    }

    pub(super) fn holder(&mut self, rules: &[usize]) -> Holder {
        match *rules {
            [only] => Holder(only as u32),
            _ => Holder(BAND as u32 + self.add(&row(self.rows.width * 64, rules.iter().copied()))),
        }
    }

    pub(super) fn add(&mut self, row: &[u64]) -> u32 {
        let next = (self.rows.words.len() / self.rows.width) as u32;
        let hash = self.by_hash.hasher().hash_one(row);
        let known = *self.by_hash.entry(hash).or_insert(next);
        if known != next && self.rows.get(known) == row {
            return known;
        }
        self.rows.words.extend_from_slice(row);
        next
    }

    pub(super) fn finish(mut self) -> Rows {
        self.rows.words.shrink_to_fit();
        self.rows
    }
}
