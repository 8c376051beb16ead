//! Turns each supported link layer into Ethernet.

use anyhow::{Result, bail};
use ngfwd_wire::{HeapPacket, build};
use pcap_parser::Linktype;

#[derive(Clone, Copy)]
pub(crate) enum Link {
    Ethernet,
    /// IP after a header that says nothing that the IP version does not.
    Ip {
        header: usize,
    },
    /// Linux's "any" interface.
    Cooked {
        header: usize,
        ether_type_at: usize,
    },
}

impl Link {
    pub(crate) fn new(kind: Linktype) -> Result<Self> {
        // The upper bits describe a trailing FCS.
        Ok(match kind.0 & 0xffff {
            1 => Self::Ethernet,
            0 | 108 => Self::Ip { header: 4 },
            12 | 14 | 101 | 228 | 229 => Self::Ip { header: 0 },
            113 => Self::Cooked { header: 16, ether_type_at: 14 },
            276 => Self::Cooked { header: 20, ether_type_at: 0 },
            other => bail!("link type {other} is not Ethernet, raw IP, Linux cooked or loopback"),
        })
    }

    #[inline(always)]
    pub(crate) fn packet(self, data: &[u8]) -> HeapPacket {
        match self {
            Self::Ethernet => HeapPacket::new(data),
            Self::Ip { header } => {
                let ip = data.get(header..).unwrap_or_default();
                let ipv6 = ip.first().is_some_and(|first| first >> 4 == 6);
                HeapPacket::from_parts(&build::ethernet(ipv6), ip)
            }
            Self::Cooked { header, ether_type_at } => match data.split_at_checked(header) {
                Some((cooked, rest)) => {
                    let mut ethernet = build::ethernet(false);
                    ethernet[12..].copy_from_slice(&cooked[ether_type_at..][..2]);
                    HeapPacket::from_parts(&ethernet, rest)
                }
                None => HeapPacket::new(&[]),
            },
        }
    }
}
