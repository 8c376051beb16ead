use std::hash::{Hash, Hasher};
use std::hint::select_unpredictable;

use crate::{Quad, Tuple};

/// VLAN ids, outermost first. Zero stands for no tag, as it does in a priority tag.
pub type Vlans = [u16; 3];

/// All that a plain packet's key holds besides addresses and ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope(u64);

impl Scope {
    #[inline(always)]
    pub fn new(protocol: u8, wire: u16, vlan: u16) -> Self {
        Self(u64::from(protocol) | u64::from(wire) << 12 | u64::from(vlan) << 28)
    }
}

/// Names a flow, the same in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(8))] // Or else every flow would be padded to a multiple of 16 bytes.
pub struct FlowKey {
    /// The lower endpoint comes first.
    addresses: [u128; 2],
    /// Ports, protocol, IP version, wire, VLANs and tunnel, packed to compare and hash as one value.
    rest: u128,
}

impl FlowKey {
    /// The key, and whether the tuple had to be reversed to make it.
    #[inline(always)]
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
            | u128::from(wire) << 44
            | u128::from(vlans[0]) << 60
            | u128::from(vlans[1]) << 72
            | u128::from(vlans[2]) << 84;
        (Self { addresses, rest }, reversed)
    }

    /// The key of the same flow inside the tunnel with this [id](crate::tunnel::Wrapping::id).
    #[inline]
    pub fn within(self, tunnel: u32) -> Self {
        Self { rest: self.rest | u128::from(tunnel) << 96, ..self }
    }

    /// The tuple that gave this key and `reversed`.
    #[inline(always)]
    pub fn tuple(&self, reversed: bool) -> Tuple {
        let tuple = Tuple {
            addresses: self.addresses,
            ports: [self.rest as u16, (self.rest >> 16) as u16],
            protocol: (self.rest >> 32) as u8,
            ipv6: self.rest >> 40 & 1 == 1,
        };
        if reversed { tuple.reverse() } else { tuple }
    }

    /// What `new` makes of a [plain](crate::Plain) packet.
    #[inline(always)]
    pub fn plain(quad: Quad, scope: Scope) -> Self {
        let as_number = |it: Quad| u128::from(it.addresses) << 64 | u128::from(it.ports);
        let other = quad.reverse();
        let Quad { addresses, ports } =
            select_unpredictable(as_number(quad) > as_number(other), other, quad);
        let rest = u128::from(ports.rotate_left(16)) | u128::from(scope.0) << 32;
        Self { addresses: [(addresses >> 32).into(), (addresses as u32).into()], rest }
    }

    #[inline(always)]
    pub fn is_in(&self, scope: Scope) -> bool {
        self.rest >> 32 == scope.0.into()
    }

    /// [`tuple`](Self::tuple), for IPv4.
    #[inline(always)]
    pub fn quad(&self, reversed: bool) -> Quad {
        let [low, high] = self.addresses;
        let quad = Quad {
            addresses: (low as u64) << 32 | high as u64,
            ports: (self.rest as u32).rotate_left(16),
        };
        select_unpredictable(reversed, quad.reverse(), quad)
    }

    pub fn tunnel(&self) -> u32 {
        (self.rest >> 96) as u32
    }

    pub fn vlans(&self) -> Vlans {
        [60, 72, 84].map(|shift| (self.rest >> shift) as u16 & 0xfff)
    }
}

impl Hash for FlowKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [low, high] = self.addresses;
        // Most keys fit in one word.
        if (low | high) >> 32 == 0 && self.rest >> 64 == 0 {
            return hasher.write_u128(self.rest << 64 | high << 32 | low);
        }
        [low, high, self.rest].into_iter().for_each(|word| hasher.write_u128(word));
    }
}
