//! Finds out which application a flow is, and has policy judge it again by that.

use ngfwd_apps::{Finding, How, Progress, Sample, Visit, Witness};
use ngfwd_inspect::{Inspector, Notify, Protocol};
use ngfwd_protocols::Lookup;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{RST, SYN};
use ngfwd_wire::{Direction, DropReason, Packet, Tuple};

use super::admission::Plan;
use super::{Arrival, Output};
use crate::flow::{Flow, Stage, Treatment};
use crate::policy::Ruling;
use crate::table::Entry;
use crate::{Counter, Snapshot, reject};

const DNS_PORT: u16 = 53;

/// Sets a new flow's stage. One that policy trusts, whatever it is, costs nothing.
#[inline(always)]
pub(super) fn begin(
    flow: &mut Flow,
    Plan { real, ruling, announced, .. }: &Plan,
    snapshot: &Snapshot,
) {
    flow.is_provisional = ruling.awaits_content;
    flow.stage = if announced.is_some() {
        flow.finding = announced_finding(snapshot);
        Stage::Settled
    } else if !matches!(real.protocol, TCP | UDP) {
        flow.finding = snapshot.finding_without_payload(real);
        Stage::Settled
    } else if ruling.inspect
        || real.ports[1] == DNS_PORT && snapshot.learns_from(real.destination())
    {
        Stage::Pending
    } else {
        Stage::Unexamined
    };
}

fn announced_finding(snapshot: &Snapshot) -> Finding {
    let app = snapshot.identify.catalog.of_protocol(Protocol::FtpData);
    Finding { app, how: Some(How::Announced), is_proven: true }
}

impl<P: Packet> Output<P> {
    /// For a packet with payload, of a flow whose stage [is attentive](Stage::is_attentive). An error
    /// drops this packet alone; a refusal of the flow shows in its treatment.
    #[inline(never)]
    pub(super) fn identify(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        arrival: &Arrival<P>,
        direction: Direction,
    ) -> Result<(), DropReason> {
        let (real, datagram, flow) = (entry.real(), arrival.datagram(), &mut entry.value);
        let tcp = flow.tcp().zip(datagram.tcp());
        let offset = tcp.map_or(0, |(tcp, header)| tcp.offset_of(direction, &header));
        let sample = Sample {
            flow: &real,
            direction,
            payload: datagram.payload(),
            offset,
            now: arrival.time(),
        };
        if flow.stage == Stage::Resolving {
            self.overhear(&sample);
            return Ok(());
        }
        // What policy goes by must be what the receiver will read, and in that order.
        let is_strict = flow.is_provisional
            || flow.stage == Stage::Browsing && direction == Direction::ToServer;
        if datagram.tcp().is_some_and(|header| header.has(RST) || header.has(SYN) && is_strict) {
            return if is_strict && !datagram.tcp().is_some_and(|it| it.has(RST)) {
                Err(DropReason::AppUndecided)
            } else {
                Ok(())
            };
        }
        let is_whole = flow.tcp().is_none_or(|tcp| !tcp.is_picked_up()) || flow.splice().is_some();
        let mut evidence =
            flow.take_evidence().unwrap_or_else(|| self.identifier.begin(&real, is_whole));
        if is_strict && evidence.skips(&sample) {
            self.keep_evidence(flow, evidence);
            return Err(DropReason::AppUndecided);
        }
        let wants_paths = self.snapshot.policy.reads_urls;
        let progress = match flow.stage {
            Stage::Browsing => {
                self.identifier.follow(&mut evidence, &sample, wants_paths);
                Progress::Ready
            }
            _ => self.identifier.observe(&mut evidence, &sample, wants_paths),
        };
        if progress == Progress::Pending {
            self.keep_evidence(flow, evidence);
            return Ok(());
        }

        let was_provisional = flow.is_provisional;
        if flow.stage == Stage::Pending {
            flow.finding = self.identifier.conclude(
                Some(&evidence),
                &real,
                &self.snapshot.witness,
                sample.now,
            );
            flow.protocol = flow.protocol.or(evidence.protocol());
            self.tally[Counter::FlowsIdentified] += u64::from(flow.finding.how.is_some());
        }
        let was_browsing = std::mem::replace(&mut flow.stage, Stage::Settled) == Stage::Browsing;
        if progress == Progress::Evasive || was_browsing && evidence.is_garbled() {
            (flow.stage, flow.is_provisional) = (Stage::Evasive, true);
        } else if evidence.protocol() == Some(Protocol::Dns) && real.ports[1] == DNS_PORT {
            flow.stage = Stage::Resolving;
            self.overhear(&sample);
        }
        let has_asked = !self.identifier.visits().is_empty();
        let ruling = (was_provisional
            || was_browsing && (has_asked || flow.stage == Stage::Evasive))
            .then(|| self.judge_visits(flow, &real, evidence.visit()));
        flow.is_provisional = false;
        if ruling.map_or(was_browsing, |it| it.reads_urls && it.refusal.is_none()) {
            if evidence.may_ask_again() && flow.stage == Stage::Settled {
                flow.stage = Stage::Browsing;
            } else {
                self.identifier.stop(&mut evidence);
            }
            // A list may yet gain its name.
            self.keep_evidence(flow, evidence);
        } else if ruling.is_some_and(|it| it.reads_urls) {
            self.identifier.stop(&mut evidence);
            self.keep_evidence(flow, evidence);
        } else {
            self.identifier.end(evidence);
            flow.shed_extras(&mut self.spare_extras);
        }
        if let Some(ruling) = ruling {
            if was_provisional {
                self.snapshot.policy.count_hit(self.worker, &ruling);
            }
            self.obey(inspector, entry, Some(ruling));
            self.foregone.take_if(|_| entry.value.treatment != Treatment::Inspect);
            if ruling.refusal == Some(DropReason::PolicyReject) {
                self.turn_away(arrival, &entry.value, direction);
            }
        }
        Ok(())
    }

    fn keep_evidence(&mut self, flow: &mut Flow, evidence: Box<ngfwd_apps::Evidence>) {
        flow.extras.get_or_insert_with(|| self.spare_extras.take().unwrap_or_default()).evidence =
            Some(evidence);
    }

    /// By the first request in the packet that is refused, or else by the latest.
    fn judge_visits(&self, flow: &Flow, real: &Tuple, latest: &Visit) -> Ruling {
        let judge = |visit| flow.ruling(real, Some(visit), &self.snapshot);
        let visits = self.identifier.visits();
        visits
            .iter()
            .map(judge)
            .find(|it| it.refusal.is_some())
            .unwrap_or_else(|| judge(visits.last().unwrap_or(latest)))
    }

    /// A browser is shown why, and anything else is reset.
    #[cold]
    fn turn_away(&mut self, arrival: &Arrival<P>, flow: &Flow, direction: Direction) {
        let spliced = flow.splice().zip(Some(direction));
        let known =
            |number| spliced.map_or(number, |(splice, way)| splice.outward(way.reverse(), number));
        let rule = self.snapshot.policy.name(flow.rule).unwrap_or_default();
        let is_browser = flow.protocol == Some(Protocol::Http) && direction == Direction::ToServer;
        let is_shown = is_browser
            && reject::write_page(&mut self.scratch, &arrival.datagram(), &rule, known)
            && self.may_reject(arrival, false);
        if is_shown {
            self.answer(arrival);
        }
        self.notify(arrival, if is_shown { Notify::Receiver } else { Notify::Both }, spliced);
    }

    /// Learns from a DNS message. Over TCP it must begin its segment.
    fn overhear(&mut self, &Sample { flow, direction, payload, now, .. }: &Sample<'_>) {
        let message =
            if flow.protocol == TCP { payload.get(2..).unwrap_or_default() } else { payload };
        let Some(lookup) = Lookup::read(message) else { return };
        let Snapshot { identify, witness, objects, .. } = &*self.snapshot;
        let is_trusted = identify.resolvers.contains(&flow.destination());
        let is_wanted = Witness::cares_for(&identify.catalog, lookup.name())
            || is_trusted && objects.domains.cares_for(lookup.name());
        match (direction, lookup.is_response) {
            (Direction::ToServer, false) if is_wanted => witness.note_query(flow, &lookup, now),
            (Direction::ToClient, true) if is_wanted && witness.was_asked(flow, &lookup, now) => {
                witness.note_answer(
                    &identify.catalog,
                    &lookup,
                    (!is_trusted).then(|| flow.source()),
                    now,
                );
                for (address, seconds) in Witness::addresses(&lookup).filter(|_| is_trusted) {
                    objects.domains.learn(lookup.name(), address, seconds, now);
                }
            }
            _ => {}
        }
    }

    /// For a flow that policy has only now come to ask about.
    pub(super) fn identify_late(&mut self, flow: &mut Flow, real: &Tuple) {
        let has_sent = flow.tcp().is_none_or(|tcp| tcp.has_carried_data());
        let evidence = self.identifier.begin(real, !has_sent);
        self.keep_evidence(flow, evidence);
        flow.stage = Stage::Pending;
    }

    /// Makes the best of what a flow that is ending has shown.
    #[inline]
    pub(super) fn stop_identifying(&mut self, entry: &mut Entry<Flow>) {
        if entry.value.stage == Stage::Unexamined {
            return;
        }
        let (real, flow) = (entry.real(), &mut entry.value);
        let evidence = flow.take_evidence();
        if flow.stage == Stage::Pending {
            flow.finding = self.identifier.conclude(
                evidence.as_deref(),
                &real,
                &self.snapshot.witness,
                flow.start,
            );
            flow.protocol = flow.protocol.or(evidence.as_ref().and_then(|it| it.protocol()));
        }
        // Inspection follows announcements that open no pinhole.
        if flow.protocol == Some(Protocol::FtpData) {
            flow.finding = announced_finding(&self.snapshot);
        }
        flow.stage = Stage::Settled;
        evidence.into_iter().for_each(|it| self.identifier.end(it));
        flow.shed_extras(&mut self.spare_extras);
    }
}
