//! Finds the peer that a message is from, and gives it to that peer's session.

use std::net::SocketAddr;

use ngfwd_crypto::wireguard::{Admitted, Kind, PeerIndex, Received, Refusal};
use ngfwd_wire::{Datagram, DropReason, Outline, Packet, Time};

use super::outward::resize;
use super::{Desk, Leg, Tunnel, WireGuards};
use crate::vpn::{self, LINK};

pub(crate) enum Inward {
    /// Its peer is this worker's.
    Elsewhere(usize, Leg),
    Taken {
        /// The packet that it held, for [`Desk::unwrap`].
        cargo: Option<Cargo>,
        /// The peer, if packets may now be sent to it and before could not.
        has_come_up: Option<PeerIndex>,
    },
}

/// It lies at the start of the scratch space.
pub(crate) struct Cargo {
    pub(crate) port: u16,
    length: usize,
    ipv6: bool,
    refusal: Option<DropReason>,
}

impl<P: Packet> Desk<P> {
    /// `leg` is what the worker that handed the message over had found.
    pub(crate) fn open(
        &mut self,
        datagram: &Datagram<'_>,
        leg: Option<Leg>,
        all: &WireGuards,
        now: Time,
    ) -> Result<Inward, DropReason> {
        let (outer, message) = (&datagram.layout.tuple, datagram.payload());
        let socket = SocketAddr::new(outer.destination(), outer.ports[1]);
        let tunnel = &all.tunnels[*all.by_socket.get(&socket).ok_or(DropReason::TunnelDown)?];
        let kind = Kind::of(message).map_err(reason)?;
        let place = match (kind, leg) {
            (Kind::Initiation, Some(Leg::Initiation(place))) => Some(place.into()),
            (Kind::Initiation, _) => match self.admit(datagram, tunnel, now)? {
                Admitted::Initiation(key) => tunnel.by_key.get(&key).copied(),
                _ => None,
            },
            (Kind::Response(index) | Kind::Cookie(index) | Kind::Data(index), _) => {
                all.by_index.get(&index).copied()
            }
        };
        let place = place.filter(|it| tunnel.places.contains(it)).ok_or(DropReason::UnknownPeer)?;
        if let (Kind::Response(_), None) = (kind, leg) {
            self.admit(datagram, tunnel, now)?;
        }
        let peer = &all.peers[place];
        if peer.worker(self.workers) != self.worker {
            let leg =
                if kind == Kind::Initiation { Leg::Initiation(place as u16) } else { Leg::Inward };
            return Ok(Inward::Elsewhere(peer.worker(self.workers), leg));
        }

        let (link, mut cargo) = (&mut *peer.link()?, None);
        let was_up = link.session.is_up();
        let received = link.session.receive(message, now, &mut self.scratch).map_err(reason)?;
        if received != Received::Cookie {
            link.hear(outer);
        }
        match received {
            Received::Handshake(answer) => self.letters.post(&outer.reverse(), answer),
            Received::Packet(packet, source) => {
                let (length, ipv6) = (packet.len(), source.is_ipv6());
                let refusal = match tunnel.allowed.owner(source) == Some(place) {
                    true => mark(&mut self.scratch[..length], datagram).err(),
                    false => Some(DropReason::TunnelSelector),
                };
                link.received.packets += 1;
                link.received.bytes += length as u64;
                cargo = Some(Cargo { port: tunnel.port, length, ipv6, refusal });
            }
            Received::Keepalive | Received::Cookie => {}
        }
        let has_come_up = (link.session.is_up() && !was_up).then_some(peer.shared.index);
        Ok(Inward::Taken { cargo, has_come_up })
    }

    /// A message that is answered with a cookie goes no further.
    #[cold]
    fn admit(
        &mut self,
        datagram: &Datagram<'_>,
        tunnel: &Tunnel,
        now: Time,
    ) -> Result<Admitted<'_>, DropReason> {
        let (outer, Self { load, scratch, letters, .. }) = (&datagram.layout.tuple, self);
        match tunnel.gate.admit(datagram.payload(), outer.source(), load, now, scratch) {
            Ok(Admitted::Challenge(cookie)) => {
                letters.post(&outer.reverse(), cookie);
                Err(DropReason::HandshakeLimit)
            }
            other => other.map_err(reason),
        }
    }

    /// Puts the cargo of the last message in its buffer. It is there even if it is refused, so that
    /// the drop tells of the packet inside.
    pub(crate) fn unwrap(&self, cargo: &Cargo, packet: &mut P) -> Result<(), DropReason> {
        let (link, ip) = resize(packet, LINK + cargo.length)?.split_at_mut(LINK);
        link.copy_from_slice(&vpn::link(cargo.port, cargo.ipv6));
        ip.copy_from_slice(&self.scratch[..cargo.length]);
        cargo.refusal.map_or(Ok(()), Err)
    }
}

/// Passes on the congestion that the outer packet has met.
fn mark(packet: &mut [u8], outer: &Datagram<'_>) -> Result<(), DropReason> {
    let class = Outline::of(outer.ip_packet())?.marks.class;
    if class & 1 == 0 {
        return Ok(());
    }
    let inner = Outline::of(packet)?;
    vpn::inherit_ecn(packet, &inner, class).then_some(()).ok_or(DropReason::TunnelCongestion)
}

fn reason(refusal: Refusal) -> DropReason {
    match refusal {
        Refusal::Malformed => DropReason::TunnelMalformed,
        Refusal::Unknown => DropReason::UnknownPeer,
        Refusal::Forged => DropReason::TunnelForged,
        Refusal::Replayed => DropReason::TunnelReplay,
        Refusal::Busy => DropReason::HandshakeLimit,
    }
}
