//! From a flow's first packet to the decision on its client's hello.

use ngfwd_config::Fallback;
use ngfwd_inspect::{Inspector, Notify};
use ngfwd_protocols::opens_quic;
use ngfwd_tls::{ClientHello, Connection, Desk, Failure};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{FIN, RST};
use ngfwd_wire::{Direction, DropReason, Packet, Time, Tuple, normalise};

use crate::classifier::Question;
use crate::decryption::{Choice, Claim, Heard, Label, Look, Proxy, Relay, Role, Watch};
use crate::flow::{Flow, Treatment};
use crate::pipeline::admission::Plan;
use crate::pipeline::{Arrival, Output};
use crate::table::Entry;
use crate::{Counter, Snapshot, Undecrypted};

/// Has a new flow watched, if a rule would decrypt it.
#[inline(never)]
pub(in crate::pipeline) fn consider<P: Packet>(
    entry: &mut Entry<Flow>,
    arrival: &Arrival<P>,
    out: &Output<P>,
) {
    let (real, flow, snapshot) = (entry.real(), &mut entry.value, &*out.snapshot);
    let is_announced = flow.extras.as_ref().is_some_and(|extras| extras.is_announced);
    if real.protocol != TCP || flow.treatment == Treatment::Trust || is_announced {
        return;
    }
    let question = flow.question(&real, snapshot);
    arrival.note(|it| it.decryption = snapshot.decryption_place(&question, flow.start));
    if out.is_live() && snapshot.decrypting_rule(&question, flow.start).is_some() {
        let watch = Watch::new(arrival.wrapping.is_wrapped);
        flow.extras().proxy = Some(Proxy::new(Default::default(), Role::Watch(watch)));
    }
}

impl Plan {
    /// Whether the packet opens QUIC where a rule would have TCP instead, to decrypt it.
    #[inline(never)]
    pub(in crate::pipeline) fn shuns_quic<P: Packet>(
        &self,
        arrival: &Arrival<P>,
        snapshot: &Snapshot,
    ) -> bool {
        let is_initial = self.real.protocol == UDP && opens_quic(arrival.datagram().payload());
        let tuple = &Tuple { protocol: TCP, ..self.real };
        let question = Question { tuple, ..self.question(arrival, snapshot) };
        let rule = || snapshot.decrypting_rule(&question, arrival.time());
        is_initial && self.ruling.inspect && rule().is_some_and(|(rule, _)| rule.rejects_quic)
    }
}

impl<P: Packet> Output<P> {
    /// For a packet of a watched flow that all else has allowed. True if it goes no further.
    #[inline(never)]
    pub(in crate::pipeline) fn watch(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        arrival: &mut Arrival<P>,
        direction: Direction,
    ) -> Result<bool, DropReason> {
        // Or else a hello could ride on a SYN.
        if normalise::is_needed(&arrival.datagram()) {
            if normalise::payload(&arrival.datagram()).len() != arrival.layout.payload_len() {
                entry.value.tcp_mut().into_iter().for_each(|tcp| tcp.forget_data_on_syn(direction));
            }
            self.normalise(arrival)?;
        }
        let mut desk = self.take_desk().ok_or(DropReason::TlsRefused)?;
        let is_held = entry.value.take_proxy().map_or(Ok(false), |mut proxy| {
            let is_held = self.hold(inspector, entry, &mut proxy, (arrival, direction), &mut desk);
            entry.value.keep_proxy(proxy, &mut self.spare_extras);
            is_held
        });
        self.desk = Some(desk);
        is_held
    }

    fn hold(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        proxy: &mut Proxy,
        (arrival, direction): (&Arrival<P>, Direction),
        desk: &mut Desk,
    ) -> Result<bool, DropReason> {
        let (datagram, now) = (arrival.datagram(), arrival.clock);
        let (Role::Watch(watch), Some(header)) = (&mut proxy.role, datagram.tcp()) else {
            return Ok(false);
        };
        if header.has(RST) {
            return Ok(false);
        }
        let (payload, is_clients) = (datagram.payload(), direction == Direction::ToServer);
        let largest = self.largest_segment(entry.value.ingress, &arrival.layout.tuple);
        watch.see(direction, (&header, payload), largest, now)?;
        proxy.looks[direction.index()] = Look::of(&datagram);
        if !is_clients {
            return Ok(false);
        }
        let may_hold = watch.may_hold();
        if let Err(reason) = self.review(inspector, entry, proxy, header.has(FIN), desk, now) {
            if !may_hold {
                self.notify(arrival, Notify::Both, entry.value.splice().zip(Some(direction)));
            }
            return Err(reason);
        }
        match &mut proxy.role {
            Role::Watch(watch) => Ok(!watch.lets_through(&header, payload.len())),
            role => {
                // It has the bytes already, and not the FIN.
                let socket = role.socket(direction).filter(|_| header.has(FIN));
                socket.map(|it| it.receive(&header, payload, false, now, &mut desk.pool));
                Ok(true)
            }
        }
    }

    /// Decides on a watched flow, if it can yet. With `is_last`, its client has finished.
    pub(super) fn review(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        proxy: &mut Proxy,
        is_last: bool,
        desk: &mut Desk,
        now: Time,
    ) -> Result<(), DropReason> {
        let Role::Watch(watch) = &mut proxy.role else { return Ok(()) };
        if entry.value.treatment.is_refused() {
            return Ok(());
        }
        let (label, failure) = match self.weigh(entry, watch, is_last, desk, now) {
            Ok(relay) => {
                relay.into_iter().for_each(|it| proxy.role = Role::Relay(it));
                return Ok(());
            }
            Err(refusal) => refusal,
        };
        let settings = &self.snapshot.decryption.settings;
        let fallback = match failure {
            Failure::Limit => settings.at_limit,
            // The second is of a server with which a probe has nothing in common.
            Failure::Unsupported | Failure::Server => settings.unsupported,
            _ => Fallback::Block,
        };
        self.tally[failure] += 1;
        if fallback == Fallback::Pass {
            self.tally[Counter::TlsPassed] += 1;
            self.tell(entry, &label, Undecrypted::Passed(failure), now);
            watch.pass();
            return Ok(());
        }
        self.tell(entry, &label, Undecrypted::Refused(failure), now);
        if watch.may_hold() {
            let ways = self.ways(entry, &proxy.looks);
            watch.reset(&mut |way, it| self.send(&entry.value, &ways, way, it, &mut None, now));
        }
        *watch = Watch::new(true);
        self.treat(inspector, entry, Treatment::Block);
        Err(DropReason::TlsRefused)
    }

    /// Returns the relay that is to take the watch's place, if any.
    fn weigh(
        &mut self,
        entry: &Entry<Flow>,
        watch: &mut Watch,
        is_last: bool,
        desk: &mut Desk,
        now: Time,
    ) -> Result<Option<Box<Relay>>, (Label, Failure)> {
        let (real, flow, snapshot) = (entry.real(), &entry.value, &*self.snapshot);
        if let Some(claim) = watch.claim.as_deref()
            && let Some(result) = claim.result()
        {
            let Claim { profile, label, .. } = claim;
            result.map_err(|failure| (label.clone(), failure))?;
            snapshot.decryption.note_proof(profile, label.name.as_deref(), &real, now);
            self.tally[Counter::TlsExempt] += 1;
            watch.pass();
        }
        let heard = watch.listen(is_last, now);
        let needs_seat = heard.is_none() && watch.is_holding() && watch.seat.is_none();
        if heard.is_none() && !needs_seat {
            return Ok(None);
        }
        let rule = snapshot.decrypting_rule(&flow.question(&real, snapshot), flow.start);
        let is_selected =
            flow.treatment != Treatment::Trust && !matches!(heard, Some(Heard::Foreign));
        let Some((rule, profile)) = rule.filter(|_| is_selected) else {
            watch.pass();
            return Ok(None);
        };
        let label = |hello: Option<&ClientHello>| Label {
            rule: rule.name.clone(),
            name: hello.and_then(ClientHello::name).map(Into::into),
        };
        let hello = match heard {
            Some(Heard::Hello(hello)) => hello,
            Some(_) => return Err((label(None), Failure::Unsupported)),
            None => {
                watch.seat = snapshot.decryption.take_waiting_seat();
                return watch.seat.as_ref().map(|_| None).ok_or((label(None), Failure::Limit));
            }
        };
        let (label, profile) = (label(Some(&hello)), profile.clone());
        match snapshot.choose((rule, &profile), &hello, &real, now) {
            Choice::Exempt => {
                self.tally[Counter::TlsExempt] += 1;
                watch.pass();
            }
            Choice::Claimed => {
                watch.claim = Some(Box::new(Claim { hello, profile, label, proof: None }));
            }
            Choice::Decrypt if !profile.suits(&hello) => return Err((label, Failure::Unsupported)),
            Choice::Decrypt => {
                let seat = snapshot.decryption.take_seat().filter(|_| !desk.pool.is_strained());
                let Some(sockets) = seat.as_ref().and_then(|_| watch.sockets(now, &mut desk.pool))
                else {
                    return Err((label, Failure::Limit));
                };
                let stops = snapshot.decryption.settings.exempt_client_certificates.is_some();
                let (is_inbound, shown) = (profile.is_inbound(), watch.numbers());
                // The address that the client chose is what its certificate check will go by.
                let address = entry.near().destination();
                let connection = Connection::new(sockets, (profile, stops), hello, address, now);
                return Ok(Some(Box::new(Relay {
                    connection,
                    label,
                    is_inbound,
                    shown,
                    has_lost_an_end: false,
                    seat,
                })));
            }
        }
        Ok(None)
    }
}
