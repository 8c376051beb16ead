//! Which packets an SA may carry.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;

/// One end of them (RFC 7296, 3.13.1).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrafficSelector {
    /// Both ends are of one family.
    pub addresses: RangeInclusive<IpAddr>,
    /// Zero for any.
    pub protocol: u8,
    pub ports: RangeInclusive<u16>,
}

impl From<IpNet> for TrafficSelector {
    fn from(network: IpNet) -> Self {
        let addresses = network.network()..=network.broadcast();
        Self { addresses, protocol: 0, ports: 0..=u16::MAX }
    }
}
