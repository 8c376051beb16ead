//! By which port a captured frame enters.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use ngfwd_config::{Config, Port};
use ngfwd_dataplane::{Entry, Snapshot};
use ngfwd_wire::{Frame, HeapPacket, Packet, ether_type, ethernet, parse};

use crate::ips;

pub(super) struct Entrances<'a> {
    ports: &'a [Port],
    snapshot: Arc<Snapshot>,
    is_home: Box<dyn Fn(IpAddr) -> bool>,
}

impl<'a> Entrances<'a> {
    pub(super) fn new(config: &'a Config, snapshot: &Arc<Snapshot>) -> Result<Self> {
        Ok(Self {
            ports: &config.ports,
            snapshot: snapshot.clone(),
            is_home: Box::new(ips::options(&config.ips).home_net()?),
        })
    }

    #[inline]
    pub(super) fn choose(&self, interface: Option<&str>, packet: &HeapPacket) -> Entry {
        if self.ports.is_empty() {
            return Entry::Known(0);
        } else if let Some(port) = interface.and_then(|name| self.named(name)) {
            return Entry::Known(port);
        }
        let source = source(packet.frame());
        let routed = source.and_then(|source| self.snapshot.port_towards(source));
        let wire = || (0..).zip(self.ports).find_map(|(first, port)| Some((first, port.peer()?)));
        let side = |(first, second)| if source.is_none_or(&self.is_home) { first } else { second };
        Entry::Guessed(routed.or_else(|| wire().map(side)).unwrap_or(0))
    }

    /// Only the port's own name counts. A capture taken on its Linux interface holds both directions.
    fn named(&self, name: &str) -> Option<usize> {
        self.ports.iter().position(|port| port.name == name)
    }
}

/// That of an IP packet, or the sender's in ARP.
fn source(frame: &[u8]) -> Option<IpAddr> {
    match (parse(frame), ethernet(frame)) {
        (Ok(Frame::Ip(layout) | Frame::Fragment(layout, _)), _) => Some(layout.tuple.source()),
        (_, Ok((ether_type::ARP, _, arp))) => Some((*arp.get(14..)?.first_chunk::<4>()?).into()),
        _ => None,
    }
}
