//! What a checked configuration says about tunnels.

use std::net::IpAddr;

/// Its name, zone, addresses and MTU are those of its port.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunnel {
    pub port: usize,
    pub kind: TunnelKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TunnelKind {
    Ipsec(Box<Ipsec>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ipsec {
    /// An address of a routed port.
    pub local: IpAddr,
    pub remote: Peer,
    pub mode: IpsecMode,
}

#[derive(Clone, Debug, PartialEq)]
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
