//! Stands in for the crate's `sync`: loom's atomics, and a ring with rtrb's interface and orderings.
#![allow(unsafe_code)]

pub(crate) use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicUsize;
pub(crate) use loom::sync::atomic::{AtomicU16, AtomicU64, Ordering};

pub(crate) struct RingBuffer<T> {
    cells: Vec<UnsafeCell<Option<T>>>,
    read: AtomicUsize,
    written: AtomicUsize,
}

/// Each end has the ring and its own count.
pub(crate) struct Producer<T>(Arc<RingBuffer<T>>, usize);
pub(crate) struct Consumer<T>(Arc<RingBuffer<T>>, usize);

pub(crate) enum PushError<T> {
    Full(T),
}

impl<T> RingBuffer<T> {
    #[expect(clippy::new_ret_no_self, reason = "as in rtrb")]
    pub(crate) fn new(capacity: usize) -> (Producer<T>, Consumer<T>) {
        let cells = (0..capacity).map(|_| UnsafeCell::new(None)).collect();
        let ring = Arc::new(Self { cells, read: 0.into(), written: 0.into() });
        (Producer(ring.clone(), 0), Consumer(ring, 0))
    }

    fn replace(&self, count: usize, value: Option<T>) -> Option<T> {
        // SAFETY: loom runs one thread at a time, and fails the test if two accesses could race.
        self.cells[count % self.cells.len()].with_mut(|cell| unsafe { cell.replace(value) })
    }
}

impl<T> Producer<T> {
    pub(crate) fn slots(&self) -> usize {
        self.0.cells.len() + self.0.read.load(Ordering::Acquire) - self.1
    }

    pub(crate) fn push(&mut self, value: T) -> Result<(), PushError<T>> {
        // A ring that has never been full needs no look at its reader.
        if self.1 >= self.0.cells.len() && self.slots() == 0 {
            return Err(PushError::Full(value));
        }
        self.0.replace(self.1, Some(value));
        self.1 += 1;
        self.0.written.store(self.1, Ordering::Release);
        Ok(())
    }
}

impl<T> Consumer<T> {
    pub(crate) fn slots(&self) -> usize {
        self.0.written.load(Ordering::Acquire) - self.1
    }

    pub(crate) fn read_chunk(&mut self, count: usize) -> Result<Vec<T>, ()> {
        let chunk: Option<_> =
            (self.1..self.1 + count).map(|at| self.0.replace(at, None)).collect();
        self.1 += count;
        self.0.read.store(self.1, Ordering::Release);
        chunk.ok_or(())
    }
}
