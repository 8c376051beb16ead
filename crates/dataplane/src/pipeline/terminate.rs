//! Packets for the firewall's end of a tunnel that have come by the general path: WireGuard, key
//! exchange, ESP that came in fragments or has no SA, and errors about what was sent.

use std::net::SocketAddr;

use ngfwd_wire::protocol::{AH, UDP};
use ngfwd_wire::{Datagram, DropReason, Outline, Packet, Tuple};

use super::{Arrival, Output, Pipeline};
use crate::vpn::{Mailbox, Message, NAT_TRAVERSAL, Notice, Place, Sealed};
use crate::{Counter, Outcome};

impl<P: Packet> Output<P> {
    /// Whether a packet that has no flow is for a tunnel's end.
    #[inline]
    pub(super) fn is_for_tunnel(&self, arrival: &Arrival<P>) -> bool {
        let snapshot = &*self.snapshot;
        if snapshot.listeners.is_empty() || !arrival.is_routed || snapshot.is_tunnel(arrival.port) {
            return false;
        }
        let (datagram, tuple) = (arrival.datagram(), arrival.layout.tuple);
        let heard = match datagram.quoted() {
            Some((sent, _)) => {
                return narrowing(&datagram).is_some()
                    && sent.source() == tuple.destination()
                    && snapshot.listeners.hear(&sent.reverse());
            }
            // In IPv6, parsing looks past AH.
            None if tuple.ipv6 && datagram.network().get(6) == Some(&AH) => {
                Tuple { protocol: AH, ports: [0; 2], ..tuple }
            }
            None => tuple,
        };
        snapshot.listeners.hear(&heard)
    }
}

impl<P: Packet> Pipeline<P> {
    #[inline(never)]
    pub(super) fn terminate(&mut self, arrival: Arrival<P>) {
        if self.is_wireguard(&arrival) {
            return self.open_wireguard(arrival);
        }
        match self.sort_terminated(&arrival) {
            Ok(None) => {
                self.out.tally[Counter::Consumed] += arrival.packets();
                self.out.show(&arrival, Outcome::Consumed);
            }
            Ok(Some(place)) => self.claim_late(arrival, place),
            Err(reason) => _ = self.out.refuse(&arrival, None, reason),
        }
    }

    /// `None` for a packet that has been dealt with.
    fn sort_terminated(&mut self, arrival: &Arrival<P>) -> Result<Option<Place>, DropReason> {
        // A capture's tunnels have no keys.
        let Some(vpn) = &mut self.vpn else { return Ok(None) };
        let (datagram, tuple) = (arrival.datagram(), &arrival.layout.tuple);
        let told = |is_told: bool| is_told.then_some(None).ok_or(DropReason::ControlQueueFull);
        if let Some((spi, mtu)) = narrowing(&datagram) {
            return told(vpn.mailbox.tell(|| Notice::TooBig { spi, mtu }));
        }
        let outer = Outline::of(datagram.ip_packet())?;
        match (outer.tuple.protocol, tuple.ports[1], datagram.payload()) {
            // A NAT keepalive (RFC 3948, 2.3).
            (UDP, NAT_TRAVERSAL, [0xff]) => return Ok(None),
            (UDP, port, payload) if port != NAT_TRAVERSAL || payload.starts_with(&[0; 4]) => {
                let local = SocketAddr::new(tuple.destination(), port);
                let remote = SocketAddr::new(tuple.source(), tuple.ports[0]);
                let message = || Message { local, remote, payload: payload.to_vec() };
                return told(vpn.mailbox.tell(|| Notice::Message(message())));
            }
            _ => {}
        }
        let place = Place::of(datagram.frame, datagram.link().len(), &outer);
        let place = place.ok_or(DropReason::TunnelMalformed)?;
        vpn.catch_up(Mailbox::ALL);
        let is_known = vpn.entrances.get(&place.spi).is_some_and(|it| it.takes(&outer.tuple));
        is_known.then_some(Some(place)).ok_or(DropReason::UnknownSpi)
    }

    /// A datagram that was put together needs one buffer that holds all of it.
    fn claim_late(&mut self, arrival: Arrival<P>, place: Place) {
        let (out, port) = (&mut self.out, arrival.port);
        let copy = arrival.whole.as_ref().map(|whole| arrival.packet.allocate(&whole.frame));
        if let Some(None) = copy {
            out.refuse(&arrival, None, DropReason::NoBuffer);
            return;
        }
        out.show(&arrival, Outcome::Consumed);
        out.tally[Counter::Consumed] += arrival.packets() - 1;
        let packet = copy.flatten().unwrap_or(arrival.packet);
        if let Some(vpn) = &mut self.vpn {
            vpn.loose.push(Sealed { packet, place, port, refusal: None });
        }
    }
}

/// For an error that says that ESP or AH was too big: its SPI, and what would have fitted.
fn narrowing(error: &Datagram<'_>) -> Option<(u32, u16)> {
    let (sent, _) = error.quoted()?;
    let mtu = error.icmp()?.mtu()?;
    let before = match sent.protocol {
        AH => 4,
        UDP => 8,
        _ => 0,
    };
    let spi = error.payload().get(Outline::bare(sent.ipv6) + before..)?.first_chunk()?;
    Some((u32::from_be_bytes(*spi), mtu))
}
