//! The moves that have been agreed, in one order that every worker reads.

use crate::sync::{Arc, AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub(crate) bucket: usize,
    pub(crate) from: usize,
    pub(crate) to: usize,
}

struct Entries {
    written: AtomicU64,
    /// A bucket moves again only once all have read of its last move, so a slot for each bucket
    /// is never overwritten unread.
    slots: Box<[AtomicU64]>,
}

/// One worker's place in the ledger.
#[derive(Clone)]
pub(crate) struct Ledger {
    entries: Arc<Entries>,
    read: u64,
}

impl Ledger {
    pub(crate) fn new(buckets: usize) -> Self {
        let slots = (0..buckets.next_power_of_two()).map(|_| AtomicU64::new(0)).collect();
        Self { entries: Arc::new(Entries { written: AtomicU64::new(0), slots }), read: 0 }
    }

    pub(crate) fn write(&self, Move { bucket, from, to }: Move) {
        let number = self.entries.written.fetch_add(1, Ordering::AcqRel);
        let word = u64::from(tag(number)) << 48 | (bucket << 32 | from << 16 | to) as u64;
        self.slot(number).store(word, Ordering::Release);
    }

    /// One load of a line that is written only by a move.
    #[inline]
    pub(crate) fn next(&mut self) -> Option<Move> {
        let word = self.slot(self.read).load(Ordering::Acquire);
        let [found, bucket, from, to] = [48, 32, 16, 0].map(|shift| (word >> shift) as u16);
        (found == tag(self.read)).then(|| {
            self.read += 1;
            Move { bucket: bucket.into(), from: from.into(), to: to.into() }
        })
    }

    #[inline]
    fn slot(&self, number: u64) -> &AtomicU64 {
        let slots = &self.entries.slots;
        &slots[number as usize & (slots.len() - 1)]
    }
}

/// Tells an entry from the one a lap before it, and from a slot that was never written.
#[inline]
fn tag(number: u64) -> u16 {
    number as u16 | 1 << 15
}
