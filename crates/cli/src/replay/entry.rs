//! By which port a captured frame enters.

use std::net::IpAddr;

use anyhow::Result;
use ngfwd_config::{Config, Port};
use ngfwd_dataplane::Entry;
use ngfwd_wire::{Frame, HeapPacket, Packet, parse};

use crate::ips;

pub(super) struct Entrances<'a> {
    ports: &'a [Port],
    is_home: Box<dyn Fn(IpAddr) -> bool>,
}

impl<'a> Entrances<'a> {
    pub(super) fn new(config: &'a Config) -> Result<Self> {
        Ok(Self { ports: &config.ports, is_home: Box::new(ips::options(&config.ips).home_net()?) })
    }

    #[inline]
    pub(super) fn choose(&self, interface: Option<&str>, packet: &HeapPacket) -> Entry {
        let Some(first) = self.ports.first() else { return Entry::Known(0) };
        if let Some(port) = interface.and_then(|name| self.named(name)) {
            return Entry::Known(port);
        }
        match parse(packet.frame()) {
            Ok(Frame::Ip(layout) | Frame::Fragment(layout, _))
                if !(self.is_home)(layout.tuple.source()) =>
            {
                Entry::Guessed(first.peer().unwrap_or(0))
            }
            _ => Entry::Guessed(0),
        }
    }

    /// Only the port's own name counts. A capture taken on its Linux interface holds both directions.
    fn named(&self, name: &str) -> Option<usize> {
        self.ports.iter().position(|port| port.name == name)
    }
}
