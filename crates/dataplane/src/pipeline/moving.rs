//! What changes for a worker when a bucket comes or goes.

use ngfwd_lb::{Buckets, Mover};
use ngfwd_wire::Packet;

use super::{Arrival, Bucket, Pipeline};
use crate::Counter;

/// The gauges that go with a bucket.
pub(crate) const STOCK: [Counter; 4] =
    [Counter::FlowsActive, Counter::FlowsHalfOpen, Counter::Held, Counter::Backlog];

impl<P> Bucket<P> {
    /// In the order of [`STOCK`].
    pub(crate) fn stock(&self) -> [u64; STOCK.len()] {
        let pieces = self.datagrams.values().flat_map(|partial| &partial.pieces);
        [
            self.flows.len() as u64,
            self.flows.marked(),
            pieces.map(|piece| piece.arrival.packets()).sum(),
            self.lanes.iter().map(|lane| lane.packets()).sum(),
        ]
    }
}

impl<P: Packet> Mover<Bucket<P>, Arrival<P>> for Pipeline<P> {
    fn buckets(&mut self) -> &mut Buckets<Bucket<P>> {
        &mut self.buckets
    }

    fn pack(&mut self, number: usize) -> bool {
        let Ok(bucket) = self.buckets.get(number) else { return false };
        if self.is_transmitting || !self.backlog.let_go(number, &mut bucket.lanes) {
            return false;
        }
        for (counter, count) in STOCK.into_iter().zip(bucket.stock()) {
            self.out.tally[counter] -= count;
        }
        self.out.partials -= bucket.datagrams.len() as u64;
        bucket.has_uninspected = self.out.has_uninspected;
        true
    }

    fn unpack(&mut self, number: usize, held: impl Iterator<Item = Arrival<P>>) {
        let Ok(bucket) = self.buckets.get(number) else { return };
        for (counter, count) in STOCK.into_iter().zip(bucket.stock()) {
            self.out.tally[counter] += count;
        }
        self.out.partials += bucket.datagrams.len() as u64;
        self.out.has_uninspected |= bucket.has_uninspected;
        self.rota.note(number, &bucket.alarms);
        self.backlog.take_on(number, &mut bucket.lanes, self.meter.clock);
        held.for_each(|arrival| self.accept(arrival));
    }
}

impl<P: Packet> Pipeline<P> {
    /// This worker's part of a limit, which goes by the buckets that it has.
    #[inline]
    pub(super) fn share_of(&self, limit: usize) -> u64 {
        let count = self.out.snapshot.buckets.get();
        ((limit * self.buckets.owned()) >> count.trailing_zeros()).max(limit.min(1)) as u64
    }
}
