//! A bucket's hash table with timeouts. It holds flows, and datagrams under reassembly.
//!
//! Entries lie densely in one vector, so memory follows their number. An open-addressed index of
//! hashes points into it: a lookup touches one line of the index and then the entry itself.

mod index;
#[cfg(test)]
mod tests;
mod wheel;

use std::hash::BuildHasher;
use std::time::Duration;

use ngfwd_wire::{FlowKey, Time, prefetch_all};

use index::Index;
use wheel::{Links, Wheel};

/// Entries grow by a sixteenth: doubling would leave a flow up to twice its size. Each is then
/// copied about sixteen times while a table grows, and never once it has.
const GROWTH_DIVISOR: usize = 16;

/// Timers count whole seconds since the Unix epoch.
pub(crate) type Second = u32;

/// Leaves headroom so that adding a timeout cannot overflow, whatever a capture claims.
#[inline]
pub(crate) fn second(time: Time) -> Second {
    time.secs().min(u64::from(Second::MAX) - (1 << 24)) as Second
}

/// Rounded up, so that nothing expires early.
#[inline]
pub(crate) fn deadline(now: Second, timeout: Duration) -> Second {
    now + timeout.as_secs().min(1 << 23) as Second + 1
}

/// Hashes with a secret, because senders can predict and collide the hash that steers them.
#[derive(Clone)]
pub struct KeyHasher(ahash::RandomState);

impl KeyHasher {
    pub fn random() -> Self {
        let source = std::hash::RandomState::new();
        let [a, b, c, d] = [0, 1, 2, 3].map(|word| source.hash_one(word));
        Self(ahash::RandomState::with_seeds(a, b, c, d))
    }

    #[inline]
    pub fn hash(&self, key: FlowKey) -> Hashed {
        Hashed { key, hash: self.0.hash_one(key) as u32, likely: u32::MAX }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Hashed {
    key: FlowKey,
    hash: u32,
    /// Where `prefetch_entry` saw the hash. The table may have changed since.
    likely: u32,
}

impl Hashed {
    pub(crate) fn key(&self) -> &FlowKey {
        &self.key
    }
}

pub(crate) struct Entry<T> {
    pub(crate) key: FlowKey,
    pub(crate) value: T,
    hash: u32,
    deadline: Second,
    links: Links,
}

impl<T> Entry<T> {
    #[inline]
    pub(crate) fn is_expired(&self, now: Second) -> bool {
        self.deadline <= now
    }

    pub(crate) fn deadline(&self) -> Time {
        Time::from_secs(self.deadline.into())
    }
}

/// A position from `find` or `insert` is good until the next removal.
#[repr(C, align(64))] // What a lookup reads shares one cache line.
pub struct Table<T> {
    index: Index,
    entries: Vec<Entry<T>>,
    wheel: Wheel,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { index: Index::default(), entries: Vec::new(), wheel: Wheel::default() }
    }
}

impl<T> Table<T> {
    /// The first step of a lookup, to be taken for a whole burst.
    #[inline]
    pub fn prefetch_index(&self, key: &Hashed) {
        self.index.prefetch(key.hash);
    }

    /// The second step, once the first has had time.
    #[inline]
    pub fn prefetch_entry(&self, key: &mut Hashed) {
        if let Some(at) = self.index.find(key.hash, |_| true) {
            key.likely = at as u32;
            prefetch_all(&self.entries[at]);
        }
    }

    /// The entry that `prefetch_entry` expects a lookup to find.
    #[inline]
    pub(crate) fn likely(&self, key: &Hashed) -> Option<&T> {
        self.entries.get(key.likely as usize).map(|entry| &entry.value)
    }

    #[inline(always)]
    pub fn find(&self, key: &Hashed) -> Option<usize> {
        let is_at = |at: usize| self.entries.get(at).is_some_and(|entry| entry.key == key.key);
        let likely = key.likely as usize;
        if is_at(likely) { Some(likely) } else { self.index.find(key.hash, is_at) }
    }

    /// `key` must not be in the table. Only an `evictable` entry can give way in a full one.
    pub fn insert(&mut self, key: &Hashed, value: T, deadline: u32, evictable: bool) -> usize {
        let at = self.entries.len();
        let &Hashed { key, hash, .. } = key;
        if at == self.entries.capacity() {
            self.entries.reserve_exact((at / GROWTH_DIVISOR).max(4));
        }
        self.entries.push(Entry { key, value, hash, deadline, links: Links::default() });
        self.index.insert(hash, at);
        self.wheel.file(&mut self.entries, at, evictable);
        at
    }

    #[inline]
    pub(crate) fn entry(&mut self, at: usize) -> &mut Entry<T> {
        &mut self.entries[at]
    }

    /// Extending a deadline is one store: the wheel finds out when the old one comes round.
    #[inline]
    pub(crate) fn reschedule(&mut self, at: usize, deadline: Second, evictable: bool) {
        let entry = &mut self.entries[at];
        let refile = deadline < entry.deadline || evictable != entry.links.is_evictable();
        entry.deadline = deadline;
        if refile {
            self.refile(at, evictable);
        }
    }

    #[inline(never)]
    fn refile(&mut self, at: usize, evictable: bool) {
        self.wheel.unfile(&mut self.entries, at);
        self.wheel.file(&mut self.entries, at, evictable);
    }

    pub(crate) fn remove(&mut self, at: usize) -> Entry<T> {
        self.wheel.unfile(&mut self.entries, at);
        let entry = self.entries.swap_remove(at);
        self.index.remove(entry.hash, at);
        let last = self.entries.len();
        if let Some(moved) = self.entries.get(at) {
            self.index.repoint(moved.hash, last, at);
            self.wheel.repoint(&mut self.entries, last, at);
        }
        if self.entries.capacity() > 4 * last.max(4) {
            self.entries.shrink_to(2 * last);
        }
        entry
    }

    /// Removes the evictable entry that is due first.
    pub(crate) fn evict(&mut self) -> Option<Entry<T>> {
        self.wheel.first_evictable().map(|at| self.remove(at))
    }

    pub(crate) fn pop(&mut self) -> Option<Entry<T>> {
        self.entries.len().checked_sub(1).map(|at| self.remove(at))
    }

    /// Removes one expired entry, spending one of `budget` on each that it looks at. `None` with
    /// budget left means that no more are due.
    pub(crate) fn expire(&mut self, now: Second, budget: &mut usize) -> Option<Entry<T>> {
        while *budget > 0 {
            let at = self.wheel.due(now)?;
            *budget -= 1;
            if self.entries[at].is_expired(now) {
                return Some(self.remove(at));
            }
            self.refile(at, self.entries[at].links.is_evictable());
        }
        None
    }
}
