//! Has NICs deliver a stolen bucket to its new owner, without reordering its packets.
//!
//! When a NIC's table changes, the bucket's earlier packets may still be in another worker's
//! queue. So the owner holds those that come to it directly, until every other worker has got
//! through what was in its queues.

use std::collections::VecDeque;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ngfwd_lb::Steering;
use ngfwd_wire::{Burst, DropReason, Packet, Time};

use crate::Counter;
use crate::member::Member;
use crate::pipeline::{Origin, Output};

pub(super) const MAX_HELD: usize = 2048;
/// Buckets in one change.
const BATCH: usize = 16;

pub(super) struct Resteer<P> {
    steering: Arc<Steering>,
    /// By port: the size of its queue, if it is steered.
    depths: Vec<Option<usize>>,
    /// The buckets being steered here, and whether their packets may yet come by another worker.
    buckets: ArrayVec<(usize, bool), BATCH>,
    is_written: bool,
    held: VecDeque<(u16, P)>,
    /// By port, while another worker waits: how many packets may be older than its change.
    left: Vec<usize>,
    is_draining: bool,
}

impl<P: Packet> Resteer<P> {
    pub(super) fn new(steering: Arc<Steering>, depths: Vec<Option<usize>>) -> Self {
        Self {
            steering,
            left: vec![0; depths.len()],
            depths,
            buckets: ArrayVec::new(),
            is_written: false,
            held: VecDeque::with_capacity(MAX_HELD),
            is_draining: false,
        }
    }

    /// Drops what is held, at shutdown.
    pub(super) fn abandon(&mut self, out: &mut Output<P>) {
        for (_, packet) in self.held.drain(..) {
            count_received(&packet, out);
            out.tally[DropReason::Shutdown] += 1;
        }
    }

    pub(super) fn is_congested(&self) -> bool {
        self.held.len() > MAX_HELD / 2
    }

    /// Asks for the buckets that have come to stay.
    pub(super) fn request(&mut self, member: &mut Member<P>) {
        if self.buckets.is_empty() {
            let (clock, me) = (member.pipeline.meter.clock, member.pipeline.out.worker);
            let lasting = std::iter::from_fn(|| member.balancer.pin_lasting(clock)).take(BATCH);
            self.buckets.extend(lasting.map(|bucket| (bucket, true)));
            self.buckets.iter().for_each(|&(bucket, _)| self.steering.request(bucket, me));
            self.is_written = false;
        }
    }

    /// Sees every burst, empty ones too, and takes out what must wait.
    #[inline]
    pub(super) fn watch(
        &mut self,
        port: usize,
        burst: &mut Burst<P>,
        now: Time,
        out: &mut Output<P>,
    ) {
        let left = &mut self.left[port];
        *left = if burst.is_empty() { 0 } else { left.saturating_sub(burst.len()) };
        if !self.buckets.is_empty() && self.depths[port].is_some() {
            self.hold(port, burst, now, out);
        }
    }

    #[cold]
    fn hold(&mut self, port: usize, burst: &mut Burst<P>, now: Time, out: &mut Output<P>) {
        for packet in std::mem::take(burst) {
            let bucket = packet.rss_hash().map(|hash| out.snapshot.buckets.bucket(hash));
            if self.buckets.iter().all(|it| Some(it.0) != bucket) {
                burst.push(packet);
            } else if self.held.len() < MAX_HELD {
                self.held.push_back((port as u16, packet));
            } else {
                count_received(&packet, out);
                out.count_raw_drop(&packet, port as u16, now, DropReason::HandoffFull);
            }
        }
    }

    /// Call it once all that was received has been served or sent. True if packets were admitted.
    #[inline]
    pub(super) fn tend(&mut self, member: &mut Member<P>, now: Time) -> bool {
        if self.is_draining && self.left.iter().all(|&left| left == 0) {
            member.exchange.end_drain();
            self.is_draining = false;
        }
        if member.exchange.begin_drain() {
            self.left.iter_mut().zip(&self.depths).for_each(|(left, it)| *left = it.unwrap_or(0));
            self.is_draining = true;
        }
        !self.buckets.is_empty() && self.go_on(member, now)
    }

    #[cold]
    fn go_on(&mut self, member: &mut Member<P>, clock: Time) -> bool {
        let Member { pipeline, exchange, balancer, .. } = member;
        if !self.is_written && self.buckets.iter().all(|it| self.steering.is_answered(it.0)) {
            self.buckets.iter().for_each(|it| exchange.ask_for_drain(it.0));
            self.is_written = true;
        }
        for (bucket, is_awaited) in self.buckets.iter_mut().filter(|it| it.1 && self.is_written) {
            *is_awaited = !exchange.is_drained(*bucket);
        }
        if self.buckets.iter().any(|it| it.1) {
            return false;
        }
        for (port, packet) in self.held.drain(..) {
            let origin = Origin { port, is_guess: false, clock };
            pipeline.admit_burst(&mut Burst::from_iter([packet]), origin, |_| clock);
        }
        pipeline.out.tally[Counter::Resteered] += self.buckets.len() as u64;
        self.buckets.drain(..).for_each(|(bucket, _)| balancer.unpin(bucket));
        true
    }
}

/// Counts a packet that the pipeline will never admit.
fn count_received<P: Packet>(packet: &P, out: &mut Output<P>) {
    out.tally[Counter::Received] += 1;
    out.tally[Counter::ReceivedBytes] += packet.frame().len() as u64;
}
