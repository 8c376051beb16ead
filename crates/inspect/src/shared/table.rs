//! Counts that expire, shared between workers without a lock.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ngfwd_wire::Time;

const PROBES: usize = 16;
const COUNT_BITS: u32 = 20;

/// A key is kept only as its 64-bit hash under a secret. A slot is free once it has expired.
#[derive(Debug)]
pub(crate) struct Table {
    entries: Box<[Entry]>,
    hasher: RandomState,
}

#[derive(Debug, Default)]
struct Entry {
    key: AtomicU64,
    /// The expiry in milliseconds, then the count: one word, so that both change at once.
    state: AtomicU64,
}

/// An entry as seen at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    /// Zero when absent or expired.
    pub(crate) count: u32,
    expiry: u64,
    now: u64,
}

impl Slot {
    pub(crate) const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;

    pub(crate) fn restart(self, count: u32, seconds: u32) -> Self {
        Self { count, expiry: self.now + u64::from(seconds) * 1000, ..self }
    }

    /// Counts one more, in a new period of `seconds` if none is running.
    pub(crate) fn increment(self, seconds: u32) -> Self {
        match self.count {
            0 => self.restart(1, seconds),
            count => Self { count: count + 1, ..self },
        }
    }

    fn unpack(state: u64, now: Time) -> Self {
        let (expiry, now) = (state >> COUNT_BITS, now.nanos() / 1_000_000);
        Self { count: if now < expiry { state as u32 & Self::MAX_COUNT } else { 0 }, expiry, now }
    }

    fn pack(self) -> u64 {
        self.expiry.min(u64::MAX >> COUNT_BITS) << COUNT_BITS
            | u64::from(self.count.min(Self::MAX_COUNT))
    }
}

impl Table {
    pub(crate) fn new(capacity: usize) -> Self {
        let entries = (0..capacity + PROBES).map(|_| Entry::default()).collect();
        Self { entries, hasher: RandomState::new() }
    }

    pub(crate) fn get(&self, key: impl Hash, now: Time) -> u32 {
        let (key, near) = self.neighbourhood(key);
        let entry = near.iter().find(|entry| entry.key.load(Relaxed) == key);
        entry.map_or(0, |entry| Slot::unpack(entry.state.load(Relaxed), now).count)
    }

    /// Applies `change` atomically and returns the count before it. `None` when the table is full.
    pub(crate) fn update(
        &self,
        key: impl Hash,
        now: Time,
        change: impl Fn(Slot) -> Slot,
    ) -> Option<u32> {
        let (key, near) = self.neighbourhood(key);
        // Workers that bring the same new key try the same entries in the same order, so the
        // loser of a race finds the winner's.
        let claim = |entry: &&Entry| {
            let old = entry.key.load(Relaxed);
            old == key
                || Slot::unpack(entry.state.load(Relaxed), now).count == 0
                    && entry.key.compare_exchange(old, key, Relaxed, Relaxed).is_ok()
                || entry.key.load(Relaxed) == key
        };
        let entry = near
            .iter()
            .find(|entry| entry.key.load(Relaxed) == key)
            .or_else(|| near.iter().find(claim))?;
        #[allow(deprecated, reason = "Rust 1.94 lacks its new name")]
        let before = entry
            .state
            .fetch_update(Relaxed, Relaxed, |state| Some(change(Slot::unpack(state, now)).pack()));
        before.ok().map(|state| Slot::unpack(state, now).count)
    }

    fn neighbourhood(&self, key: impl Hash) -> (u64, &[Entry]) {
        let hash = self.hasher.hash_one(key);
        let first = hash as usize % (self.entries.len() - PROBES);
        (hash, &self.entries[first..first + PROBES])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_count_together() {
        let (table, now) = (Table::new(1 << 12), Time::from_secs(100));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..10_000)
                        .for_each(|n| _ = table.update(n % 2, now, |slot| slot.increment(60)))
                });
            }
        });
        assert_eq!((table.get(0, now), table.get(1, now)), (20_000, 20_000));
    }

    #[test]
    fn a_full_table_keeps_what_it_has_until_that_expires() {
        let (table, now, later) = (Table::new(1), Time::from_secs(100), Time::from_secs(160));
        let stored =
            (0..100).filter(|key| table.update(key, now, |slot| slot.increment(60)).is_some());
        assert_eq!(stored.count(), PROBES);
        assert_eq!((table.get(0, now), table.get(0, later)), (1, 0));
        assert_eq!(table.update(99, later, |slot| slot.increment(60)), Some(0));
    }
}
