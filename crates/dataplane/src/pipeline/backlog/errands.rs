//! Carries scouts to whichever worker has time for them, and back.

use std::sync::Arc;

use crossbeam_queue::ArrayQueue;
use ngfwd_inspect::Scout;

use super::lane::LaneId;

/// How many one worker may have out, so that there is always room for their return.
const MOST_OUT: usize = 4;

pub(super) struct Errand {
    pub(super) scout: Scout,
    /// The epoch of its owner. A worker with other rules cannot read for it.
    pub(super) epoch: u32,
    pub(super) owner: usize,
    pub(super) lane: LaneId,
    /// What the trip has taken so far.
    pub(super) cycles: u64,
}

struct Queues {
    open: ArrayQueue<Errand>,
    /// By owner.
    done: Vec<ArrayQueue<Errand>>,
}

/// One worker's end.
pub(crate) struct Errands {
    queues: Arc<Queues>,
    me: usize,
    out: usize,
    pub(super) in_hand: Option<Errand>,
}

impl Errands {
    pub(crate) fn team(workers: usize) -> impl Iterator<Item = Self> {
        let done = (0..workers).map(|_| ArrayQueue::new(MOST_OUT)).collect();
        let queues = Arc::new(Queues { open: ArrayQueue::new(workers * MOST_OUT), done });
        (0..workers).map(move |me| Self { queues: queues.clone(), me, out: 0, in_hand: None })
    }

    #[inline]
    pub(super) fn any_out(&self) -> bool {
        self.out > 0
    }

    pub(super) fn has_room(&self) -> bool {
        self.out < MOST_OUT
    }

    /// There must be [room](Self::has_room).
    pub(super) fn post(&mut self, lane: LaneId, scout: Scout, epoch: u32) {
        self.out += 1;
        let posted =
            self.queues.open.push(Errand { scout, epoch, owner: self.me, lane, cycles: 0 });
        debug_assert!(posted.is_ok());
    }

    #[inline]
    pub(super) fn take(&self) -> Option<Errand> {
        // Unlike a pop, this needs no fence to find that there is none.
        if self.queues.open.is_empty() { None } else { self.queues.open.pop() }
    }

    pub(super) fn give_back(&self, errand: Errand) {
        let returned = self.queues.done[errand.owner].push(errand);
        debug_assert!(returned.is_ok());
    }

    pub(super) fn collect(&mut self) -> Option<Errand> {
        self.queues.done[self.me].pop().inspect(|_| self.out -= 1)
    }
}
