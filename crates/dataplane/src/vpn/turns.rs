//! Has workers that share an SA transmit in the order of its sequence numbers.
//!
//! A peer's replay window may be no longer than one burst, so a run of packets waits until the
//! device has been given every earlier one. Each worker's runs wait in the order in which they
//! were numbered. The oldest of all is therefore first in its line, and lines cannot deadlock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use ngfwd_wire::{BURST, Time};

use super::sa::Sending;

/// At the first a worker stops receiving, and at the second it stops waiting.
const CONGESTED: usize = 8 * BURST;
pub(super) const MAX_HELD: usize = 24 * BURST;
/// For a worker that has lost its core. The peer may then refuse that worker's packets.
const PATIENCE: Duration = Duration::from_millis(20);
/// About as long as a burst takes to seal, which is when the turn normally comes. Going on to the
/// next burst instead would keep every later worker waiting for that long.
const SPINS: usize = 512;

struct Run {
    sa: Arc<Sending>,
    numbers: Range<u64>,
    /// Fewer than its numbers, if some were dropped or went another way.
    packets: usize,
    since: Time,
}

impl Run {
    #[inline]
    fn has_turn(&self) -> bool {
        self.sa.progress.sent.load(Acquire) >= self.numbers.start
    }
}

pub(crate) struct Turns<P> {
    runs: VecDeque<Run>,
    /// With their devices.
    packets: VecDeque<(u16, P)>,
    /// How many of the first runs have been released, and are yet to be called sent.
    released: usize,
}

impl<P> Turns<P> {
    pub(super) fn new() -> Self {
        let room = 2 * MAX_HELD;
        Self {
            runs: VecDeque::with_capacity(room),
            packets: VecDeque::with_capacity(room),
            released: 0,
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn held(&self) -> usize {
        self.packets.len()
    }

    #[inline]
    pub(super) fn is_congested(&self) -> bool {
        self.load() >= CONGESTED
    }

    fn load(&self) -> usize {
        self.packets.len().max(self.runs.len())
    }

    /// Every number that was reserved must be queued, with or without its packet.
    #[inline]
    pub(crate) fn queue(
        &mut self,
        sa: Arc<Sending>,
        numbers: Range<u64>,
        packets: impl ExactSizeIterator<Item = (u16, P)>,
        since: Time,
    ) {
        self.runs.push_back(Run { sa, numbers, packets: packets.len(), since });
        self.packets.extend(packets);
    }

    /// Waits a moment for the turn of the first run.
    #[inline]
    pub(crate) fn linger(&self) {
        let Some(run) = self.runs.front() else { return };
        (0..SPINS).take_while(|_| !run.has_turn()).for_each(|_| std::hint::spin_loop());
    }

    /// Moves the packets whose turn it is to `sent`, and says how many of them go without a turn.
    /// `None` if no run was ready. Otherwise transmit, and then [`pass_on`](Self::pass_on).
    #[inline]
    pub(crate) fn release(&mut self, sent: &mut Vec<(u16, P)>, now: Time) -> Option<usize> {
        let mut early = 0;
        while let Some(run) = self.runs.get(self.released) {
            if !run.has_turn() {
                let is_overdue = now.since(run.since) > PATIENCE || self.load() > MAX_HELD;
                if self.released > 0 || !is_overdue {
                    break;
                }
                early = run.packets;
            }
            sent.extend(self.packets.drain(..run.packets));
            self.released += 1;
        }
        (self.released > 0).then_some(early)
    }

    #[inline]
    pub(crate) fn pass_on(&mut self) {
        for run in self.runs.drain(..std::mem::take(&mut self.released)) {
            run.sa.progress.sent.fetch_max(run.numbers.end, Release);
        }
    }

    pub(super) fn abandon(&mut self) {
        self.packets.clear();
        self.released = self.runs.len();
        self.pass_on();
    }
}
