//! Packets that wait for a model's score. They are tried again together, in the order that they came.

use std::mem::take;
use std::time::Duration;

use ngfwd_wire::{DropReason, Packet, Time};

use super::{Arrival, Output, Pipeline, VECTOR};
use crate::Counter;

const RETRY: Duration = Duration::from_micros(500);

pub(super) struct Unscored<P> {
    packets: Vec<Arrival<P>>,
    due: Time,
}

impl<P> Unscored<P> {
    pub(super) fn new() -> Self {
        Self { packets: Vec::with_capacity(VECTOR), due: Time::default() }
    }
}

impl<P: Packet> Output<P> {
    #[cold]
    pub(super) fn await_score(&mut self, arrival: Arrival<P>) {
        if self.unscored.packets.len() == VECTOR {
            self.refuse(&arrival, None, DropReason::AppUndecided);
        } else {
            self.tally[Counter::Awaiting] += arrival.packets();
            self.unscored.packets.push(arrival);
        }
    }
}

impl<P: Packet> Pipeline<P> {
    /// Call it with nothing staged. True if any were tried.
    #[inline]
    pub(crate) fn retry_unscored(&mut self, now: Time) -> bool {
        let Unscored { packets, due } = &mut self.out.unscored;
        if packets.is_empty() || now < *due {
            return false;
        }
        *due = now + RETRY;
        for mut arrival in packets.drain(..) {
            self.out.tally[Counter::Awaiting] -= arrival.packets();
            arrival.clock = now;
            self.staged.push(arrival);
        }
        self.run();
        true
    }

    pub(crate) fn abandon_unscored(&mut self) {
        let packets: u64 = take(&mut self.out.unscored.packets).iter().map(Arrival::packets).sum();
        self.out.tally[Counter::Awaiting] -= packets;
        self.out.tally[DropReason::Shutdown] += packets;
    }
}
