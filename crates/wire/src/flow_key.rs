use std::hash::{Hash, Hasher};

use crate::Tuple;

/// The outer and inner VLAN ids. Zero stands for no tag, as it does in a priority tag.
pub type Vlans = [u16; 2];

/// Names a flow, the same in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowKey {
    /// The lower endpoint comes first.
    addresses: [u128; 2],
    /// Ports, protocol, IP version, VLANs and wire, packed to compare and hash as one value.
    rest: u128,
}

impl FlowKey {
    /// The key, and whether the tuple had to be reversed to make it.
    #[inline]
    pub fn new(tuple: &Tuple, wire: u16, vlans: Vlans) -> (Self, bool) {
        let ([source, destination], [from, to]) = (tuple.addresses, tuple.ports);
        let reversed = (source, from) > (destination, to);
        let (addresses, low, high) = if reversed {
            ([destination, source], to, from)
        } else {
            ([source, destination], from, to)
        };
        let rest = u128::from(low)
            | u128::from(high) << 16
            | u128::from(tuple.protocol) << 32
            | u128::from(tuple.ipv6) << 40
            | u128::from(wire) << 48
            | u128::from(vlans[0]) << 64
            | u128::from(vlans[1]) << 80;
        (Self { addresses, rest }, reversed)
    }

    /// The tuple that gave this key and `reversed`.
    pub fn tuple(&self, reversed: bool) -> Tuple {
        let tuple = Tuple {
            addresses: self.addresses,
            ports: [self.rest as u16, (self.rest >> 16) as u16],
            protocol: (self.rest >> 32) as u8,
            ipv6: self.rest >> 40 & 1 == 1,
        };
        if reversed { tuple.reverse() } else { tuple }
    }

    pub fn vlans(&self) -> Vlans {
        [(self.rest >> 64) as u16, (self.rest >> 80) as u16]
    }
}

impl Hash for FlowKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(self.addresses[0]);
        hasher.write_u128(self.addresses[1]);
        hasher.write_u128(self.rest);
    }
}
