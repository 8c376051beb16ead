//! A whole packet's way through its flow: find or open it, track it, then inspect.

use ngfwd_inspect::{Cause, Notify, Verdict};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{Direction, DropReason, Packet, icmp, normalise};

use super::output::Dropped;
use super::report::Context;
use super::tunnels::Cargo;
use super::{Arrival, Fate, Lookup, Pipeline, own};
use crate::flow::{Flow, Step, Tcp, Treatment};
use crate::table;
use crate::{Counter, FlowEnd};

impl<P: Packet> Pipeline<P> {
    #[inline(always)]
    pub(super) fn judge(&mut self, arrival: &Arrival<P>, lookup: &Lookup) -> Result<Fate, Dropped> {
        let found = self.find(arrival, lookup);
        let (out, flows) = (&mut self.out, own(&mut self.buckets, lookup));
        let Some(at) = found else {
            return match Flow::may_open(&arrival.datagram(), out.snapshot.tracking) {
                Ok(()) => self.open(arrival, lookup),
                Err(reason) => Err(out.refuse(arrival, None, reason)),
            };
        };
        let entry = flows.entry(at);
        let flow = &mut entry.value;
        let direction = flow.direction(lookup.reversed);
        // In a capture, the ends go on as if they had received what inspection drops.
        let revocable = flow.treatment == Treatment::Inspect && !out.snapshot.is_tolerant();
        let before = revocable.then_some(flow.tcp);
        let step = if enters_rightly(arrival, flow, direction) {
            flow.track(direction, &arrival.datagram(), out.snapshot.tracking)
        } else {
            Err(DropReason::WrongPort)
        };
        match step {
            Ok(Step::Stray) if flow.treatment != Treatment::Block => Ok(Fate::Forward),
            Ok(Step::Accept | Step::Stray) => self.pass(arrival, lookup, at, direction, before),
            Ok(Step::Reopen) => self.open(arrival, lookup),
            Err(reason) => Err(out.refuse(arrival, Some((Context::of(entry), direction)), reason)),
        }
    }

    /// The arrival's flow, unless that has expired, and judged by the current policy.
    #[inline(always)]
    fn find(&mut self, arrival: &Arrival<P>, lookup: &Lookup) -> Option<usize> {
        let flows = own(&mut self.buckets, lookup);
        let at = flows.find(&lookup.key)?;
        let entry = flows.entry(at);
        if entry.is_expired(arrival.second()) {
            let entry = flows.remove(at);
            self.out.end_flow(&mut self.inspector, entry, FlowEnd::Timeout, arrival.time());
            return None;
        }
        if entry.value.epoch != self.out.snapshot.epoch {
            let refusal = entry.value.judge(&entry.key, &self.out.snapshot).refusal;
            if refusal.is_some() && entry.value.treatment != Treatment::Block {
                self.out.treat(&mut self.inspector, entry, Treatment::Block);
            }
        }
        Some(at)
    }

    /// Asks policy about a new flow and, if it agrees, puts it in the place of any old one.
    /// A refused flow leaves no state behind, so refused floods cost no memory.
    #[inline(never)]
    fn open(&mut self, arrival: &Arrival<P>, lookup: &Lookup) -> Result<Fate, Dropped> {
        let (snapshot, now) = (&self.out.snapshot, arrival.time());
        let (mut flow, direction) =
            Flow::open(snapshot, &arrival.datagram(), lookup.reversed, arrival.port, now);
        let ruling = flow.judge(lookup.key.key(), snapshot);
        let refused = Some((Context::Refused(ruling.rule), direction));
        if let Some(reason) = ruling.refusal {
            if reason == DropReason::PolicyReject {
                self.out.notify(arrival, Notify::Sender);
            }
            return Err(self.out.refuse(arrival, refused, reason));
        }
        if ruling.inspect {
            flow.treatment = Treatment::Inspect;
        }
        let (timeout, evictable) = flow.lease(snapshot);

        let flows = own(&mut self.buckets, lookup);
        if let Some(old) = flows.find(&lookup.key) {
            self.out.end_flow(&mut self.inspector, flows.remove(old), FlowEnd::Reused, now);
        } else if self.out.tally[Counter::FlowsActive] >= self.max_flows {
            // Its own bucket pays first, so that a flood aimed at one bucket spares the others.
            let mut buckets = self.buckets.owned_from(lookup.bucket);
            let Some(victim) = buckets.find_map(|bucket| bucket.flows.evict()) else {
                return Err(self.out.refuse(arrival, refused, DropReason::FlowTableFull));
            };
            self.out.end_flow(&mut self.inspector, victim, FlowEnd::Evicted, now);
        }
        let deadline = table::deadline(arrival.second(), timeout);
        let flows = own(&mut self.buckets, lookup);
        let at = flows.insert(&lookup.key, flow, deadline, evictable);
        self.out.tally[Counter::FlowsOpened] += 1;
        self.out.tally[Counter::FlowsActive] += 1;
        self.pass(arrival, lookup, at, direction, None)
    }

    /// Treats a packet that tracking has accepted. If inspection drops that packet alone, the
    /// receiver never sees it, so the TCP state goes back to `before`.
    #[inline(always)]
    fn pass(
        &mut self,
        arrival: &Arrival<P>,
        lookup: &Lookup,
        at: usize,
        direction: Direction,
        before: Option<Tcp>,
    ) -> Result<Fate, Dropped> {
        let (out, inspector) = (&mut self.out, &mut self.inspector);
        let flows = own(&mut self.buckets, lookup);
        let entry = flows.entry(at);
        entry.value.count(direction, arrival.packets(), arrival.bytes(), arrival.time());
        let cargo = match entry.value.treatment {
            Treatment::Trust | Treatment::Block => Ok(Cargo::Plain),
            _ => Cargo::of(arrival, direction, &out.snapshot),
        };
        let mut payload =
            if cargo == Ok(Cargo::Packet) { &[] } else { arrival.datagram().payload() };
        let mut fate = if cargo == Ok(Cargo::Plain) { Fate::Forward } else { Fate::Open };
        let mut refusal = cargo.err();
        match entry.value.treatment {
            _ if refusal.is_some() => {}
            Treatment::Trust => out.tally[Counter::TrustedBytes] += payload.len() as u64,
            Treatment::Bypass(why) => inspector.count_skipped(why, payload.len()),
            Treatment::Block => refusal = Some(DropReason::FlowBlocked),
            Treatment::Inspect => {
                let ambiguous =
                    normalise::is_needed(&arrival.datagram()) && out.snapshot.normalises();
                if ambiguous {
                    payload = normalise::payload(&arrival.datagram());
                    if payload.len() != arrival.datagram().payload().len() {
                        entry.value.tcp.forget_data_on_syn(direction);
                    }
                }
                match out.inspect(inspector, entry, arrival, direction, payload) {
                    Verdict::Forward => {}
                    Verdict::Bypass(why) => out.treat(inspector, entry, Treatment::Bypass(why)),
                    Verdict::DropPacket(cause) => {
                        entry.value.tcp = before.unwrap_or(entry.value.tcp);
                        refusal = Some(reason_for(cause));
                    }
                    Verdict::RejectPacket(whom) => {
                        entry.value.tcp = before.unwrap_or(entry.value.tcp);
                        out.notify(arrival, whom);
                        refusal = Some(DropReason::IpsRule);
                    }
                    Verdict::DropFlow(cause, whom) => {
                        out.treat(inspector, entry, Treatment::Block);
                        out.notify(arrival, whom);
                        refusal = Some(reason_for(cause));
                    }
                }
                if ambiguous && refusal.is_none() {
                    match out.normalise(arrival) {
                        Ok(replace) => fate = replace,
                        Err(reason) => refusal = Some(reason),
                    }
                }
            }
        }
        let dropped =
            refusal.map(|it| out.refuse(arrival, Some((Context::of(entry), direction)), it));
        let (timeout, evictable) = entry.value.lease(&out.snapshot);
        flows.reschedule(at, table::deadline(arrival.second(), timeout), evictable);
        dropped.map_or(Ok(fate), Err)
    }

    #[inline(never)]
    pub(super) fn judge_icmp(
        &mut self,
        arrival: &Arrival<P>,
        lookup: &Lookup,
    ) -> Result<Fate, Dropped> {
        let datagram = arrival.datagram();
        // Neighbour discovery is never fragmented (RFC 6980).
        let is_link_control = datagram.is_neighbour_discovery() && arrival.packets() == 1;
        if datagram.icmp().is_some_and(|icmp| icmp.role() == icmp::Role::Error) {
            self.judge_error(arrival, lookup)
        } else if is_link_control && !self.out.snapshot.is_tolerant() {
            self.inspect_alone(arrival, None, Direction::ToServer)
        } else {
            self.judge(arrival, lookup)
        }
    }

    /// An ICMP error passes on the strength of the flow that it quotes, and does not prolong it.
    fn judge_error(&mut self, arrival: &Arrival<P>, lookup: &Lookup) -> Result<Fate, Dropped> {
        let tolerant = self.out.snapshot.is_tolerant();
        let quoted = arrival.datagram().quoted();
        let quoted =
            quoted.filter(|(tuple, _)| tuple.source() == arrival.layout.tuple.destination());
        let Some(((tuple, start), at)) = quoted.zip(self.find(arrival, lookup)) else {
            if tolerant {
                return self.inspect_alone(arrival, None, Direction::ToServer);
            }
            return Err(self.out.refuse(arrival, None, DropReason::IcmpUnrelated));
        };
        let entry = own(&mut self.buckets, lookup).entry(at);
        let flow = &entry.value;
        let direction = flow.direction(lookup.reversed).reverse();
        let sequence = u32::from_be_bytes([start[4], start[5], start[6], start[7]]);
        let plausible =
            tuple.protocol != TCP || flow.tcp.is_in_flight(direction.reverse(), sequence);
        let reason = match flow.treatment {
            _ if !enters_rightly(arrival, flow, direction) => DropReason::WrongPort,
            Treatment::Block => DropReason::FlowBlocked,
            _ if !plausible && !tolerant => DropReason::IcmpUnrelated,
            Treatment::Trust => {
                self.out.tally[Counter::TrustedBytes] += arrival.datagram().payload().len() as u64;
                return Ok(Fate::Forward);
            }
            Treatment::Inspect | Treatment::Bypass(_) => {
                return self.inspect_alone(arrival, Some((lookup, at)), direction);
            }
        };
        Err(self.out.refuse(arrival, Some((Context::of(entry), direction)), reason))
    }

    /// For a packet without a flow of its own. No verdict on it affects the flow it is `about`.
    fn inspect_alone(
        &mut self,
        arrival: &Arrival<P>,
        about: Option<(&Lookup, usize)>,
        direction: Direction,
    ) -> Result<Fate, Dropped> {
        let about = about.map(|(lookup, at)| &*own(&mut self.buckets, lookup).entry(at));
        let verdict = self.out.inspect_alone(&mut self.inspector, about, arrival, direction);
        let flow = about.map(|entry| (Context::of(entry), direction));
        verdict.cause().map_or(Ok(Fate::Forward), |cause| {
            Err(self.out.refuse(arrival, flow, reason_for(cause)))
        })
    }
}

/// A spoofed packet must not ride on a flow that comes in by another port.
#[inline]
fn enters_rightly<P>(arrival: &Arrival<P>, flow: &Flow, direction: Direction) -> bool {
    flow.ingress[direction.index()] == arrival.port || arrival.port_is_guess
}

pub(super) fn reason_for(cause: Cause) -> DropReason {
    match cause {
        Cause::Rule => DropReason::IpsRule,
        Cause::StreamConflict => DropReason::StreamConflict,
        Cause::StreamBufferFull => DropReason::StreamBufferFull,
        Cause::Limit => DropReason::InspectionLimit,
    }
}
