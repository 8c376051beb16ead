//! The firewall as a station on one link: which addresses are its own, and how it sends.

use std::net::IpAddr;

use ipnet::IpNet;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::{Mac, Tuple, ether_type, protocol};

use super::table::Kind;
use super::{Hop, Neighbours, Outlet};
use crate::routing::Interface;

pub(crate) const MIN_FRAME: usize = 60;

#[derive(Clone, Copy)]
pub(super) struct Station<'a> {
    pub(super) port: u16,
    pub(super) interface: &'a Interface,
    pub(super) table: &'a Neighbours,
}

/// An ICMP or ICMPv6 message to send.
pub(super) struct Icmp<'a> {
    pub(super) source: IpAddr,
    pub(super) destination: IpAddr,
    pub(super) kind: u8,
    pub(super) rest: [u8; 4],
    pub(super) body: &'a [u8],
}

impl Station<'_> {
    pub(super) fn hop(&self, address: IpAddr) -> Hop {
        Hop { port: self.port, address }
    }

    pub(super) fn answers_for(&self, address: IpAddr) -> bool {
        self.interface.owns(address)
            || self.interface.proxied.iter().any(|range| range.contains(&address))
                && self.is_on_link(address)
                && self.table.kind(self.hop(address)) == Kind::Learned
    }

    /// Whether a host of one of the port's networks can have this address.
    pub(super) fn is_on_link(&self, address: IpAddr) -> bool {
        self.interface.addresses.iter().any(|net| match net {
            IpNet::V4(net) if net.prefix_len() < 31 => {
                IpAddr::from(net.network()) < address && address < IpAddr::from(net.broadcast())
            }
            _ => net.contains(&address),
        })
    }

    /// Whether another station can have this MAC.
    pub(super) fn is_peer(&self, mac: Mac) -> bool {
        !mac.is_group() && mac != Mac::default() && mac != self.interface.mac
    }

    pub(super) fn link_local(&self) -> Option<IpAddr> {
        self.interface.addresses.last().map(IpNet::addr).filter(IpAddr::is_ipv6)
    }

    /// The frame, and where its IP header starts.
    pub(super) fn icmp_frame(&self, to: Mac, message: &Icmp) -> (Vec<u8>, usize) {
        let &Icmp { source, destination, kind, rest, body } = message;
        let ipv6 = source.is_ipv6();
        let ether_type = if ipv6 { ether_type::IPV6 } else { ether_type::IPV4 };
        let link = self.interface.link_header(to, ether_type);
        let addresses = [source, destination].map(Tuple::bits);
        let tuple = Tuple { addresses, ports: [0; 2], protocol: protocol::icmp(ipv6), ipv6 };
        let mut frame = Vec::with_capacity(128);
        build::frame(&mut frame, &link, &tuple, Transport::Icmp { kind, code: 0, rest }, body);
        (frame, link.len())
    }

    pub(super) fn send<T>(&self, mut frame: Vec<u8>, out: &mut impl Outlet<T>) {
        frame.resize(frame.len().max(MIN_FRAME), 0);
        out.send(self.port, &frame);
    }
}
