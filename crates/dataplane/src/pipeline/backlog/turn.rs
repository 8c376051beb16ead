//! A lane's turn. Its next packet is inspected apart from the pipeline, which is free to serve
//! other flows whenever that inspection pauses.

use std::mem::take;

use ngfwd_inspect::{Cause, FlowState, Notify, Report, Verdict};
use ngfwd_wire::fault::{self, Fault};
use ngfwd_wire::{DropReason, Packet};

use super::Desk;
use super::lane::{Lane, LaneId, Tracked, Waiting};
use crate::Counter;
use crate::pipeline::inspection;
use crate::pipeline::report::Context;
use crate::pipeline::{Fate, Pipeline, own};

/// A packet, with all that its inspection needs. It must be [concluded](Pipeline::conclude).
pub(crate) struct Detached<P> {
    lane: LaneId,
    waiting: Waiting<P>,
    tracked: Tracked,
    state: FlowState,
    desk: Box<Desk>,
}

#[expect(clippy::large_enum_variant, reason = "it lives for one turn, and a box would allocate")]
pub(crate) enum Turn<P> {
    /// No lane can go on just now.
    Idle,
    Done,
    Detached(Detached<P>),
}

impl<P: Packet> Detached<P> {
    pub(crate) fn inspect(&mut self, pause: &mut dyn FnMut()) -> Verdict {
        let Desk { inspector, findings } = &mut *self.desk;
        let (arrival, direction) = (&self.waiting.arrival, self.tracked.direction);
        // Unwinding would lose the desk, and leave the flow to go on without its state.
        match fault::contain(move || inspection::input(arrival, direction, true)) {
            Ok(input) => inspector.inspect_pausing(&mut self.state, &input, findings, pause),
            Err(fault) => {
                self.state = FlowState::default();
                findings.fault(fault);
                Verdict::DropFlow(Cause::Fault, Notify::Both)
            }
        }
    }
}

impl<P: Packet> Pipeline<P> {
    /// Starts on a packet of the lane whose turn it is, or of the next that can go on.
    pub(crate) fn take_turn(&mut self) -> Turn<P> {
        for _ in 0..self.backlog.roster.len() {
            let id = self.backlog.roster[0];
            match fault::contain(|| self.turn_of(id)).unwrap_or_else(|it| self.fail_lane(id, it)) {
                Turn::Idle => self.end_turn(),
                turn => return turn,
            }
        }
        Turn::Idle
    }

    /// Or else the same lane would be first, and panic, in every poll.
    #[cold]
    fn fail_lane(&mut self, id: LaneId, fault: Fault) -> Turn<P> {
        self.forget_vector();
        let lanes = self.buckets.owned_from(0).flat_map(|bucket| bucket.lanes.iter());
        self.out.tally[Counter::Backlog] = lanes.map(Lane::packets).sum();
        let found = id.find(&mut self.buckets).and_then(|(lane, flows)| {
            lane.position(flows).map(|at| (at, flows.entry(at).value.last))
        });
        let Some((at, time)) = found else { fault::resume(fault) };
        self.fail_flow(id.bucket, at, fault, time);
        self.close_lane(id);
        Turn::Done
    }

    pub(crate) fn end_turn(&mut self) {
        let roster = &mut self.backlog.roster;
        roster.rotate_left(roster.len().min(1));
    }

    fn turn_of(&mut self, id: LaneId) -> Turn<P> {
        let Some((lane, flows)) = id.find(&mut self.buckets) else { return Turn::Idle };
        if lane.queue.is_empty() || !lane.pace.may_run(self.meter.clock) {
            return Turn::Idle;
        }
        let Some(entry) = lane.flow(flows) else {
            self.close_lane(id);
            return Turn::Done;
        };
        self.backlog.spread(id, lane, entry, &mut self.out, self.meter.clock);
        if lane.noted == 0 && lane.scouted > 0 {
            return Turn::Idle;
        }
        let Some(mut waiting) = lane.queue.pop_front() else { return Turn::Idle };
        let was_noted = usize::from(lane.noted > 0);
        (lane.noted, lane.scouted) = (lane.noted - was_noted, lane.scouted - was_noted);
        let tracked = waiting.track(entry, &mut self.out);
        if let Some(Tracked { direction, misfit: Some(reason), .. }) = tracked
            && entry.value.inspection.forgo(&inspection::input(&waiting.arrival, direction, true))
        {
            self.out.tally[Counter::Backlog] -= waiting.arrival.packets();
            self.out.refuse(&waiting.arrival, Some((Context::Flow(entry), direction)), reason);
            self.account(id, 0, 0);
            return Turn::Done;
        }
        if let Some(tracked) = tracked
            && let Some(desk) = self.backlog.desk.take()
        {
            self.backlog.in_hand = Some(id);
            let state = take(&mut entry.value.inspection);
            return Turn::Detached(Detached { lane: id, waiting, tracked, state, desk });
        }
        let (mark, length) = (self.meter.stopwatch.now(), waiting.arrival.layout.payload_len());
        self.finish(id, waiting);
        self.account(id, self.meter.stopwatch.since(mark), length);
        Turn::Done
    }

    /// Applies the verdict that took `cycles` to reach. The flow may have ended meanwhile.
    pub(crate) fn conclude(&mut self, detached: Detached<P>, verdict: Verdict, cycles: u64) {
        let id = detached.lane;
        if let Err(fault) = fault::contain(|| self.reattach(detached, verdict, cycles)) {
            self.fail_lane(id, fault);
        }
    }

    fn reattach(&mut self, detached: Detached<P>, verdict: Verdict, cycles: u64) {
        let Detached { lane: id, waiting, tracked, mut state, mut desk } = detached;
        self.out.findings.take_from(&mut desk.findings);
        (self.backlog.desk, self.backlog.in_hand) = (Some(desk), None);
        match id.find(&mut self.buckets).and_then(|(lane, flows)| lane.flow(flows)) {
            Some(entry) => (entry.value.inspection, self.out.foregone) = (state, Some(verdict)),
            None => self.out.end_orphan(&mut self.inspector, &mut state, &waiting.arrival),
        }
        let length = waiting.arrival.layout.payload_len();
        self.finish(id, waiting);
        let is_revoked = tracked.before.transport.is_some() && verdict.cause().is_some();
        if is_revoked
            && let Some((lane, flows)) = id.find(&mut self.buckets)
            && let Some(entry) = lane.flow(flows)
        {
            lane.retrack(&mut entry.value, &self.out);
        }
        self.account(id, cycles, length);
    }

    /// Takes a packet that has left its lane to its fate.
    fn finish(&mut self, id: LaneId, Waiting { mut arrival, lookup, tracked }: Waiting<P>) {
        self.out.tally[Counter::Backlog] -= arrival.packets();
        self.out.epoch = self.out.snapshot.epoch();
        let at = id.find(&mut self.buckets).and_then(|(lane, flows)| lane.position(flows));
        let fate = fault::contain(|| match (tracked, at) {
            (None, _) => self.judge_now(&mut arrival, &lookup),
            (Some(_), None) => Err(self.out.refuse(&arrival, None, DropReason::NoFlow)),
            (Some(Tracked { direction, misfit: Some(reason), .. }), Some(at))
                if self.out.foregone.is_none() =>
            {
                let flow = Context::Flow(own(&mut self.buckets, &lookup).entry(at));
                Err(self.out.refuse(&arrival, Some((flow, direction)), reason))
            }
            (Some(Tracked { direction, before, misfit }), Some(at)) => {
                self.pass(&mut arrival, &lookup, at, direction, before).and_then(|fate| {
                    let flow = Context::Flow(own(&mut self.buckets, &lookup).entry(at));
                    let refuse =
                        |reason| self.out.refuse(&arrival, Some((flow, direction)), reason);
                    misfit.map(refuse).map_or(Ok(fate), Err)
                })
            }
        });
        let fate = fate.unwrap_or_else(|fault| Ok(self.fail_packet(&arrival, &lookup, fault)));
        self.staged.push(arrival);
        self.out.dispatch(&mut self.staged, &[fate.unwrap_or(Fate::Drop)]);
        self.follow_up();
        self.run();
    }

    fn account(&mut self, id: LaneId, cycles: u64, payload: usize) {
        self.meter.charge(id.bucket, cycles);
        let Some((lane, flows)) = id.find(&mut self.buckets) else { return };
        if payload > 0 {
            lane.pace.note(cycles, cycles > self.backlog.slow_packet, self.meter.clock);
        }
        let Some(entry) = lane.flow(flows) else { return self.close_lane(id) };
        // A flow that may now go idle and end needs its parser for that.
        if lane.queue.is_empty()
            && let Some(scout) = lane.take_scout()
        {
            self.backlog.lender(&mut self.inspector).recall(&mut entry.value.inspection, scout);
        }
    }

    pub(in crate::pipeline) fn close_dead_lanes(&mut self, bucket: usize) {
        for place in 0..self.backlog.roster.len() {
            let id = self.backlog.roster[place];
            if id.bucket == bucket
                && id
                    .find(&mut self.buckets)
                    .is_some_and(|(lane, flows)| lane.flow(flows).is_none())
            {
                self.close_lane(id);
            }
        }
    }

    /// Empties the lane of a flow that is no longer inspected, before the express lane can
    /// overtake its packets.
    pub(super) fn close_lane(&mut self, id: LaneId) {
        while let Some((lane, _)) = id.find(&mut self.buckets) {
            (lane.is_over, lane.noted, lane.scouted) = (true, 0, 0);
            if let Some(scout) = lane.take_scout() {
                self.backlog.lender(&mut self.inspector).recall(&mut FlowState::default(), scout);
            }
            let Some(waiting) = lane.queue.pop_front() else { break };
            self.finish(id, waiting);
        }
    }
}
