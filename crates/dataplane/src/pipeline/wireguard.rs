//! Joins a worker's share of WireGuard to its queues and counters.

use std::mem::take;
use std::net::SocketAddr;

use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{DropReason, Layout, Packet, Time, ether_type};

use super::egress::relink;
use super::{Addressee, Arrival, Origin, Output, Pipeline, push};
use crate::vpn::LINK;
use crate::wireguard::{Desk, Inward, Leg, Outward};
use crate::{Counter, Outcome};

impl<P: Packet> Pipeline<P> {
    /// Takes the packets for WireGuard out of those that have been routed to tunnels.
    #[inline(never)]
    pub(super) fn seal_wireguard(&mut self, clock: Time) {
        let Self { vpn: Some(vpn), out, .. } = self else { return };
        let (mut all, mut rest) = (take(&mut out.for_tunnels), take(&mut vpn.wireguard.passed));
        for (port, packet) in all.drain(..) {
            if out.snapshot.wireguard.has_port(port) {
                out.send_to_peer(
                    &mut vpn.wireguard,
                    packet,
                    Origin { port, is_guess: false, clock },
                );
            } else {
                rest.push((port, packet));
            }
        }
        (out.for_tunnels, vpn.wireguard.passed) = (rest, all);
    }

    /// For a packet that another worker has handed to its peer's.
    #[inline(never)]
    pub(super) fn accept_for_peer(&mut self, arrival: Arrival<P>) {
        match (&mut self.vpn, arrival.leg) {
            (Some(vpn), Some(Leg::Outward)) => {
                let origin = arrival.origin();
                self.out.send_to_peer(&mut vpn.wireguard, arrival.packet, origin);
            }
            _ => self.open_wireguard(arrival),
        }
        self.follow_up();
    }

    pub(super) fn is_wireguard(&self, arrival: &Arrival<P>) -> bool {
        let tuple = &arrival.layout.tuple;
        let socket = SocketAddr::new(tuple.destination(), tuple.ports[1]);
        tuple.protocol == UDP
            && self.vpn.is_some()
            && self.out.snapshot.wireguard.listens_at(socket)
    }

    pub(super) fn open_wireguard(&mut self, mut arrival: Arrival<P>) {
        let Self { vpn: Some(vpn), out, .. } = self else { return };
        let (desk, clock) = (&mut vpn.wireguard, arrival.clock);
        let opened = desk.open(&arrival.datagram(), arrival.leg, &out.snapshot.wireguard, clock);
        let (cargo, has_come_up) = match opened {
            Ok(Inward::Taken { cargo, has_come_up }) => (cargo, has_come_up),
            Ok(Inward::Elsewhere(worker, leg)) => return out.hand_to_peer(worker, leg, arrival),
            Err(reason) => {
                out.refuse(&arrival, None, reason);
                return;
            }
        };
        out.show(&arrival, Outcome::Consumed);
        out.tally[Counter::Consumed] += arrival.packets() - u64::from(cargo.is_some());
        let unwrapped = cargo.map(|it| (it.port, desk.unwrap(&it, &mut arrival.packet)));
        while let Some(waiting) = has_come_up.and_then(|peer| desk.release(peer)) {
            let origin = Origin { port: waiting.port, is_guess: false, clock };
            out.send_to_peer(desk, waiting.packet, origin);
        }
        let Some((port, verdict)) = unwrapped else { return };
        let origin = Origin { port, is_guess: false, clock };
        match verdict {
            Ok(()) => {
                out.tally[Counter::Decrypted] += 1;
                self.admit(arrival.packet, origin);
            }
            Err(reason) => out.refuse_frame(arrival.packet, origin, reason),
        }
    }

    /// Runs some timers, and sends the messages that have no buffer yet in those that `allocate`
    /// finds. False if there was nothing to do.
    #[inline(never)]
    pub(crate) fn tend_wireguard(
        &mut self,
        mut allocate: impl FnMut(&[u8]) -> Option<P>,
        clock: Time,
    ) -> bool {
        let Self { vpn: Some(vpn), out, .. } = self else { return false };
        let desk = &mut vpn.wireguard;
        while let Some(waiting) = desk.expire(clock) {
            let origin = Origin { port: waiting.port, is_guess: false, clock };
            out.refuse_frame(waiting.packet, origin, DropReason::TunnelDown);
        }
        if desk.is_due(clock) {
            desk.tick(&out.snapshot, clock);
        }
        let (letters, has_more) = (take(&mut desk.letters.0), desk.is_due(clock));
        for (message, class) in &letters {
            self.send_message(message, *class, &mut allocate, clock);
        }
        has_more || !letters.is_empty()
    }
}

impl<P: Packet> Output<P> {
    fn send_to_peer(&mut self, desk: &mut Desk<P>, mut packet: P, origin: Origin) {
        match desk.seal(&mut packet, origin.port, &self.snapshot, origin.clock) {
            Ok(Outward::Sealed { port, next: Some(next), ipv6 }) => {
                let egress = self.snapshot.port(port);
                let kind = if ipv6 { ether_type::IPV6 } else { ether_type::IPV4 };
                relink(&mut packet, LINK, egress, next, kind);
                push(&mut self.sent, (egress.device, packet));
            }
            Ok(Outward::Sealed { next: None, .. }) => self.send_own(packet, origin),
            Ok(Outward::Elsewhere(worker)) => {
                let arrival = Arrival::new(packet, Layout::default(), None, origin);
                self.hand_to_peer(worker, Leg::Outward, arrival);
            }
            Ok(Outward::Unkeyed(peer)) => {
                if let Some(packet) = desk.hold(packet, origin.port, peer, origin.clock) {
                    self.refuse_frame(packet, origin, DropReason::TunnelDown);
                }
            }
            Err(reason) => self.refuse_frame(packet, origin, reason),
        }
    }

    fn hand_to_peer(&mut self, worker: usize, leg: Leg, arrival: Arrival<P>) {
        self.hand_off(Addressee::Worker(worker as u16), Arrival { leg: Some(leg), ..arrival });
    }
}
