//! One peer: its session, where it is, and what the control thread may know of both.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ngfwd_config::{Endpoint, WireGuardPeer};
use ngfwd_crypto::wireguard::{Gate, PeerIndex, Session};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{DropReason, Time, Tuple};

use super::Tunnel;
use crate::routing::{Network, Way};
use crate::vpn::Usage;

#[derive(Clone)]
pub struct Peer {
    pub settings: WireGuardPeer,
    pub(super) tunnel: usize,
    pub(super) shared: Arc<Shared>,
}

/// What outlives a snapshot.
pub(super) struct Shared {
    pub(super) index: PeerIndex,
    turn: usize,
    /// Only the peer's worker takes it, so it is always free.
    link: Mutex<Link>,
    /// The worker tries it on each tick, and goes on without it.
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    status: PeerStatus,
    resolved: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PeerStatus {
    /// It has keys for packets.
    pub is_up: bool,
    pub endpoint: Option<SocketAddr>,
    pub handshake_at: Option<Time>,
    /// Of the packets inside.
    pub received: Usage,
    pub sent: Usage,
}

pub(super) struct Link {
    pub(super) session: Session,
    remote: Option<SocketAddr>,
    /// The address that the peer last sent to, or else the one that routing gave.
    local: Option<IpAddr>,
    /// The configured address, as it was when it last replaced `remote`.
    configured: Option<SocketAddr>,
    /// Nothing has been heard since our last initiation.
    is_unanswered: bool,
    pub(super) way: Way,
    pub(super) received: Usage,
    pub(super) sent: Usage,
}

impl Shared {
    pub(super) fn new(gate: &Gate, peer: &WireGuardPeer, index: PeerIndex, turn: usize) -> Self {
        let configured = address_of(peer);
        let link = Link {
            session: Session::new(gate, peer.public_key, peer.preshared_key.as_ref(), index),
            remote: configured,
            local: None,
            configured,
            is_unanswered: false,
            way: Way::default(),
            received: Usage::default(),
            sent: Usage::default(),
        };
        Self { index, turn, link: Mutex::new(link), notes: Mutex::default() }
    }
}

impl Peer {
    /// As its worker saw it a moment ago.
    pub fn status(&self) -> PeerStatus {
        self.notes().status
    }

    /// Says where its name has been found to lead.
    pub fn set_endpoint(&self, address: SocketAddr) {
        self.notes().resolved = Some(address);
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.shared.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn worker(&self, workers: usize) -> usize {
        self.shared.turn % workers
    }

    /// For its worker alone.
    #[inline]
    pub(super) fn link(&self) -> Result<MutexGuard<'_, Link>, DropReason> {
        self.shared.link.try_lock().or(Err(DropReason::TunnelDown))
    }

    /// Takes up what a reload or a look-up has changed, and publishes the status.
    pub(super) fn confer(&self, link: &mut Link, tunnel: &Tunnel) {
        let configured = address_of(&self.settings);
        if std::mem::replace(&mut link.configured, configured) != configured {
            configured.into_iter().for_each(|address| link.aim(address, None));
        }
        link.local.take_if(|local| !tunnel.local.contains(local));
        let Ok(mut notes) = self.shared.notes.try_lock() else { return };
        notes.resolved.take().into_iter().for_each(|address| link.aim(address, None));
        notes.status = PeerStatus {
            is_up: link.session.is_up(),
            endpoint: link.remote,
            handshake_at: link.session.handshake_at(),
            received: link.received,
            sent: link.sent,
        };
    }
}

impl Link {
    fn aim(&mut self, remote: SocketAddr, local: Option<IpAddr>) {
        if (self.remote, self.local) != (Some(remote), local) {
            (self.remote, self.local, self.way) = (Some(remote), local, Way::default());
        }
    }

    /// Only for a message that is authentic and new: this is how a peer roams.
    #[inline]
    pub(super) fn hear(&mut self, outer: &Tuple) {
        self.is_unanswered = false;
        self.aim(SocketAddr::new(outer.source(), outer.ports[0]), Some(outer.destination()));
    }

    /// A second attempt asks routing for its source anew, in case an uplink has failed.
    pub(super) fn note_initiation(&mut self) {
        if std::mem::replace(&mut self.is_unanswered, true) {
            self.local = None;
        }
    }

    pub(super) fn has_endpoint(&self) -> bool {
        self.remote.is_some()
    }

    /// The addresses and ports of a message to the peer.
    #[inline]
    pub(super) fn outer(
        &mut self,
        tunnel: &Tunnel,
        network: &Network,
    ) -> Result<Tuple, DropReason> {
        let remote = self.remote.ok_or(DropReason::TunnelDown)?;
        let from = |source| Tuple {
            addresses: [source, Tuple::bits(remote.ip())],
            ports: [tunnel.listen_port, remote.port()],
            protocol: UDP,
            ipv6: remote.is_ipv6(),
        };
        let local = match self.local {
            Some(local) => local,
            None => {
                self.way = Way::default();
                *self.local.insert(source(&from(0), tunnel, network)?)
            }
        };
        Ok(from(Tuple::bits(local)))
    }
}

/// The address of the port that `outer` leaves by, if the tunnel listens there.
#[cold]
fn source(outer: &Tuple, tunnel: &Tunnel, network: &Network) -> Result<IpAddr, DropReason> {
    let hop = network.route_outside(outer)?;
    let own = network.interface(hop.port).and_then(|it| it.routable_address(hop.address));
    let mut usable = tunnel.local.iter().copied().filter(|it| it.is_ipv6() == outer.ipv6);
    usable.clone().find(|&it| Some(it) == own).or(usable.next()).ok_or(DropReason::NoRoute)
}

fn address_of(peer: &WireGuardPeer) -> Option<SocketAddr> {
    if let Some(Endpoint::Address(address)) = peer.endpoint { Some(address) } else { None }
}
