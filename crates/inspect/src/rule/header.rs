use std::net::IpAddr;
use std::sync::Arc;

use super::RangeSet;

/// The port of a protocol that has none. Only `any` includes it.
pub(crate) const NO_PORT: u32 = 1 << 16;

/// Both families in one space, IPv4 where IPv6 maps it.
pub(crate) fn address_key(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The classes of IP protocol that have their own rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Carrier {
    Tcp,
    Udp,
    Icmp,
    Other,
}

impl Carrier {
    pub(crate) const ALL: [Self; 4] = [Self::Tcp, Self::Udp, Self::Icmp, Self::Other];

    pub(crate) fn of(protocol: u8) -> Self {
        match protocol {
            6 => Self::Tcp,
            17 => Self::Udp,
            1 | 58 => Self::Icmp,
            _ => Self::Other,
        }
    }
}

/// Source first, then destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ends {
    pub(crate) addresses: [u128; 2],
    pub(crate) ports: [u32; 2],
}

impl Ends {
    pub(crate) fn reversed(mut self) -> Self {
        self.addresses.reverse();
        self.ports.reverse();
        self
    }
}

/// The addresses and ports of a rule, source first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Header {
    /// By `Carrier as usize`.
    pub(crate) carriers: [bool; 4],
    pub(crate) addresses: [Arc<RangeSet>; 2],
    pub(crate) ports: [Arc<RangeSet>; 2],
    pub(crate) either_way: bool,
}

impl Header {
    pub(crate) fn matches(&self, carrier: Carrier, ends: Ends) -> bool {
        let one_way = |ends: Ends| {
            (0..2).all(|end| {
                self.ports[end].contains(ends.ports[end].into())
                    && self.addresses[end].contains(ends.addresses[end])
            })
        };
        self.carriers[carrier as usize]
            && (one_way(ends) || self.either_way && one_way(ends.reversed()))
    }
}
