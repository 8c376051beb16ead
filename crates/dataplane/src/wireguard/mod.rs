//! WireGuard tunnels. Their peers are part of the snapshot, and pass from one snapshot to the next
//! for as long as their keys stay the same. One worker serves each peer, and others hand it that
//! peer's packets.

mod allowed;
mod desk;
mod inward;
mod outward;
mod peer;

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;

use ngfwd_config::{Config, WireGuard, WireGuardPeer};
use ngfwd_crypto::wireguard::{Gate, PeerIndex, PublicKey, SecretKey};

use allowed::AllowedIps;
pub(crate) use desk::{Desk, MAX_WAITING};
pub(crate) use inward::Inward;
pub(crate) use outward::Outward;
use peer::Shared;
pub use peer::{Peer, PeerStatus};

/// Why a packet has been handed to a peer's worker.
#[derive(Clone, Copy)]
pub(crate) enum Leg {
    /// It is in clear, and its port is its tunnel.
    Outward,
    /// It is a message that names its peer, and has passed the gate if it had to.
    Inward,
    /// The gate has found it to be from the peer in this place. If a reload has put another
    /// there since, that one's session refuses it.
    Initiation(u16),
}

struct Tunnel {
    port: u16,
    private_key: SecretKey,
    gate: Arc<Gate>,
    local: Vec<IpAddr>,
    listen_port: u16,
    /// Places, as below, are in the list of all tunnels' peers.
    places: Range<usize>,
    by_key: HashMap<PublicKey, usize>,
    allowed: AllowedIps,
}

#[derive(Default)]
pub struct WireGuards {
    /// By rising port.
    tunnels: Vec<Tunnel>,
    peers: Vec<Peer>,
    by_socket: HashMap<SocketAddr, usize, Hasher>,
    by_index: HashMap<PeerIndex, usize, Hasher>,
    /// How many peers there have ever been. They are dealt to the workers in turn.
    dealt: usize,
}

/// Only the configuration chooses what is stored, so the key need not be secret.
type Hasher = std::hash::BuildHasherDefault<ahash::AHasher>;

impl WireGuards {
    pub(crate) fn new(config: &Config, earlier: Option<&Self>) -> Self {
        let none = Self::default();
        let earlier = earlier.unwrap_or(&none);
        let mut all = Self { dealt: earlier.dealt, ..Self::default() };
        for tunnel in &config.tunnels {
            if let Some(settings) = tunnel.kind.wireguard() {
                all.add_tunnel(tunnel.port as u16, settings, earlier);
            }
        }
        all
    }

    fn add_tunnel(&mut self, port: u16, settings: &WireGuard, earlier: &Self) {
        let WireGuard { private_key, local, listen_port, peers, .. } = settings;
        let before = earlier.tunnel(port).filter(|it| it.private_key == *private_key);
        let gate = before.map_or_else(|| Arc::new(Gate::new(private_key)), |it| it.gate.clone());
        let places = self.peers.len()..self.peers.len() + peers.len();
        for peer in peers {
            let kept =
                before.and_then(|it| Some(&earlier.peers[*it.by_key.get(&peer.public_key)?]));
            let shared = match kept.filter(|it| it.settings.preshared_key == peer.preshared_key) {
                Some(kept) => kept.shared.clone(),
                None => self.new_session(&gate, peer, earlier),
            };
            self.by_index.insert(shared.index, self.peers.len());
            self.peers.push(Peer { settings: peer.clone(), tunnel: self.tunnels.len(), shared });
        }
        let sockets = local.iter().map(|&address| SocketAddr::new(address, *listen_port));
        self.by_socket.extend(sockets.map(|socket| (socket, self.tunnels.len())));
        let placed = || peers.iter().zip(places.clone());
        let prefixes =
            placed().flat_map(|(peer, place)| peer.allowed_ips.iter().map(move |&it| (it, place)));
        self.tunnels.push(Tunnel {
            port,
            private_key: private_key.clone(),
            gate,
            local: local.clone(),
            listen_port: *listen_port,
            by_key: placed().map(|(peer, place)| (peer.public_key, place)).collect(),
            allowed: AllowedIps::new(prefixes.collect()),
            places,
        });
    }

    fn new_session(&mut self, gate: &Gate, peer: &WireGuardPeer, earlier: &Self) -> Arc<Shared> {
        let mut index = PeerIndex::random();
        while self.by_index.contains_key(&index) || earlier.by_index.contains_key(&index) {
            index = PeerIndex::random();
        }
        self.dealt += 1;
        Arc::new(Shared::new(gate, peer, index, self.dealt - 1))
    }

    /// Those of the tunnel at `port`, in the configuration's order.
    pub fn peers(&self, port: usize) -> &[Peer] {
        self.tunnel(port as u16).map_or(&[], |tunnel| &self.peers[tunnel.places.clone()])
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.tunnels.is_empty()
    }

    pub(crate) fn has_port(&self, port: u16) -> bool {
        self.tunnel(port).is_some()
    }

    pub(crate) fn listens_at(&self, socket: SocketAddr) -> bool {
        self.by_socket.contains_key(&socket)
    }

    fn tunnel(&self, port: u16) -> Option<&Tunnel> {
        self.tunnels.binary_search_by_key(&port, |it| it.port).ok().map(|at| &self.tunnels[at])
    }
}

impl fmt::Debug for WireGuards {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} WireGuard peers", self.peers.len())
    }
}
