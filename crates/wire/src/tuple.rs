use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::protocol::{TCP, UDP};

/// Who sent a packet to whom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tuple {
    /// Source and destination as integers; IPv4 uses the low 32 bits.
    pub addresses: [u128; 2],
    /// Source and destination. ICMP has [stand-ins](crate::icmp::Header::ports); protocols
    /// other than TCP and UDP have zeros.
    pub ports: [u16; 2],
    pub protocol: u8,
    pub ipv6: bool,
}

impl Tuple {
    #[inline]
    pub fn source(&self) -> IpAddr {
        self.address(self.addresses[0])
    }

    #[inline]
    pub fn destination(&self) -> IpAddr {
        self.address(self.addresses[1])
    }

    /// Whether `ports` are real ports.
    #[inline]
    pub fn has_ports(&self) -> bool {
        matches!(self.protocol, TCP | UDP)
    }

    #[inline]
    pub fn reverse(mut self) -> Self {
        self.addresses.reverse();
        self.ports.reverse();
        self
    }

    /// An address as `addresses` holds it.
    #[inline]
    pub fn bits(address: IpAddr) -> u128 {
        match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        }
    }

    /// Its own source, and the destination of `other`.
    #[inline]
    pub fn bound_for(mut self, other: &Self) -> Self {
        (self.addresses[1], self.ports[1]) = (other.addresses[1], other.ports[1]);
        self
    }

    #[inline]
    fn address(&self, bits: u128) -> IpAddr {
        if self.ipv6 {
            Ipv6Addr::from_bits(bits).into()
        } else {
            Ipv4Addr::from_bits(bits as u32).into()
        }
    }
}
