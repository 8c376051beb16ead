//! The commonest packet: TCP or UDP in IPv4, whole, without IP options and with at most one tag.
//! It is read and rewritten in a few dozen instructions.

use crate::checksum::adjusted;
use crate::protocol::{TCP, UDP};
use crate::{Datagram, Layout, Tuple, ether_type, tcp};

/// The addresses and ports of an IPv4 packet, source first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quad {
    pub addresses: [u32; 2],
    pub ports: [u16; 2],
}

impl Quad {
    /// Keeps only the low bits of IPv6 addresses.
    #[inline(always)]
    pub fn of(tuple: &Tuple) -> Self {
        Self {
            addresses: [tuple.addresses[0] as u32, tuple.addresses[1] as u32],
            ports: tuple.ports,
        }
    }

    #[inline(always)]
    pub fn reverse(self) -> Self {
        let Self { addresses: [a, b], ports: [c, d] } = self;
        Self { addresses: [b, a], ports: [d, c] }
    }

    #[inline(always)]
    pub fn tuple(self, protocol: u8) -> Tuple {
        let addresses = [self.addresses[0].into(), self.addresses[1].into()];
        Tuple { addresses, ports: self.ports, protocol, ipv6: false }
    }
}

/// What [`parse`](crate::parse) would find in such a packet, in a third of the space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plain {
    pub quad: Quad,
    pub protocol: u8,
    pub ttl: u8,
    pub vlan: u16,
    /// From the IP header on.
    pub length: u16,
    /// Of the Ethernet header, with any tag.
    pub link_length: u8,
    transport_length: u8,
}

/// Why a frame is not [`Plain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusual {
    /// It may be a fragment, say, of a flow that has plain packets too.
    Akin,
    Foreign,
}

impl Plain {
    #[inline(always)]
    pub fn parse(frame: &[u8]) -> Result<Self, Unusual> {
        let start = frame.first_chunk::<18>().ok_or(Unusual::Foreign)?;
        let word = |at: usize| u16::from_be_bytes([start[at], start[at + 1]]);
        let (link_length, vlan) = match (word(12), word(16)) {
            (ether_type::IPV4, _) => (14, 0),
            (0x8100, ether_type::IPV4) => (18, word(14) & 0xfff),
            (ether_type::IPV6, _) | (0x8100, ether_type::IPV6) => return Err(Unusual::Foreign),
            _ => return Err(Unusual::Akin),
        };
        let packet = &frame[link_length..];
        let head = packet.first_chunk::<28>().ok_or(Unusual::Akin)?;
        let word = |at: usize| u16::from_be_bytes([head[at], head[at + 1]]);
        let long =
            |at: usize| u32::from_be_bytes([head[at], head[at + 1], head[at + 2], head[at + 3]]);
        let (length, protocol) = (word(2), head[9]);
        let (transport_length, is_sound) = match protocol {
            UDP => (8, word(24) == length.wrapping_sub(20)),
            TCP => {
                let own = packet.get(32).map_or(0, |offset| (offset >> 4) * 4);
                (own, own >= 20)
            }
            _ => return Err(Unusual::Foreign),
        };
        let is_whole = head[0] == 0x45 && word(6) & 0x3fff == 0;
        let fits = (20 + usize::from(transport_length)..=packet.len()).contains(&length.into());
        if !(is_whole && is_sound && fits) {
            return Err(Unusual::Akin);
        }
        let quad = Quad { addresses: [long(12), long(16)], ports: [word(20), word(22)] };
        let link_length = link_length as u8;
        Ok(Self { quad, protocol, ttl: head[8], vlan, length, link_length, transport_length })
    }

    #[inline(always)]
    pub fn payload_len(&self) -> usize {
        usize::from(self.length).wrapping_sub(20 + usize::from(self.transport_length))
    }

    /// Without its options.
    #[inline(always)]
    pub fn tcp<'a>(&self, frame: &'a [u8]) -> Option<tcp::Header<'a>> {
        tcp::Header::new(frame.get(usize::from(self.link_length) + 20..)?.first_chunk::<20>()?)
    }

    #[inline(never)]
    pub fn checksums_are_valid(&self, frame: &[u8]) -> bool {
        Datagram { frame, layout: &self.layout() }.checksums_are_valid()
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout {
        let network = u16::from(self.link_length);
        Layout {
            tuple: self.quad.tuple(self.protocol),
            vlans: [self.vlan, 0, 0],
            source_routed: false,
            network,
            transport_length: self.transport_length,
            transport: network + 20,
            end: u32::from(network) + u32::from(self.length),
        }
    }

    /// Takes one from the time to live, which must not be zero, and translates the packet to `to`.
    #[inline(always)]
    pub fn route(&self, frame: &mut [u8], to: Quad) {
        let packet = frame.get_mut(self.link_length.into()..).unwrap_or_default();
        let Some(head) = packet.first_chunk_mut::<28>() else { return };
        let change = |old: u32, new: u32| u64::from(!old) + u64::from(new);
        let pair = |[high, low]: [u16; 2]| u32::from(high) << 16 | u32::from(low);
        let from = self.quad;
        let addresses =
            change(from.addresses[0], to.addresses[0]) + change(from.addresses[1], to.addresses[1]);
        let sum = adjusted(u16::from_be_bytes([head[10], head[11]]), addresses + 0xfeff);
        head[8] = self.ttl.wrapping_sub(1);
        head[10..12].copy_from_slice(&sum.to_be_bytes());
        head[12..16].copy_from_slice(&to.addresses[0].to_be_bytes());
        head[16..20].copy_from_slice(&to.addresses[1].to_be_bytes());
        head[20..24].copy_from_slice(&pair(to.ports).to_be_bytes());
        let at = if self.protocol == TCP { 36 } else { 26 };
        if let Some(field) = packet.get_mut(at..).and_then(<[u8]>::first_chunk_mut)
            && (*field != [0, 0] || self.protocol == TCP)
        {
            let all = addresses + change(pair(from.ports), pair(to.ports));
            *field = adjusted(u16::from_be_bytes(*field), all).to_be_bytes();
        }
    }
}
