//! Addresses that an operator has shut out, whatever policy says.

use std::net::IpAddr;

use ipnet::IpNet;
use ngfwd_wire::Tuple;

/// Sorted, and apart from one another.
#[derive(Debug, Default)]
pub(crate) struct Blocks(Vec<IpNet>);

impl Blocks {
    pub(crate) fn new(networks: &[IpNet]) -> Self {
        let mut networks = IpNet::aggregate(&networks.to_vec());
        networks.sort_unstable_by_key(IpNet::network);
        Self(networks)
    }

    #[inline]
    pub(crate) fn cover(&self, tuple: &Tuple) -> bool {
        !self.0.is_empty() && (self.has(tuple.source()) || self.has(tuple.destination()))
    }

    /// As its client addresses it, and with its real ends.
    pub(crate) fn cover_flow(&self, tuples: [Tuple; 2]) -> bool {
        tuples.iter().any(|tuple| self.cover(tuple))
    }

    pub(crate) fn has(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|network| network.network() <= address);
        self.0[..after].last().is_some_and(|network| network.contains(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_within_another_does_not_hide_it() {
        let networks = ["10.0.0.0/8", "10.1.0.0/16", "2001:db8::/32", "192.0.2.7/32"];
        let blocks = Blocks::new(&networks.map(|it| it.parse().unwrap()));
        let addresses =
            ["10.2.0.1", "2001:db8::9", "192.0.2.7", "192.0.2.8", "9.0.0.1", "::10.2.0.1"];
        assert_eq!(
            addresses.map(|it| blocks.has(it.parse().unwrap())),
            [true, true, true, false, false, false]
        );
    }
}
