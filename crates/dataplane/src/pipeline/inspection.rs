//! Calls inspection, and turns what it finds into events.

use ngfwd_config::EventKind;
use ngfwd_inspect::{Alert, FlowState, Input, Inspector, Record, Report, Verdict};
use ngfwd_wire::fault::Fault;
use ngfwd_wire::{Direction, DropReason, Packet, Time};

use super::flows::reason_for;
use super::report::{Context, of_flow, of_packet, tunnel_of};
use super::{Arrival, Output};
use crate::flow::{Flow, Treatment};
use crate::table::Entry;
use crate::{Counter, Detail, Event};

/// An alert or record as inspection raised it. It becomes an event once the flow is no longer borrowed.
struct Finding {
    detail: Detail,
    direction: Direction,
    app_proto: Option<&'static str>,
    record: Option<Record<Vec<u8>>>,
}

#[derive(Default)]
pub(crate) struct Findings {
    list: Vec<Finding>,
    /// Buffers for records, which come back once their events have been sent.
    pub(crate) spares: Vec<Vec<u8>>,
}

impl Findings {
    fn keep(&mut self, record: Record<&[u8]>) -> Record<Vec<u8>> {
        let mut packed = self.spares.pop().unwrap_or_default();
        record.packed.clone_into(&mut packed);
        record.with(packed)
    }

    /// Takes what another has found, and leaves it as many buffers as that used.
    pub(super) fn take_from(&mut self, other: &mut Self) {
        let used = other.list.iter().filter(|finding| finding.record.is_some()).count();
        other.spares.extend(self.spares.drain(self.spares.len().saturating_sub(used)..));
        self.list.append(&mut other.list);
    }

    fn alerts(&self) -> usize {
        self.list.iter().filter(|it| matches!(it.detail, Detail::Alert { .. })).count()
    }
}

impl Report for Findings {
    fn alert(&mut self, Alert { signature, blocked, direction, app_proto, record }: Alert<'_>) {
        let detail = Detail::Alert { signature: signature.clone(), blocked };
        let record = record.map(|record| self.keep(record));
        self.list.push(Finding { detail, direction, app_proto, record });
    }

    fn record(&mut self, direction: Direction, record: Record<&[u8]>) {
        let (detail, record) = (Detail::Record(record.kind), Some(self.keep(record)));
        self.list.push(Finding { detail, direction, app_proto: None, record });
    }

    fn fault(&mut self, cause: Fault) {
        let (detail, direction) = (Detail::Fault { cause }, Direction::ToServer);
        self.list.push(Finding { detail, direction, app_proto: None, record: None });
    }
}

#[inline(always)]
pub(super) fn input<P: Packet>(
    arrival: &Arrival<P>,
    direction: Direction,
    established: bool,
) -> Input<'_> {
    let (datagram, tuple) = (arrival.datagram(), arrival.real_tuple());
    Input {
        now: arrival.time(),
        direction,
        established,
        reassembled: arrival.packets() > 1,
        source: tuple.source(),
        destination: tuple.destination(),
        ports: tuple.ports,
        protocol: tuple.protocol,
        network: datagram.network(),
        transport: datagram.transport(),
        payload: datagram.payload(),
    }
}

impl<P: Packet> Output<P> {
    #[inline]
    pub(super) fn inspect(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        arrival: &Arrival<P>,
        direction: Direction,
        payload: &[u8],
    ) -> Verdict {
        let mut input = input(arrival, direction, entry.value.is_established());
        input.payload = payload;
        let verdict = self.foregone.take().unwrap_or_else(|| {
            inspector.inspect(&mut entry.value.inspection, &input, &mut self.findings)
        });
        // Its state may only just have been made.
        if self.snapshot.is_cluster && entry.value.tcp().is_some_and(|tcp| tcp.is_partly_seen()) {
            entry.value.inspection.expect_gaps();
        }
        if !self.findings.list.is_empty() {
            let icmp = arrival.datagram().icmp().map(|icmp| [icmp.kind(), icmp.code()]);
            entry.value.alerted |= self.findings.alerts() > 0;
            self.report_findings(Some(entry), |direction, detail| Event {
                icmp,
                tunnel: tunnel_of(arrival),
                ..of_flow(entry, direction, input.now, detail)
            });
        }
        verdict
    }

    /// The same for bytes that no one packet has brought.
    pub(super) fn inspect_input(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        input: &Input<'_>,
    ) -> Verdict {
        let verdict = inspector.inspect(&mut entry.value.inspection, input, &mut self.findings);
        self.report_on(entry, input.now);
        verdict
    }

    fn report_on(&mut self, entry: &mut Entry<Flow>, time: Time) {
        entry.value.alerted |= self.findings.alerts() > 0;
        self.report_findings(Some(entry), |way, detail| of_flow(entry, way, time, detail));
    }

    /// Inspects an ICMP error by itself: it is no part of the stream of the flow that it is about.
    pub(super) fn inspect_alone(
        &mut self,
        inspector: &mut Inspector,
        about: Option<&Entry<Flow>>,
        arrival: &Arrival<P>,
        direction: Direction,
    ) -> Verdict {
        let established = about.is_some_and(|entry| entry.value.is_established());
        let (input, mut state) = (input(arrival, direction, established), FlowState::default());
        let verdict = inspector.inspect(&mut state, &input, &mut self.findings);
        inspector.end(&mut state, input.now, &mut self.findings);
        self.report_findings(about, |_, detail| of_packet(arrival, input.now, detail));
        verdict
    }

    /// Ends the inspection of a flow that ended while `arrival` was being inspected.
    #[cold]
    pub(super) fn end_orphan(
        &mut self,
        inspector: &mut Inspector,
        state: &mut FlowState,
        arrival: &Arrival<P>,
    ) {
        inspector.end(state, arrival.time(), &mut self.findings);
        self.report_findings(None, |_, detail| of_packet(arrival, arrival.time(), detail));
    }

    /// Tries the rules about IP headers on one fragment.
    pub(super) fn inspect_fragment(
        &mut self,
        inspector: &mut Inspector,
        arrival: &Arrival<P>,
    ) -> Result<(), DropReason> {
        let input = input(arrival, Direction::ToServer, false);
        let input = Input { payload: &[], reassembled: false, ..input };
        let verdict = inspector.inspect_fragment(&input, &mut self.findings);
        self.report_findings(None, |_, detail| of_packet(arrival, input.now, detail));
        match verdict {
            Verdict::Forward | Verdict::Bypass(_) => Ok(()),
            Verdict::DropPacket(cause) | Verdict::DropFlow(cause, _) => Err(reason_for(cause)),
            Verdict::RejectPacket(_) => Err(DropReason::IpsRule),
        }
    }

    /// Changes how a flow is treated, and closes its inspection if that was open.
    pub(super) fn treat(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        to: Treatment,
    ) {
        self.tally[Counter::FlowsBlocked] += u64::from(to.is_refused());
        self.has_uninspected |= matches!(to, Treatment::Bypass(_) | Treatment::Trust);
        self.end_inspection(inspector, entry);
        entry.value.treatment = to;
        if to.is_refused() {
            self.cut_proxy(entry, entry.value.last);
        }
    }

    pub(super) fn end_inspection(&mut self, inspector: &mut Inspector, entry: &mut Entry<Flow>) {
        if entry.value.treatment == Treatment::Inspect {
            let time = entry.value.last;
            let protocol = inspector.end(&mut entry.value.inspection, time, &mut self.findings);
            entry.value.protocol = protocol.or(entry.value.protocol);
            self.report_on(entry, time);
        }
    }

    /// Turns findings into events, which `start` begins for the data that matched.
    fn report_findings(
        &mut self,
        flow: Option<&Entry<Flow>>,
        start: impl Fn(Direction, Detail) -> Event,
    ) {
        self.tally[Counter::Alerts] += self.findings.alerts() as u64;
        let logged = self.snapshot.logs(EventKind::Alert);
        for finding in self.findings.list.drain(..) {
            if !logged && matches!(finding.detail, Detail::Alert { .. }) {
                self.findings.spares.extend(finding.record.map(|record| record.packed));
                continue;
            }
            self.tally[Counter::Faults] +=
                u64::from(matches!(finding.detail, Detail::Fault { .. }));
            let mut event = start(finding.direction, finding.detail);
            (event.app_proto, event.record) = (finding.app_proto, finding.record);
            if let Some(entry) = flow {
                Context::Flow(entry).describe(&mut event, finding.direction, &self.snapshot);
            }
            self.events.push(event);
        }
    }
}
