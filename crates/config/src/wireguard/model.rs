//! What a checked configuration says about a WireGuard tunnel.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use ngfwd_crypto::wireguard::{PublicKey, SecretKey};

#[derive(Clone, Debug, PartialEq)]
pub struct WireGuard {
    pub private_key: SecretKey,
    pub public_key: PublicKey,
    /// Addresses of routed ports. No other tunnel has `listen_port` on any of them.
    pub local: Vec<IpAddr>,
    pub listen_port: u16,
    /// No two have the same key, or the same prefix.
    pub peers: Vec<WireGuardPeer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WireGuardPeer {
    pub public_key: PublicKey,
    pub preshared_key: Option<SecretKey>,
    pub allowed_ips: Vec<IpNet>,
    pub endpoint: Option<Endpoint>,
    pub keepalive: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Address(SocketAddr),
    Name(String, u16),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(formatter),
            Self::Name(name, port) => write!(formatter, "{name}:{port}"),
        }
    }
}
