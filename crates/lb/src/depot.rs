//! Buckets without owners, for a device that schedules their work.

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

/// One worker's end of a device that gives all of a bucket's work to one worker at a time, in the
/// order in which it was submitted: an atomic queue, in DPDK's terms. No call blocks.
pub trait Scheduler<M>: Send {
    /// Gives the work back if there is no room. It may wait here until `release`.
    fn submit(&mut self, bucket: usize, work: M) -> Result<(), M>;

    /// Appends a burst of work. Its buckets are this worker's until `release`.
    fn take(&mut self, burst: &mut Vec<(usize, M)>);

    /// Passes on what was submitted, and then lets other workers have the buckets.
    fn release(&mut self);

    /// How much work that was submitted by any worker has yet to be taken.
    fn in_flight(&self) -> usize;
}

type Shelf<B> = CachePadded<AtomicCell<Option<Box<B>>>>;

/// Keeps each bucket's state while no worker has its work.
pub struct Depot<B>(Box<[Shelf<B>]>);

impl<B> Depot<B> {
    pub fn new(buckets: usize) -> Self {
        Self((0..buckets).map(|_| CachePadded::default()).collect())
    }

    /// `None` if the scheduler has broken its promise.
    pub fn take(&self, bucket: usize) -> Option<Box<B>> {
        self.0.get(bucket)?.take()
    }

    pub fn put(&self, bucket: usize, state: Box<B>) {
        self.0[bucket].store(Some(state));
    }
}
