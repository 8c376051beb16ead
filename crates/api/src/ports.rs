//! Ports, and what their devices have counted.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Ports {
    /// The daemon's uptime when it last asked the devices, which it does four times a second.
    pub uptime_milliseconds: u64,
    pub ports: Vec<Port>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Port {
    pub name: String,
    pub zone: String,
    /// For people, and without driver arguments.
    pub device: String,
    /// The port at the other end, if it is on a wire.
    pub wire: Option<String>,
    pub addresses: Vec<String>,
    /// Null on a wire.
    pub mac: Option<String>,
    pub mtu: Option<u16>,
    pub link_up: bool,
    /// Null for a VLAN, whose frames its parent counts.
    pub counters: Option<PortCounters>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PortCounters {
    pub rx_packets: u64,
    pub rx_bytes: u64,
    pub tx_packets: u64,
    pub tx_bytes: u64,
    /// Every reason, always in the same order. These are not among the pipeline's drops.
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Loss {
    /// Such as `rx_queue_full`.
    pub reason: String,
    pub frames: u64,
    pub meaning: String,
}
