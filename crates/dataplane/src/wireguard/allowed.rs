//! Which peer an address belongs to. One answer serves both ways: it is the peer that a packet for
//! the address is sent to, and the only one that may send from it.

use std::net::IpAddr;

use ipnet::IpNet;
use ngfwd_wire::Tuple;

use crate::routing::Prefixes;

/// Each value is one more than a peer's place.
pub(super) struct AllowedIps(Prefixes<u32>, Prefixes<u128>);

impl AllowedIps {
    /// The prefixes are distinct.
    pub(super) fn new(mut all: Vec<(IpNet, usize)>) -> Self {
        all.sort_unstable_by_key(|(prefix, _)| (prefix.addr(), prefix.prefix_len()));
        let (ipv4, ipv6) = all.split_at(all.partition_point(|it| it.0.addr().is_ipv4()));
        Self(table(ipv4), table(ipv6))
    }

    /// By the longest prefix.
    #[inline]
    pub(super) fn owner(&self, address: IpAddr) -> Option<usize> {
        let value = match address {
            IpAddr::V4(address) => self.0.get(address.to_bits()),
            IpAddr::V6(address) => self.1.get(address.to_bits()),
        };
        (value as usize).checked_sub(1)
    }
}

fn table<A: Copy + Ord + Into<u128> + TryFrom<u128>>(sorted: &[(IpNet, usize)]) -> Prefixes<A> {
    let prefixes = sorted.iter().map(|(it, _)| (Tuple::bits(it.addr()), it.prefix_len()));
    Prefixes::new(prefixes, |at, _| sorted[at].1 as u32 + 1)
}
