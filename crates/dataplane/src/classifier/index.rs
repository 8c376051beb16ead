//! From one field's value to the rules that accept it.
//!
//! The values are cut into cells. A cell lists the few ranges that begin or end inside it, and
//! has one row for all that cover it whole, however many they are.

use std::ops::{Add, Sub};

use super::rows::{Block, Holder, Rows};

/// The ranges that a cell lists.
pub(super) const SLOTS: usize = 16;
const FAN_OUT: usize = 16;

pub(super) trait Key:
    Copy + Ord + From<u8> + Add<Output = Self> + Sub<Output = Self>
{
    const MAX: Self;
}

impl Key for u32 {
    const MAX: Self = Self::MAX;
}

impl Key for u128 {
    const MAX: Self = Self::MAX;
}

/// A spare slot has a falling range, which holds nothing.
#[derive(Clone, Debug)]
pub(super) struct Cell<K> {
    pub(super) firsts: [K; SLOTS],
    pub(super) lasts: [K; SLOTS],
    pub(super) holders: [Holder; SLOTS],
    /// The number of the row of the rules that accept the whole cell.
    pub(super) throughout: u32,
}

/// The last value under each child.
#[derive(Clone, Debug)]
#[repr(align(64))]
struct Node<K>([K; FAN_OUT]);

#[derive(Clone, Debug)]
pub(super) struct Index<K> {
    /// A search tree over the cells, from its root down.
    levels: Vec<Vec<Node<K>>>,
    cells: Vec<Cell<K>>,
    rows: Rows,
}

/// The rules that accept a value.
pub(super) struct Found<'a> {
    rows: &'a Rows,
    throughout: u32,
    holders: &'a [Holder; SLOTS],
    /// A bit for each of `holders` that counts.
    slots: u32,
}

impl<K: Key> Index<K> {
    /// `lasts` has the last value of each cell, and ends with the highest there is.
    pub(super) fn new(mut cells: Vec<Cell<K>>, mut lasts: Vec<K>, rows: Rows) -> Self {
        let mut levels = Vec::new();
        while lasts.len() > 1 {
            let node =
                |keys: &[K]| Node(std::array::from_fn(|at| *keys.get(at).unwrap_or(&K::MAX)));
            let level = Vec::from_iter(lasts.chunks(FAN_OUT).map(node));
            lasts = level.iter().map(|node| node.0[FAN_OUT - 1]).collect();
            levels.insert(0, level);
        }
        cells.shrink_to_fit();
        Self { levels, cells, rows }
    }

    /// No branch depends on the key, here or in `search`, so the processor can run ahead.
    #[inline]
    pub(super) fn cell(&self, key: K) -> &Cell<K> {
        let descend = |at: usize, level: &Vec<Node<K>>| {
            at * FAN_OUT
                + level[at].0.iter().map(|&last| u32::from(last < key)).sum::<u32>() as usize
        };
        &self.cells[self.levels.iter().fold(0, descend)]
    }

    #[inline]
    pub(super) fn search<'a>(&'a self, cell: &'a Cell<K>, key: K) -> Found<'a> {
        let holds = |at: usize| (cell.firsts[at] <= key) & (key <= cell.lasts[at]);
        let slots = (0..SLOTS).fold(0, |slots, at| slots | u32::from(holds(at)) << at);
        Found { rows: &self.rows, throughout: cell.throughout, holders: &cell.holders, slots }
    }
}

impl Found<'_> {
    /// Clears the bits of all other rules in `left`, which is block number `block` of a row.
    #[inline]
    pub(super) fn narrow(&self, block: usize, left: &mut Block) {
        let (mut accepting, mut slots) = (*self.rows.block(self.throughout, block), self.slots);
        while slots != 0 {
            self.rows.include(self.holders[slots.trailing_zeros() as usize], block, &mut accepting);
            slots &= slots - 1;
        }
        left.iter_mut().zip(accepting).for_each(|(word, bits)| *word &= bits);
    }
}
