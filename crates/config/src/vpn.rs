//! What a checked configuration says about tunnels.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use ngfwd_crypto::{Credentials, Identity, Keying, Proposal, Secret, Suite, Trust};

use crate::WireGuard;

/// Its name, zone, addresses and MTU are those of its port.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunnel {
    pub port: usize,
    pub kind: TunnelKind,
    pub sizing: Sizing,
    /// The files that it was read from, each under its key, with a digest that is good only for
    /// comparing within this process.
    pub files: Vec<(String, u64)>,
}

/// Where the MTU of a tunnel's port comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizing {
    pub stated: Option<u16>,
    /// The port whose MTU the outer packets must fit. `None` is the narrowest routed one.
    pub carrier: Option<usize>,
    /// The most that the tunnel adds to a packet.
    pub overhead: u16,
    /// No narrow path lowers it below this. The outer packets are fragmented instead.
    pub least: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TunnelKind {
    Ipsec(Box<Ipsec>),
    WireGuard(Box<WireGuard>),
}

impl TunnelKind {
    /// That of its table.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ipsec(_) => "ipsec",
            Self::WireGuard(_) => "wireguard",
        }
    }

    /// The key by which it may not carry packets between a local address and a remote one.
    pub fn key_that_excludes(&self, [local, remote]: [IpAddr; 2]) -> Option<&'static str> {
        let lacks = |all: &[IpNet], address: IpAddr| !all.iter().any(|it| it.contains(&address));
        match self {
            Self::Ipsec(it) if lacks(&it.local_networks, local) => Some("local_networks"),
            Self::Ipsec(it) => lacks(&it.remote_networks, remote).then_some("remote_networks"),
            Self::WireGuard(it) => it
                .peers
                .iter()
                .all(|peer| lacks(&peer.allowed_ips, remote))
                .then_some("allowed_ips"),
        }
    }

    pub fn ipsec(&self) -> Option<&Ipsec> {
        if let Self::Ipsec(ipsec) = self { Some(ipsec) } else { None }
    }

    pub fn wireguard(&self) -> Option<&WireGuard> {
        if let Self::WireGuard(wireguard) = self { Some(wireguard) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ipsec {
    /// An address of a routed port.
    pub local: IpAddr,
    pub remote: Peer,
    pub mode: IpsecMode,
    /// All for ESP, or all for AH. Static keys have exactly one.
    pub proposals: Vec<Proposal>,
    /// Neither is empty. They are everything unless the mode is [`IpsecMode::Tunnel`].
    pub local_networks: Vec<IpNet>,
    pub remote_networks: Vec<IpNet>,
    /// ESP travels in UDP even where there is no NAT.
    pub is_udp: bool,
    pub tags_flows: bool,
    pub keys: Keys,
}

impl Ipsec {
    /// The most that `suite` and the outer headers add to a packet.
    pub fn overhead(&self, suite: Suite, is_udp: bool) -> u16 {
        const UDP: u16 = 8;
        const GRE: u16 = 4;
        let ip = if self.local.is_ipv4() { 20 } else { 40 };
        let headers = match self.mode {
            IpsecMode::Tunnel => ip,
            IpsecMode::Transport => 0,
            IpsecMode::Gre => ip + GRE,
        };
        headers + suite.overhead() as u16 + if is_udp { UDP } else { 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Address(IpAddr),
    Name(String),
    /// Whoever authenticates.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IpsecMode {
    Tunnel,
    Transport,
    /// GRE inside transport mode.
    Gre,
}

impl IpsecMode {
    pub const NAMES: [(&'static str, Self); 3] =
        [("tunnel", Self::Tunnel), ("transport", Self::Transport), ("gre", Self::Gre)];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Keys {
    /// No two keys of a configuration are the same, and no two inbound SPIs.
    Static {
        outbound: Keying,
        inbound: Keying,
    },
    Ike(Box<Ike>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ike {
    pub proposals: Vec<Proposal>,
    pub authentication: Authentication,
    pub local_id: Identity,
    /// `None` is whoever authenticates.
    pub remote_id: Option<Identity>,
    pub initiates: bool,
    pub lifetime: Duration,
    pub child_lifetime: Duration,
    /// What a child SA may carry in each direction.
    pub child_bytes: Option<u64>,
    /// The silence after which the peer is asked whether it lives.
    pub dpd: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Authentication {
    Psk(Secret),
    Certificates { credentials: Arc<Credentials>, trust: Arc<Trust> },
}
