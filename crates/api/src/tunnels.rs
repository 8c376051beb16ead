//! VPN tunnels.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

#[derive(Debug, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TunnelQuery {
    /// Only the tunnel of this name
    pub name: Option<String>,
    /// Only those in this zone
    #[arg(long)]
    pub zone: Option<String>,
    /// Only those in this state; `down` is any but `up`
    #[arg(long)]
    #[param(inline)]
    pub state: Option<TunnelState>,
    /// List no more than this
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum TunnelState {
    Up,
    Connecting,
    /// The peer's name has no address yet
    Resolving,
    /// Waiting for the peer, or for the next attempt
    #[default]
    Down,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Tunnels {
    /// Listed or not.
    pub matched: u64,
    /// By name.
    pub tunnels: Vec<Tunnel>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Tunnel {
    pub name: String,
    /// Where its keys come from: `ikev2`, `static` or `wireguard`.
    pub kind: String,
    pub zone: String,
    pub state: TunnelState,
    /// The peer's address, with its port if packets travel in UDP. Until that is known, as configured.
    pub peer: Option<String>,
    /// For the packets inside, after what the path has been found to allow.
    pub mtu: u16,
    /// Those that protect packets now.
    pub algorithms: Option<String>,
    /// What computes them.
    pub engine: Option<String>,
    /// Since the tunnel was configured, over all its keys.
    pub received: TunnelTraffic,
    pub sent: TunnelTraffic,
    /// Why it is down, or why the last attempt failed.
    pub failure: Option<String>,
    /// Null for other kinds.
    pub ipsec: Option<IpsecTunnel>,
    /// Null for other kinds.
    pub wireguard: Option<WireGuardTunnel>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TunnelTraffic {
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct IpsecTunnel {
    /// `tunnel`, `transport` or `gre`.
    pub mode: String,
    pub local: String,
    pub in_spi: Option<u32>,
    pub out_spi: Option<u32>,
    pub udp: bool,
    /// IVs carry a tag of the inner flow.
    pub flow_tag: bool,
    /// Packets for its SAs that were replayed, forged or outside its networks.
    pub refused: u64,
    /// The networks that were agreed, or configured for static keys.
    pub local_networks: Vec<String>,
    pub remote_networks: Vec<String>,
    /// Who the peer proved to be.
    pub peer_id: Option<String>,
    /// Those that protect IKE itself.
    pub ike_algorithms: Option<String>,
    /// Until the keys for packets are renewed, unless they carry their bytes first.
    pub rekey_seconds: Option<u64>,
    /// Until the next attempt.
    pub retry_seconds: Option<u64>,
    pub child_rekeys: u64,
    pub ike_rekeys: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WireGuardTunnel {
    /// Ours, which peers need.
    pub public_key: String,
    pub listen_port: u16,
    pub peers: Vec<WireGuardPeer>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WireGuardPeer {
    pub public_key: String,
    /// It has keys for packets. An idle peer lets them expire, and the next packet renews them.
    pub up: bool,
    /// Where it was last heard from. Until then, as configured.
    pub endpoint: Option<String>,
    pub allowed_ips: Vec<String>,
    /// Since its latest handshake.
    pub handshake_seconds: Option<u64>,
    pub keepalive_seconds: Option<u64>,
    pub received: TunnelTraffic,
    pub sent: TunnelTraffic,
}
