//! The commonest packet: TCP or UDP in IPv4, whole, without IP options and with at most one tag.
//! It is read and rewritten in a few dozen instructions.

use crate::checksum::adjusted;
use crate::protocol::{TCP, UDP};
use crate::{Datagram, Frame, Tuple, ether_type};

/// The addresses and ports of an IPv4 packet, each pair as one number with the source on top.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Quad {
    pub(crate) addresses: u64,
    pub(crate) ports: u32,
}

impl Quad {
    /// Keeps only the low bits of IPv6 addresses.
    #[inline(always)]
    pub fn of(tuple: &Tuple) -> Self {
        let ([source, destination], [from, to]) = (tuple.addresses, tuple.ports);
        Self {
            addresses: (source as u64) << 32 | u64::from(destination as u32),
            ports: u32::from(from) << 16 | u32::from(to),
        }
    }

    #[inline(always)]
    pub fn reverse(self) -> Self {
        Self { addresses: self.addresses.rotate_left(32), ports: self.ports.rotate_left(16) }
    }

    #[inline(always)]
    pub fn tuple(self, protocol: u8) -> Tuple {
        let addresses = [(self.addresses >> 32).into(), (self.addresses as u32).into()];
        Tuple {
            addresses,
            ports: [(self.ports >> 16) as u16, self.ports as u16],
            protocol,
            ipv6: false,
        }
    }
}

/// What [`parse`](crate::parse) would find in such a packet, in a third of the space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plain {
    pub quad: Quad,
    /// From the IP header on.
    pub length: u16,
    pub payload_length: u16,
    pub vlan: u16,
    pub protocol: u8,
    /// Of the Ethernet header, with any tag.
    pub link_length: u8,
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
        match (word(12), word(16)) {
            (ether_type::IPV4, _) => Self::behind::<14>(frame, 0),
            (0x8100, ether_type::IPV4) => Self::behind::<18>(frame, word(14) & 0xfff),
            (ether_type::IPV6, _) | (0x8100, ether_type::IPV6) => Err(Unusual::Foreign),
            _ => Err(Unusual::Akin),
        }
    }

    #[inline(always)]
    fn behind<const LINK: usize>(frame: &[u8], vlan: u16) -> Result<Self, Unusual> {
        let packet = frame.get(LINK..).unwrap_or_default();
        let head = packet.first_chunk::<28>().ok_or(Unusual::Akin)?;
        let word = |at: usize| u16::from_be_bytes([head[at], head[at + 1]]);
        let (length, protocol) = (word(2), head[9]);
        let headers = match (protocol, packet.get(32)) {
            (UDP, _) if word(24) == length.wrapping_sub(20) => 28,
            (TCP, Some(&offset @ 0x50..)) => 20 + u16::from(offset >> 4) * 4,
            (TCP | UDP, _) => return Err(Unusual::Akin),
            _ => return Err(Unusual::Foreign),
        };
        if head[0] != 0x45
            || word(6) & 0x3fff != 0
            || length < headers
            || usize::from(length) > packet.len()
        {
            return Err(Unusual::Akin);
        }
        let addresses = u64::from_be_bytes(std::array::from_fn(|at| head[12 + at]));
        let quad =
            Quad { addresses, ports: u32::from_be_bytes(std::array::from_fn(|at| head[20 + at])) };
        Ok(Self {
            quad,
            length,
            payload_length: length - headers,
            vlan,
            protocol,
            link_length: LINK as u8,
        })
    }

    #[inline(always)]
    pub fn ttl(&self, frame: &[u8]) -> u8 {
        frame.get(usize::from(self.link_length) + 8).copied().unwrap_or(0)
    }

    /// A copy of TCP's header without its options, which the compiler knows that no store changes.
    #[inline(always)]
    pub fn tcp(&self, frame: &[u8]) -> Option<[u8; 20]> {
        let start = usize::from(self.link_length) + 20;
        frame.get(start..start + 20)?.first_chunk().copied()
    }

    #[inline(never)]
    pub fn checksums_are_valid(frame: &[u8]) -> bool {
        matches!(&crate::parse(frame), Ok(Frame::Ip(layout)) if Datagram { frame, layout }.checksums_are_valid())
    }

    /// Takes one from the time to live, which must not be zero, and translates the packet to `to`.
    #[inline(always)]
    pub fn route(&self, frame: &mut [u8], to: Quad) {
        let packet = frame.get_mut(self.link_length.into()..).unwrap_or_default();
        let Some(head) = packet.first_chunk_mut::<28>() else { return };
        let halves = |pair: u64| (pair >> 32) + u64::from(pair as u32);
        let addresses = halves(!self.quad.addresses) + halves(to.addresses);
        let sum = adjusted(u16::from_be_bytes([head[10], head[11]]), addresses + 0xfeff);
        head[8] = head[8].wrapping_sub(1);
        head[10..12].copy_from_slice(&sum.to_be_bytes());
        head[12..20].copy_from_slice(&to.addresses.to_be_bytes());
        head[20..24].copy_from_slice(&to.ports.to_be_bytes());
        let at = if self.protocol == TCP { 36 } else { 26 };
        if let Some(field) = packet.get_mut(at..at + 2).and_then(<[u8]>::first_chunk_mut)
            && (*field != [0, 0] || self.protocol == TCP)
        {
            let all = addresses + u64::from(!self.quad.ports) + u64::from(to.ports);
            *field = adjusted(u16::from_be_bytes(*field), all).to_be_bytes();
        }
    }
}
