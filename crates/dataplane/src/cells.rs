//! A bounded map from keys to small numbers, which all workers share without a lock.
//!
//! A cell holds 32 bits of its key's secret hash, so a lookup mistakes another key for its own
//! about once in a billion times.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::table::KeyHasher;

const WAYS: usize = 16;
/// At full capacity, one set in several thousand is then full.
const CELLS_PER_KEY: usize = 3;

#[derive(Default)]
#[repr(align(128))]
struct Set([AtomicU64; WAYS]);

/// A clone is the same table.
#[derive(Clone)]
pub(crate) struct Cells {
    sets: Arc<[Set]>,
    hasher: KeyHasher,
}

impl std::fmt::Debug for Cells {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cells({})", self.sets.len() * WAYS)
    }
}

/// The high half chooses a set. The low half marks a cell, and is never an empty cell's zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Declined,
    Full,
}

impl Key {
    #[inline]
    fn cell(self, value: u32) -> u64 {
        if value == 0 { 0 } else { u64::from(value) << 32 | u64::from(self.0 as u32) }
    }

    #[inline]
    fn is_in(self, cell: u64) -> bool {
        cell as u32 == self.0 as u32
    }
}

#[inline]
fn value_in(cell: u64) -> u32 {
    (cell >> 32) as u32
}

impl Cells {
    pub(crate) fn new(keys: usize) -> Self {
        // A small table has room to spare, so that luck plays no part in it.
        let sets = if keys == 0 { 1 } else { (keys * CELLS_PER_KEY).div_ceil(WAYS) + 1024 };
        Self { sets: (0..sets).map(|_| Set::default()).collect(), hasher: KeyHasher::secret() }
    }

    /// The earlier table, whose keys flows may still hold, unless that was made for none.
    pub(crate) fn after(earlier: Option<&Self>, keys: usize) -> Self {
        earlier.filter(|it| it.sets.len() > 1).cloned().unwrap_or_else(|| Self::new(keys))
    }

    #[inline]
    pub(crate) fn key(&self, name: impl Hash) -> Key {
        let hash = self.hasher.digest(name);
        Key(hash | u64::from(hash as u32 == 0))
    }

    #[inline]
    fn set(&self, key: Key) -> &[AtomicU64; WAYS] {
        &self.sets[(((key.0 >> 32) * self.sets.len() as u64) >> 32) as usize].0
    }

    #[inline]
    pub(crate) fn prefetch(&self, key: Key) {
        ngfwd_wire::prefetch_all(self.set(key));
    }

    /// Zero stands for none.
    #[inline]
    pub(crate) fn get(&self, key: Key) -> u32 {
        let mut cells = self.set(key).iter().map(|cell| cell.load(Relaxed));
        cells.find(|&cell| key.is_in(cell)).map_or(0, value_in)
    }

    /// Atomically replaces a value with what `change` makes of it, unless that is `None`.
    pub(crate) fn update(
        &self,
        key: Key,
        change: impl Fn(u32) -> Option<u32>,
    ) -> Result<(), Refusal> {
        self.update_over(key, |_| false, change)
    }

    /// The same, where a new key may take the place of any whose value `is_stale`.
    pub(crate) fn update_over(
        &self,
        key: Key,
        is_stale: impl Fn(u32) -> bool,
        change: impl Fn(u32) -> Option<u32>,
    ) -> Result<(), Refusal> {
        let set = self.set(key);
        let cells = || set.iter().map(|cell| (cell, cell.load(SeqCst)));
        let swap =
            |cell: &AtomicU64, old, new| cell.compare_exchange(old, new, SeqCst, SeqCst).is_ok();
        // It goes round again only when another worker has just changed this set.
        loop {
            let own = cells().find(|&(_, held)| key.is_in(held));
            let value =
                change(own.map_or(0, |(_, held)| value_in(held))).ok_or(Refusal::Declined)?;
            if own.is_none() && value == 0 {
                return Ok(());
            }
            let free = || cells().find(|&(_, held)| held == 0 || is_stale(value_in(held)));
            let ((cell, old), new) = (own.or_else(free).ok_or(Refusal::Full)?, key.cell(value));
            if !swap(cell, old, new) {
                continue;
            }
            // Of two that add one key at once, at least one sees the other and steps back.
            let has_twin =
                || cells().any(|(other, held)| key.is_in(held) && !std::ptr::eq(other, cell));
            if own.is_some() || !has_twin() || !swap(cell, new, 0) {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_won_by_one_of_those_that_race_for_it() {
        const KEYS: u32 = 20_000;
        let cells = Cells::new(4 * KEYS as usize);
        let race = |me| {
            let wins =
                |&name: &u32| cells.update(cells.key(name), |old| (old == 0).then_some(me)).is_ok();
            Vec::from_iter((0..KEYS).filter(wins))
        };
        let won = std::thread::scope(|scope| {
            [1, 2, 3].map(|me| scope.spawn(move || race(me))).map(|thread| thread.join().unwrap())
        });
        assert_eq!(won.iter().map(Vec::len).sum::<usize>(), KEYS as usize);
        for (names, me) in won.iter().zip(1..) {
            assert!(names.iter().all(|name| cells.get(cells.key(name)) == me));
        }
    }

    #[test]
    fn a_full_table_refuses_unless_something_is_stale_or_removed() {
        let cells = Cells::new(0);
        let set = |name: usize, value| cells.update(cells.key(name), |_| Some(value));
        assert_eq!((0..).position(|name| set(name, 7) == Err(Refusal::Full)), Some(WAYS));
        assert_eq!([set(3, 0), set(100, 8), set(101, 8)], [Ok(()), Ok(()), Err(Refusal::Full)]);
        assert_eq!(cells.update_over(cells.key(101usize), |value| value == 8, |_| Some(9)), Ok(()));
        assert_eq!([3, 100, 101].map(|name: usize| cells.get(cells.key(name))), [0, 0, 9]);
    }
}
