//! What follows a panic. The flow in hand is dropped for good, with an event, and the worker goes on.
//! Inspection contains its own panics, and gives a verdict like any other.

use ngfwd_inspect::{FlowState, Inspector, Notify};
use ngfwd_wire::fault::{self, Fault};
use ngfwd_wire::{DropReason, Packet, Time};

use super::report::{self, Context};
use super::{Arrival, Fate, Lookup, Output, Pipeline};
use crate::flow::{Flow, Stage, Treatment};
use crate::table::{self, Entry};
use crate::{Counter, Detail, Event};

impl<P: Packet> Pipeline<P> {
    /// For a packet whose judgement has panicked.
    #[cold]
    pub(super) fn fail_packet(&mut self, arrival: &Arrival<P>, at: &Lookup, fault: Fault) -> Fate {
        let bucket = arrival.redirect.map_or(at.bucket, usize::from);
        let flows = self.buckets.get(bucket).ok().map(|it| &mut it.flows);
        self.out.foregone = None;
        match flows.and_then(|flows| Some((flows.find(&at.key)?, flows))) {
            Some((place, flows)) => {
                let entry = flows.entry(place);
                let direction = entry.direction(at.key.key(), at.reversed);
                self.out.notify(arrival, Notify::Both, entry.value.splice().zip(Some(direction)));
                let flow = Some((Context::Flow(entry), direction));
                self.out.refuse(arrival, flow, DropReason::Fault);
                self.fail_flow(bucket, place, fault, arrival.time());
            }
            None => {
                self.out.refuse(arrival, None, DropReason::Fault);
                self.out.recover(&mut self.inspector);
                let detail = Detail::Fault { cause: fault };
                self.out.events.push(report::of_packet(arrival, arrival.time(), detail));
            }
        }
        Fate::Drop
    }

    #[cold]
    pub(super) fn fail_flow(&mut self, bucket: usize, at: usize, fault: Fault, now: Time) {
        let Ok(bucket) = self.buckets.get(bucket) else { return };
        let (out, flows) = (&mut self.out, &mut bucket.flows);
        out.discard_content(&mut self.inspector, flows.entry(at), fault, now);
        // The panic may have come between a change of state and its counting.
        let half_open = &mut out.tally[Counter::FlowsHalfOpen];
        *half_open = half_open.wrapping_sub(flows.marked()).wrapping_add(flows.recount_marks());
        let (timeout, evictable) = flows.entry(at).value.lease(&out.snapshot);
        flows.reschedule(at, table::deadline(table::second(now), timeout), evictable);
    }

    /// A packet that stayed staged would be given the fate of a lane's next one.
    pub(super) fn forget_vector(&mut self) {
        let yielded = self.out.yielded.drain(..).map(|(_, arrival)| arrival);
        let left: u64 = self.staged.drain(..).chain(yielded).map(|it| it.packets()).sum();
        self.out.tally[DropReason::Fault] += left;
        self.agenda.take();
        self.lookups.clear();
        self.out.foregone = None;
    }

    /// For a panic outside any one flow's work. The packets that were in hand are gone.
    #[cold]
    pub(crate) fn fail_poll(&mut self, fault: Fault, now: Time) {
        self.forget_vector();
        self.out.recover(&mut self.inspector);
        self.out.events.push(Event::bare(now, Detail::Fault { cause: fault }));
    }
}

impl<P: Packet> Output<P> {
    fn recover(&mut self, inspector: &mut Inspector) {
        inspector.recover();
        self.tally[Counter::Faults] += 1;
        self.tally[DropReason::Fault] += fault::take_freed_packets();
    }

    /// Throws away all that has read the flow's bytes, without running any of it again, and blocks it.
    #[cold]
    pub(super) fn discard_content(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        fault: Fault,
        now: Time,
    ) {
        self.recover(inspector);
        self.report_flow(entry, now, Detail::Fault { cause: fault });
        let flow = &mut entry.value;
        (flow.inspection, flow.stage) = (FlowState::default(), Stage::Settled);
        drop((flow.take_evidence(), flow.take_proxy()));
        if !matches!(flow.treatment, Treatment::Block | Treatment::Killed) {
            self.treat(inspector, entry, Treatment::Block);
        }
    }
}
