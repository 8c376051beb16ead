//! One yielded flow's waiting packets.

use std::collections::VecDeque;

use ngfwd_inspect::Scout;
use ngfwd_lb::Buckets;
use ngfwd_wire::{Direction, DropReason, FlowKey, Packet, Time, normalise, tunnel};

use super::elephants::Pace;
use crate::flow::{Flow, Treatment};
use crate::pipeline::flows::{Before, check_entrance};
use crate::pipeline::{Arrival, Bucket, Lookup, Output};
use crate::table::{Entry, Hashed, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LaneId {
    pub(super) bucket: usize,
    pub(super) serial: u32,
}

impl LaneId {
    /// The lane, and the table that has its flow.
    pub(super) fn find<P>(
        self,
        buckets: &mut Buckets<Bucket<P>>,
    ) -> Option<(&mut Lane<P>, &mut Table<Flow>)> {
        let Bucket { flows, lanes, .. } = buckets.get(self.bucket).ok()?;
        Some((lanes.iter_mut().find(|lane| lane.serial == self.serial)?, flows))
    }
}

pub(super) struct Waiting<P> {
    pub(super) arrival: Arrival<P>,
    pub(super) lookup: Lookup,
    /// Set once it has passed all that comes before inspection. So then have all before it.
    pub(super) tracked: Option<Tracked>,
}

#[derive(Clone, Copy)]
pub(super) struct Tracked {
    pub(super) direction: Direction,
    pub(super) before: Before,
    /// It fitted only after a packet that inspection went on to drop.
    pub(super) misfit: Option<DropReason>,
}

pub(super) enum Scouting {
    No,
    Home(Scout),
    /// Since this reading of the worker's clock.
    Out(u64),
}

pub(in crate::pipeline) struct Lane<P> {
    pub(super) serial: u32,
    key: Hashed,
    /// Tells the flow from a later one with the same key.
    born: Time,
    pub(super) queue: VecDeque<Waiting<P>>,
    pub(super) pace: Pace,
    /// The last vector in which its flow went over budget.
    pub(super) overspent_in: u64,
    pub(super) scouting: Scouting,
    /// How many packets, from the front, the scout has been given; and for how many of those the
    /// flow has its notes.
    pub(super) scouted: usize,
    pub(super) noted: usize,
    /// Its bucket waits to move.
    pub(super) is_leaving: bool,
    /// Its flow is no longer inspected, and it takes no more packets.
    pub(super) is_over: bool,
}

impl<P> Lane<P> {
    pub(super) fn new(serial: u32, key: Hashed, flow: &Flow, queue: VecDeque<Waiting<P>>) -> Self {
        Self {
            serial,
            key,
            born: flow.start,
            queue,
            pace: Pace::default(),
            overspent_in: 0,
            scouting: Scouting::No,
            scouted: 0,
            noted: 0,
            is_leaving: false,
            is_over: false,
        }
    }

    /// At a worker whose clock reads `clock`.
    pub(super) fn arrive(&mut self, clock: u64) {
        self.is_leaving = false;
        self.pace.restart(clock);
    }

    pub(super) fn takes(&self, key: &FlowKey) -> bool {
        self.key.key() == key && !self.is_over
    }

    pub(in crate::pipeline) fn packets(&self) -> u64 {
        self.queue.iter().map(|waiting| waiting.arrival.packets()).sum()
    }

    pub(super) fn has_scout(&self) -> bool {
        !matches!(self.scouting, Scouting::No)
    }

    pub(super) fn has_scout_out(&self) -> bool {
        matches!(self.scouting, Scouting::Out(_))
    }

    /// If it is at home.
    pub(super) fn take_scout(&mut self) -> Option<Scout> {
        match std::mem::replace(&mut self.scouting, Scouting::No) {
            Scouting::Home(scout) => Some(scout),
            other => {
                self.scouting = other;
                None
            }
        }
    }

    /// Where its flow is, unless that has ended.
    pub(super) fn position(&self, flows: &mut Table<Flow>) -> Option<usize> {
        flows.find(&self.key).filter(|&at| flows.entry(at).value.start == self.born)
    }

    /// Its flow, while that is inspected.
    pub(super) fn flow<'a>(&self, flows: &'a mut Table<Flow>) -> Option<&'a mut Entry<Flow>> {
        let entry = self.position(flows).map(|at| flows.entry(at))?;
        (entry.value.treatment == Treatment::Inspect && !self.is_over).then_some(entry)
    }
}

impl<P: Packet> Lane<P> {
    /// Tracks again, from a state that a dropped packet has taken back.
    pub(super) fn retrack(&mut self, flow: &mut Flow, out: &Output<P>) {
        for Waiting { arrival, tracked, .. } in &mut self.queue {
            let Some(Tracked { direction, before, misfit }) = tracked else { break };
            *before = Before::of(flow, &out.snapshot);
            *misfit = flow.track(*direction, &arrival.datagram(), out.snapshot.tracking).err();
        }
    }
}

impl<P: Packet> Waiting<P> {
    /// Takes an ordinary packet up to inspection, which can then be done apart from the table.
    /// Any other is left as it is, for its turn on the general path.
    pub(super) fn track(
        &mut self,
        entry: &mut Entry<Flow>,
        out: &mut Output<P>,
    ) -> Option<Tracked> {
        let Self { arrival, lookup, tracked: None } = self else { return self.tracked };
        let (flow, tuple) = (&entry.value, &arrival.layout.tuple);
        let direction = entry.direction(lookup.key.key(), lookup.reversed);
        let is_ordinary = tuple.has_ports()
            && flow.is_established()
            && flow.epoch == out.snapshot.epoch()
            && flow.is_end_to_end()
            && !flow.is_read_by(&out.snapshot.policy, direction)
            && !entry.is_expired(arrival.second())
            && !tunnel::is_likely(tuple)
            && !normalise::is_needed(&arrival.datagram())
            && check_entrance(arrival, tuple, entry, direction, &out.snapshot).is_ok()
            && (!arrival.is_routed || out.plan_known_hop(arrival, entry, direction));
        if !is_ordinary {
            return None;
        }
        let (before, datagram) = (Before::of(&entry.value, &out.snapshot), arrival.datagram());
        let fits = entry.value.tcp_mut().zip(datagram.tcp()).is_none_or(|(tcp, header)| {
            let length = datagram.payload().len();
            tcp.track_ordinary(direction, &header, length, out.snapshot.is_tolerant())
        });
        self.tracked = fits.then_some(Tracked { direction, before, misfit: None });
        self.tracked
    }
}
