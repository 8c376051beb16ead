//! What a checked configuration says about routing, NAT and floods.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use ipnet::{IpNet, Ipv6Net};
use ngfwd_wire::Mac;

use crate::{AddressRange, Selector};

/// What a port that is on no wire adds to [`Port`](crate::Port).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routed {
    /// Each with its host bits. The port's IPv6 link-local address is not listed.
    pub addresses: Vec<IpNet>,
    /// `None` is the device's own.
    pub mac: Option<Mac>,
    /// Those at the start of `addresses` that only the active node has.
    pub shared: Vec<IpNet>,
    /// The name of its tap in Linux.
    pub twin: Option<String>,
    pub reverse_path: ReversePath,
    /// Lower the MSS of connections that cross this port to what its MTU allows.
    pub clamp_mss: bool,
    /// Lower it to this as well.
    pub max_mss: Option<u16>,
}

/// Which source addresses a port believes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReversePath {
    /// Those whose best prefix leads into its zone, and to which it has a route itself.
    #[default]
    Strict,
    /// Those to which any port has a route.
    Loose,
    Off,
}

/// The networks of ports' own addresses are routed without being listed.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// Zero for one that Linux has learned.
    pub line: usize,
    /// Without host bits.
    pub to: Vec<IpNet>,
    /// Indexes into [`Config::gateways`](crate::Config::gateways), of the family of `to`.
    pub via: Vec<usize>,
    /// Their ports. With neither these nor gateways, the traffic is dropped.
    pub tunnels: Vec<usize>,
    /// The lowest that has a live gateway wins; equal ones share flows.
    pub metric: u32,
}

impl Route {
    pub fn drops(&self) -> bool {
        self.via.is_empty() && self.tunnels.is_empty()
    }
}

/// A next hop. No two have the same port and address.
#[derive(Clone, Debug, PartialEq)]
pub struct Gateway {
    pub port: usize,
    pub address: IpAddr,
    pub probe: Option<Probe>,
}

/// Pings sent by way of a gateway, which is down while they go unanswered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    pub target: IpAddr,
    pub interval: Duration,
    /// Missed in a row to go down, and answered in a row to come back.
    pub count: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    pub port: usize,
    pub address: IpAddr,
    pub mac: Mac,
}

/// Of the rules that change a new flow's destination, the first match wins; then of those that
/// change its source.
#[derive(Clone, Debug, PartialEq)]
pub struct NatRule {
    pub name: String,
    pub line: usize,
    pub selector: Selector,
    pub action: Nat,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Nat {
    /// Many sources share the egress port's address, in the families that are set.
    Masquerade { ipv4: bool, ipv6: bool, sharing: Sharing },
    /// Many sources share these addresses, which are of one family.
    Pool { addresses: Vec<AddressRange>, sharing: Sharing },
    /// Its selector has no `to`. Without a `destination`, it is for any port's own address.
    Forward { address: IpAddr, port: ForwardPort },
    /// Both ways, keeping ports. The prefixes have one family and length, and no host bits.
    /// Its selector has only `to`, the zones that see `outside`.
    OneToOne { inside: IpNet, outside: IpNet },
    /// The same, but neutral to checksums (RFC 6296). The prefixes are at most /64.
    Nptv6 { inside: Ipv6Net, outside: Ipv6Net },
    /// Keeps later rules from changing the source.
    Exempt,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sharing {
    pub ports: RangeInclusive<u16>,
    /// An inside address and port keep one outside address and port for all peers (RFC 4787).
    pub endpoint_independent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForwardPort {
    Fixed(u16),
    /// Added to the port, modulo 65,536. Zero keeps it.
    Shifted(u16),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Floods {
    pub syn_cookies: bool,
    /// Half-open TCP connections, over all workers, from which SYNs are answered with cookies.
    /// `None` is a quarter of the flow table, or of the smallest limit on a zone.
    pub syn_cookie_threshold: Option<usize>,
    /// ICMP errors and resets made each second, by each worker.
    pub error_rate: u32,
    /// Packets of known conversations that each worker passes to Linux each second.
    pub host_rate: u32,
}

impl Default for Floods {
    fn default() -> Self {
        Self { syn_cookies: true, syn_cookie_threshold: None, error_rate: 1000, host_rate: 20_000 }
    }
}

/// Of the limits with one scope, the first that matches a new flow applies.
#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionLimit {
    pub name: String,
    pub line: usize,
    pub selector: Selector,
    pub per: Scope,
    /// Open at once. At least one of this and `rate` is set.
    pub connections: Option<u32>,
    /// Opened in a second; at most a million.
    pub rate: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// An IPv4 address or an IPv6 /64.
    Source,
    /// The zone that the flow comes from.
    Zone,
}
