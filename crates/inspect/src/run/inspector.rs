use std::cell::RefCell;
use std::mem::swap;
use std::sync::Arc;

use ngfwd_protocols::{BufferPool, Phase, Pools, Protocol, Spares};
use ngfwd_wire::tcp::FIN;
use ngfwd_wire::{Direction, Pressure, Time, fault};

use super::core::{Core, Event, Moment};
use super::flow::{Flow, FlowState};
use super::journal::Journal;
use super::judge::Payload;
use super::reader::Reader;
use super::workspace::Workspace;
use super::{tcp, verdict};
use crate::counters::Counter;
use crate::engine::{Engine, Succession};
use crate::pause::Pause;
use crate::profile::Stage;
use crate::rule::Carrier;
use crate::shared::Shared;
use crate::stream::Storage;
use crate::{Cause, Error, Input, Lists, Notify, RecordKind, Report, Skip, Verdict};

/// One worker's scratch space, buffer pools and counters.
pub struct Inspector {
    pub(super) core: Core,
    spare_flows: Spares<Flow>,
    has_flows: bool,
}

impl std::fmt::Debug for Inspector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.counters()).finish()
    }
}

impl Inspector {
    pub fn new(engine: Arc<Engine>) -> Result<Self, Error> {
        let work = Workspace::new(&engine)?;
        let core = Core {
            engine,
            succession: None,
            work,
            storage: Storage::default(),
            pools: Pools::default(),
            spare_kits: Spares::default(),
            spare_loans: Spares::default(),
        };
        Ok(Self { core, spare_flows: Spares::default(), has_flows: false })
    }

    /// Also reports these kinds of record, whether or not there are rules.
    pub fn logging(mut self, kinds: &[RecordKind]) -> Self {
        self.core.work.journal = Journal::new(kinds);
        self
    }

    /// For traffic that is not real. Its thresholds, host bits and learned values start empty, and
    /// no other inspector sees them. A rule that drops is reported even where it would be silent.
    pub fn tracing(mut self) -> Self {
        (self.core.work.shared, self.core.work.is_tracing) = (Arc::new(Shared::new()), true);
        self
    }

    /// Says how to carry over the flows of an earlier engine. A succession that leads to
    /// another engine than this inspector's is of no use, and is ignored.
    pub fn succeeding(mut self, succession: Arc<Succession>) -> Self {
        self.core.succession = Some(succession);
        self
    }

    /// Until it is given these, every list is empty.
    pub fn consult(&mut self, lists: Arc<dyn Lists>) {
        self.core.work.lists = Some(lists);
    }

    /// Takes the counters and pools of the inspector that this one replaces.
    pub fn inherit(&mut self, old: &mut Inspector) {
        self.has_flows |= old.has_flows;
        swap(&mut self.spare_flows, &mut old.spare_flows);
        let (new, old) = (&mut self.core, &mut old.core);
        swap(&mut new.storage, &mut old.storage);
        swap(&mut new.pools, &mut old.pools);
        swap(&mut new.spare_kits, &mut old.spare_kits);
        swap(&mut new.spare_loans, &mut old.spare_loans);
        swap(&mut new.work.buffers, &mut old.work.buffers);
        swap(&mut new.work.transactions, &mut old.work.transactions);
        swap(&mut new.work.counters, &mut old.work.counters);
    }

    /// [`Settings::memory`](crate::Settings::memory).
    pub fn memory_cap(&self) -> usize {
        self.core.engine.settings.memory
    }

    /// On that memory, which every parser of the process draws on.
    pub fn pressure(&self) -> Pressure {
        self.core.pressure()
    }

    /// Has each of its three pools keep no more than `room` bytes of spare buffers.
    pub fn limit_spares(&mut self, room: usize) {
        let Core { storage, pools, work, .. } = &mut self.core;
        for pool in [&mut storage.buffers, &mut pools.buffers, &mut work.buffers] {
            pool.limit_spares(room);
        }
    }

    /// Has a flow let go of any other engine and take up this one's rules. It raises no alert.
    pub fn migrate(&mut self, state: &mut FlowState) {
        if let Some(flow) = &mut state.flow {
            self.core.migrate(flow);
        }
    }

    pub fn inspect(
        &mut self,
        state: &mut FlowState,
        packet: &Input<'_>,
        report: &mut dyn Report,
    ) -> Verdict {
        self.inspect_at(state, packet, report, Moment::unbroken(packet.now))
    }

    /// As [`inspect`](Self::inspect), but calls `pause` every few microseconds of a costly
    /// packet's work. The time spent there is charged to neither the flow nor a rule.
    pub fn inspect_pausing(
        &mut self,
        state: &mut FlowState,
        packet: &Input<'_>,
        report: &mut dyn Report,
        pause: &mut dyn FnMut(),
    ) -> Verdict {
        let (pause, absence) = (RefCell::new(pause), self.core.work.profiler.absence());
        let pause = || match &absence {
            None => pause.borrow_mut()(),
            Some(absence) => absence.during(&mut **pause.borrow_mut()),
        };
        self.inspect_at(
            state,
            packet,
            report,
            Moment { now: packet.now, pause: Pause::new(&pause) },
        )
    }

    fn inspect_at(
        &mut self,
        state: &mut FlowState,
        packet: &Input<'_>,
        report: &mut dyn Report,
        moment: Moment<'_>,
    ) -> Verdict {
        self.contain(state, report, |own, state, report| own.judge(state, packet, report, moment))
            .unwrap_or_else(|| self.verdict_after_fault(packet))
    }

    #[inline(always)]
    fn judge(
        &mut self,
        state: &mut FlowState,
        packet: &Input<'_>,
        report: &mut dyn Report,
        moment: Moment<'_>,
    ) -> Verdict {
        let core = &mut self.core;
        if let Some(Flow { reader: Reader::Lent(loan), facts, .. }) = state.flow.as_deref_mut() {
            if !loan.turn_to(packet) {
                if let Some(fault) = loan.fault.take() {
                    fault::resume(fault);
                }
                facts.is_decided = true;
                return Verdict::DropFlow(Cause::Limit, Notify::Nobody);
            }
        } else if let Some(verdict) = core.refuse(state.flow.as_deref_mut(), packet) {
            return verdict;
        }
        let flow = state.flow.get_or_insert_with(|| new_flow(&mut self.spare_flows, core, packet));
        self.has_flows = true;
        flow.facts.is_admitted |= !packet.payload.is_empty();
        if flow.facts.generation != core.engine.generation {
            core.catch_up(flow, moment);
        }
        let carrier = flow.facts.carrier;
        let direction = flow.orient(packet);
        // The caller has only just written it, and a copy would stall until that is done.
        let packet =
            if direction == packet.direction { packet } else { &Input { direction, ..*packet } };
        core.work.counters.add(Counter::PayloadBytes, packet.payload.len());
        core.work.profiler.enter(Stage::Reassemble);
        let is_fin = carrier == Carrier::Tcp && tcp::header(packet).2 & FIN != 0;
        let before_fin = is_fin.then(BufferPool::allocated);
        let finished = if carrier == Carrier::Tcp {
            core.segment(flow, packet, moment)
        } else {
            let event = if carrier == Carrier::Udp && !packet.payload.is_empty() {
                Event::Datagram
            } else {
                Event::Packet
            };
            let payload = Payload { packet: packet.payload, alone: true, stream: None };
            core.visit(flow, packet.direction, moment, Some(packet), payload, event);
            Ok((flow.reader.phase() == Phase::Encrypted).then_some(Skip::Encrypted))
        };
        flow.facts.has_sent[packet.direction.index()] = true;
        core.work.profiler.enter(Stage::Outside);
        let otherwise = match finished {
            Ok(finished) => finished.map_or(Verdict::Forward, Verdict::Bypass),
            Err(refusal) => core.refused(refusal),
        };
        let verdict = verdict::decide(
            &core.engine,
            &mut core.work,
            &mut flow.facts,
            true,
            packet.now,
            report,
        );
        core.work.journal.deliver(flow.facts.swapped, report);
        verdict.or_else(|| core.outgrown_since(before_fin?)).unwrap_or(otherwise)
    }

    /// Starts on the plaintext of a connection that `syn` would have opened, though no rule is tried
    /// on that. The first byte of each direction has the number 0.
    pub fn begin_inside(&mut self, state: &mut FlowState, syn: &Input<'_>) {
        let flow = state.flow.insert(new_flow(&mut self.spare_flows, &self.core, syn));
        flow.sides.iter_mut().for_each(|side| _ = side.stream.synchronise(0));
        (flow.facts.has_sent, flow.facts.is_admitted) = ([true; 2], true);
    }

    /// The bytes before the number `end` cannot be sent again, and need not be kept for that.
    pub fn deliver(&mut self, state: &mut FlowState, direction: Direction, end: u32) {
        if let Some(flow) = &mut state.flow {
            let direction = if flow.facts.swapped { direction.reverse() } else { direction };
            flow.sides[direction.index()].acknowledge(end, &mut self.core.storage);
        }
    }

    /// Tries the rules that need no more than an IP header on one fragment, which is given
    /// without transport header or payload. It has no flow, so nothing is remembered.
    pub fn inspect_fragment(&mut self, packet: &Input<'_>, report: &mut dyn Report) -> Verdict {
        let core = &mut self.core;
        let (mut flow, now) = (Flow::new(&core.engine, packet), packet.now);
        core.visit(
            &mut flow,
            packet.direction,
            Moment::unbroken(now),
            Some(packet),
            Payload::default(),
            Event::Packet,
        );
        let verdict =
            verdict::decide(&core.engine, &mut core.work, &mut flow.facts, true, now, report);
        core.release(&mut flow);
        verdict.unwrap_or(Verdict::Forward)
    }

    /// Ends a flow's inspection, which can still raise alerts, and takes back its buffers.
    /// Call it after `Bypass` and `DropFlow` too; it returns the flow's application protocol.
    /// While a scout is out, the parser cannot say what it held of an unfinished message.
    pub fn end(
        &mut self,
        state: &mut FlowState,
        now: Time,
        report: &mut dyn Report,
    ) -> Option<Protocol> {
        self.contain(state, report, |own, state, report| own.close(state, now, report)).flatten()
    }

    #[inline(always)]
    fn close(
        &mut self,
        state: &mut FlowState,
        now: Time,
        report: &mut dyn Report,
    ) -> Option<Protocol> {
        let mut flow = state.flow.take()?;
        let core = &mut self.core;
        core.migrate(&mut flow);
        core.work.profiler.enter(Stage::Reassemble);
        if !flow.facts.is_decided {
            core.catch_up(&mut flow, Moment::unbroken(now));
            for direction in Direction::BOTH {
                core.skip_gaps(&mut flow, direction, true, Moment::unbroken(now));
                core.close(&mut flow, direction, false, Moment::unbroken(now));
            }
            verdict::decide(&core.engine, &mut core.work, &mut flow.facts, false, now, report);
        }
        core.release(&mut flow);
        core.work.journal.deliver(flow.facts.swapped, report);
        core.work.profiler.enter(Stage::Outside);
        let app = flow.facts.app;
        self.spare_flows.give(flow);
        app
    }

    /// False until a flow has been inspected, so that a plain firewall spends nothing on it.
    pub fn has_flows(&self) -> bool {
        self.has_flows
    }

    pub fn count_skipped(&mut self, why: Skip, bytes: usize) {
        self.core.work.counters.add(Counter::PayloadBytes, bytes);
        self.core.work.counters.add(why, bytes);
    }

    /// Every counter by name, in a fixed order.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        self.core.work.counters.iter()
    }
}

#[inline(always)]
fn new_flow(spares: &mut Spares<Flow>, core: &Core, first: &Input<'_>) -> Box<Flow> {
    match spares.take() {
        Some(mut spare) => {
            spare.renew(&core.engine, first);
            spare
        }
        None => Box::new(Flow::new(&core.engine, first)),
    }
}
