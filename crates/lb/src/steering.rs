//! Where NICs deliver each bucket, and the changes that workers would like.

use crate::first_owner;
use crate::sync::{AtomicU16, Ordering};

struct Entry {
    wanted: AtomicU16,
    written: AtomicU16,
}

/// Shared by the workers and the control thread, which alone may write to a NIC.
pub struct Steering(Box<[Entry]>);

impl Steering {
    pub fn new(buckets: usize, workers: usize) -> Self {
        let first = |bucket| AtomicU16::new(first_owner(bucket, workers) as u16);
        Self((0..buckets).map(|it| Entry { wanted: first(it), written: first(it) }).collect())
    }

    /// The worker to which the bucket's packets are delivered.
    pub fn home(&self, bucket: usize) -> usize {
        self.0[bucket].written.load(Ordering::Acquire).into()
    }

    /// For the bucket's owner, which keeps it until [`is_answered`](Self::is_answered).
    pub fn request(&self, bucket: usize, worker: usize) {
        self.0[bucket].wanted.store(worker as u16, Ordering::Release);
    }

    pub fn is_answered(&self, bucket: usize) -> bool {
        usize::from(self.0[bucket].wanted.load(Ordering::Acquire)) == self.home(bucket)
    }

    /// Has `write` put any buckets that are wanted elsewhere, each with its worker, in the NICs'
    /// tables. A NIC that refuses goes on delivering where it did, which only costs hand-offs.
    pub fn serve(&self, write: impl FnOnce(&[(usize, usize)])) {
        let wanted = self.0.iter().map(|entry| usize::from(entry.wanted.load(Ordering::Acquire)));
        let moves: Vec<_> = wanted.enumerate().filter(|&(it, to)| to != self.home(it)).collect();
        if !moves.is_empty() {
            write(&moves);
        }
        for (bucket, worker) in moves {
            self.0[bucket].written.store(worker as u16, Ordering::Release);
        }
    }
}
