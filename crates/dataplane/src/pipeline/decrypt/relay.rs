//! The packets and the turns of flows whose ends the firewall has taken over.

use ngfwd_inspect::Inspector;
use ngfwd_tcp::State;
use ngfwd_tls::{Desk, Failure};
use ngfwd_wire::tcp::{ACK, RST, SYN};
use ngfwd_wire::{Direction, DropReason, Outline, Packet, Time};

use super::plaintext::Plaintext;
use crate::decryption::{Cause, Look, Relay, Role};
use crate::flow::Flow;
use crate::pipeline::orders::refusal_of;
use crate::pipeline::output::Dropped;
use crate::pipeline::report::Context;
use crate::pipeline::{Arrival, Fate, Lookup, Output, Pipeline, own};
use crate::table::Entry;
use crate::{Counter, Undecrypted};

const CONGESTED: u8 = 3;

impl<P: Packet> Pipeline<P> {
    /// The socket judges such a packet, in place of tracking.
    #[inline(never)]
    pub(in crate::pipeline) fn relay(
        &mut self,
        arrival: &mut Arrival<P>,
        lookup: &Lookup,
        at: usize,
        direction: Direction,
    ) -> Result<Fate, Dropped> {
        let (out, flows) = (&mut self.out, own(&mut self.buckets, lookup));
        let (entry, now) = (flows.entry(at), arrival.clock);
        let flags = arrival.datagram().tcp().map_or(0, |header| header.flags());
        let is_over = || entry.value.proxy().is_some_and(|proxy| proxy.role.is_over());
        if flags & (SYN | ACK | RST) == SYN && direction == Direction::ToServer && is_over() {
            return self.reopen(arrival, lookup, at, direction);
        }
        let was_half_open = entry.value.is_half_open();
        let outcome = match out.receive(entry, arrival, direction) {
            Ok(()) => {
                entry.value.count(direction, arrival.packets(), arrival.bytes(), arrival.time());
                entry.value.tcp_mut().into_iter().for_each(|it| it.note_relayed(direction, flags));
                out.extend_lease(flows, at, was_half_open, arrival.second());
                Ok(out.consume(arrival))
            }
            Err(reason) => {
                let is_refused = entry.value.treatment.is_refused();
                let reason = if is_refused { refusal_of(entry, &out.snapshot) } else { reason };
                Err(out.refuse(arrival, Some((Context::Flow(entry), direction)), reason))
            }
        };
        self.wake(lookup.bucket, at, Cause::Packet, [now; 2]);
        outcome
    }

    /// For an ICMP error that goes in `direction`, about a segment of the firewall's.
    #[cold]
    pub(in crate::pipeline) fn relay_error(
        &mut self,
        arrival: &Arrival<P>,
        (lookup, at): (&Lookup, usize),
        direction: Direction,
        sequence: u32,
    ) -> Result<Fate, Dropped> {
        let entry = own(&mut self.buckets, lookup).entry(at);
        let headers = Outline::bare(arrival.layout.tuple.ipv6) as u16 + 20;
        let size = arrival.datagram().icmp().and_then(|it| Some(it.mtu()?.saturating_sub(headers)));
        let socket = entry.value.proxy_mut().and_then(|proxy| proxy.role.socket(direction));
        if !socket.is_some_and(|socket| socket.narrow(sequence, size)) {
            let flow = Some((Context::Flow(entry), direction));
            return Err(self.out.refuse(arrival, flow, DropReason::IcmpUnrelated));
        }
        self.wake(lookup.bucket, at, Cause::Packet, [arrival.clock; 2]);
        Ok(self.out.consume(arrival))
    }
}

impl<P: Packet> Output<P> {
    #[inline(always)]
    fn receive(
        &mut self,
        entry: &mut Entry<Flow>,
        arrival: &mut Arrival<P>,
        direction: Direction,
    ) -> Result<(), DropReason> {
        if let Some(splice) = entry.value.splice() {
            arrival.edit_tcp(|header| splice.arrive(direction, header));
        }
        let (datagram, now) = (arrival.datagram(), arrival.clock);
        let (header, proxy) =
            datagram.tcp().zip(entry.value.proxy_mut()).ok_or(DropReason::TcpState)?;
        let Some(socket) = proxy.role.socket(direction) else {
            return match &mut proxy.role {
                Role::Probe(prober) if direction == Direction::ToClient => {
                    prober.hear(&header, now)
                }
                _ => Err(DropReason::TcpState),
            };
        };
        let mut desk = self.take_desk().ok_or(DropReason::TcpState)?;
        let is_congested = datagram.class() & CONGESTED == CONGESTED;
        let received =
            socket.receive(&header, datagram.payload(), is_congested, now, &mut desk.pool);
        let (is_urgent, look) = (socket.is_urgent(), &mut proxy.looks[direction.index()]);
        // A router may have failed over to another.
        if !arrival.is_routed && received.is_ok() && look.link[..] != *datagram.link() {
            *look = Look::of(&datagram);
        }
        if is_urgent && let Some(mut proxy) = entry.value.take_proxy() {
            let mut buffers = |_, frame: &[u8]| arrival.packet.allocate(frame);
            self.transmit(entry, &mut proxy, &mut desk, Some(&mut buffers), now);
            entry.value.keep_proxy(proxy, &mut self.spare_extras);
        }
        self.desk = Some(desk);
        received
    }

    /// Returns when it needs another turn, even if nothing arrives.
    pub(super) fn advance_relay(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        relay: &mut Relay,
        desk: &mut Desk,
        now: Time,
    ) -> Option<Time> {
        let Relay { connection, label, shown, .. } = relay;
        let name = label.name.as_deref();
        let mut reader = Plaintext { out: self, inspector, entry, shown, name, now, refusal: None };
        let turn = connection.take_turn(now, desk, &mut reader);
        if let Some(reason) = reader.refusal {
            self.tally[Counter::TlsCut] += 1;
            self.tell(entry, label, Undecrypted::Cut(reason), now);
        }
        let [client, server] = &mut connection.sockets;
        client.relay_keep_alives(server, now);
        server.relay_keep_alives(client, now);
        self.tally[Counter::TlsRepeated] += client.take_repeats() + server.take_repeats();
        turn.failure.into_iter().for_each(|failure| self.fail(entry, relay, failure, now));
        turn.again
    }

    /// Whether an end has just been given up, which the other has yet to hear.
    pub(super) fn notices_loss(
        &mut self,
        entry: &Entry<Flow>,
        relay: &mut Relay,
        now: Time,
    ) -> bool {
        let is_lost = relay.connection.sockets.iter().any(|socket| socket.state() == State::Lost);
        let is_news = is_lost && !std::mem::replace(&mut relay.has_lost_an_end, true);
        if is_news {
            self.fail(entry, relay, Failure::Timeout, now);
        }
        is_news
    }

    fn fail(&mut self, entry: &Entry<Flow>, relay: &Relay, failure: Failure, now: Time) {
        self.tally[failure] += 1;
        let (decryption, label) = (&self.snapshot.decryption, &relay.label);
        if decryption.learn_from((failure, relay.is_inbound), &entry.real(), label, now) {
            self.tell(entry, label, Undecrypted::Exempted(failure), now);
        } else if failure != Failure::ClientLeft {
            self.tell(entry, label, Undecrypted::Refused(failure), now);
        }
    }

    /// Resets the ends of a flow that is refused or ends, if the firewall has taken them over.
    #[cold]
    pub(in crate::pipeline) fn cut_proxy(&mut self, entry: &mut Entry<Flow>, now: Time) {
        if entry.value.is_relayed()
            && let Some(mut desk) = self.take_desk()
        {
            if let Some(mut proxy) = entry.value.take_proxy() {
                proxy.role.cut(&mut desk.pool);
                self.transmit(entry, &mut proxy, &mut desk, None, now);
                if let Role::Relay(relay) = &mut proxy.role {
                    relay.seat = None;
                }
                entry.value.keep_proxy(proxy, &mut self.spare_extras);
            }
            self.desk = Some(desk);
        }
    }
}
