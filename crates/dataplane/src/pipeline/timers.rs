//! Ends what has been idle for too long, a bounded amount at a time.

use ngfwd_wire::{DropReason, Packet, Time};

use super::Pipeline;
use crate::FlowEnd;
use crate::table::{self, Second};

/// Once a second, every bucket's wheels are turned.
#[derive(Default)]
pub(super) struct Sweep {
    second: Second,
    /// Buckets still to visit, counting down.
    remaining: usize,
}

impl<P: Packet> Pipeline<P> {
    /// Looks at up to `budget` timers. True if none is left due.
    #[inline]
    pub(crate) fn expire(&mut self, clock: Time, budget: usize) -> bool {
        let second = table::second(clock);
        // A sweep that runs late goes on from where it is, so that no bucket starves.
        if self.sweep.remaining == 0 {
            if second <= self.sweep.second {
                return true;
            }
            self.sweep = Sweep { second, remaining: self.out.snapshot.buckets.get() };
        }
        self.sweep_on(clock, budget) && second <= self.sweep.second
    }

    fn sweep_on(&mut self, clock: Time, mut budget: usize) -> bool {
        while let Some(next) = self.sweep.remaining.checked_sub(1) {
            if !self.expire_bucket(next, clock, &mut budget) {
                return false;
            }
            self.sweep.remaining = next;
        }
        true
    }

    /// The same for one bucket, if it is here.
    pub(crate) fn expire_bucket(&mut self, bucket: usize, clock: Time, budget: &mut usize) -> bool {
        let second = table::second(clock);
        if let Ok(bucket) = self.buckets.get(bucket) {
            while let Some(at) = bucket.flows.next_expired(second, budget) {
                self.out.snapshot.nat.prefetch_release(&bucket.flows.entry(at).far());
                let entry = bucket.flows.remove(at);
                self.out.end_flow(&mut self.inspector, entry, FlowEnd::Timeout, clock);
            }
            while let Some(entry) = bucket.datagrams.expire(second, budget) {
                self.out.end_datagram(entry.value, DropReason::FragmentTimeout, clock);
            }
        }
        *budget > 0
    }

    /// Ends up to `budget` flows and datagrams for good. True if none is left.
    pub(crate) fn end_all(&mut self, clock: Time, mut budget: usize) -> bool {
        if !self.expire(clock, budget) {
            return false;
        }
        for bucket in self.buckets.owned_from(0) {
            while budget > 0 {
                if let Some(entry) = bucket.flows.pop() {
                    self.out.end_flow(&mut self.inspector, entry, FlowEnd::Shutdown, clock);
                } else if let Some(entry) = bucket.datagrams.pop() {
                    self.out.end_datagram(entry.value, DropReason::Shutdown, clock);
                } else {
                    break;
                }
                budget -= 1;
            }
        }
        budget > 0
    }
}
