//! Pings by way of a gateway, and judges its health by the answers.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use ngfwd_config::{Gateway, Probe};
use ngfwd_wire::{Datagram, Time};

use super::station::{Icmp, Station};
use super::{Hop, Outlet};
use crate::routing::Health;

/// An echo's identifier, its sequence number and its data.
type Token = [u8; 12];

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Nothing is owed.
    Settled,
    /// The gateway is not resolved, or there is no link.
    Unsent,
    Sent(Token),
}

pub(super) struct Prober {
    /// Its index in [`Health`].
    gateway: usize,
    pub(super) hop: Hop,
    probe: Probe,
    state: State,
    next: Time,
    /// Results in a row that contradict the gateway's present health.
    streak: u8,
    secret: RandomState,
}

pub(super) fn is_echo_reply(datagram: Datagram) -> bool {
    let reply = if datagram.layout.tuple.ipv6 { 129 } else { 0 };
    datagram.icmp().is_some_and(|icmp| icmp.kind() == reply)
}

impl Prober {
    /// `None` if the gateway is not probed.
    pub(super) fn new(index: usize, gateway: &Gateway) -> Option<Self> {
        Some(Self {
            gateway: index,
            hop: Hop { port: gateway.port as u16, address: gateway.address },
            probe: gateway.probe?,
            state: State::Settled,
            next: Time::default(),
            streak: 0,
            secret: RandomState::new(),
        })
    }

    pub(super) fn tick<T>(
        &mut self,
        station: Station,
        health: &Health,
        now: Time,
        out: &mut impl Outlet<T>,
    ) {
        if now >= self.next {
            if self.state != State::Settled {
                self.record(false, health);
            }
            (self.state, self.next) = (State::Unsent, now + self.probe.interval);
        }
        // Tried all through the interval, so that resolving the gateway costs no miss.
        if self.state == State::Unsent
            && health.has_link(station.interface.device.into())
            && let Some((_, mac)) = station.table.peek(self.hop)
            && let Some(source) = self.source(station)
        {
            let [header, data] = [0, 1].map(|part| self.secret.hash_one((now, part)));
            let [_, _, _, _, token @ ..] =
                (u128::from(header) << 64 | u128::from(data)).to_be_bytes();
            let [a, b, c, d, ref body @ ..] = token;
            let kind = if source.is_ipv6() { 128 } else { 8 };
            let echo =
                Icmp { source, destination: self.probe.target, kind, rest: [a, b, c, d], body };
            station.send(station.icmp_frame(mac, &echo).0, out);
            self.state = State::Sent(token);
        }
    }

    /// An address on the gateway's network, which it is sure to route back, if that reaches far
    /// enough.
    fn source(&self, station: Station) -> Option<IpAddr> {
        let link_local = matches!(self.hop.address, IpAddr::V6(it) if it.is_unicast_link_local());
        let by_target = link_local || station.is_on_link(self.probe.target);
        station.interface.address_for(if by_target { self.probe.target } else { self.hop.address })
    }

    /// Returns whether an echo reply that came in on `port` answers the latest probe.
    pub(super) fn receive(&mut self, port: u16, reply: Datagram, health: &Health) -> bool {
        let State::Sent(token) = self.state else { return false };
        let answers = port == self.hop.port
            && reply.layout.tuple.source() == self.probe.target
            && reply.ip_packet().get(reply.network().len() + 4..) == Some(&token);
        if answers {
            self.state = State::Settled;
            self.record(true, health);
        }
        answers
    }

    fn record(&mut self, answered: bool, health: &Health) {
        let contradicts = answered != health.gateway_answers(self.gateway);
        self.streak = if contradicts { self.streak + 1 } else { 0 };
        if self.streak >= self.probe.count {
            health.set_gateway(self.gateway, answered);
            self.streak = 0;
        }
    }
}
