//! A parsed packet on its way to a verdict.

use ngfwd_wire::{Datagram, FlowKey, Fragment, Layout, Packet, RxChecksum, Time, rss};

use crate::defrag;
use crate::table::{self, Second};

pub(super) enum Kind<P> {
    Plain,
    Fragment(Fragment),
    /// The arrival's own packet is the fragment that came last.
    Reassembled(Box<Whole<P>>),
}

pub(super) struct Whole<P> {
    pub(super) frame: Vec<u8>,
    /// The other fragments, in order of arrival.
    pub(super) earlier: Vec<P>,
}

pub(crate) struct Arrival<P> {
    pub(super) packet: P,
    pub(super) layout: Layout,
    pub(super) kind: Kind<P>,
    pub(super) port: u16,
    /// A capture did not say, so the port proves nothing about the sender.
    pub(super) port_is_guess: bool,
    /// The steering hash.
    pub(super) hash: u32,
    /// The receiving worker's. It travels along so that timers do not depend on who is ahead.
    pub(crate) clock: Time,
}

impl<P> Arrival<P> {
    #[inline]
    pub(super) fn bucket(&self) -> usize {
        rss::bucket(self.hash)
    }

    #[inline]
    pub(super) fn second(&self) -> Second {
        table::second(self.clock)
    }

    #[inline]
    fn earlier(&self) -> &[P] {
        match &self.kind {
            Kind::Reassembled(whole) => &whole.earlier,
            _ => &[],
        }
    }

    /// How many received packets share this arrival's fate.
    #[inline]
    pub(crate) fn packets(&self) -> u64 {
        1 + self.earlier().len() as u64
    }
}

impl<P: Packet> Arrival<P> {
    #[inline]
    pub(super) fn new(
        packet: P,
        layout: Layout,
        kind: Kind<P>,
        port: u16,
        port_is_guess: bool,
        clock: Time,
    ) -> Self {
        Self { packet, layout, kind, port, port_is_guess, hash: 0, clock }
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        self.packet.prefetch();
    }

    #[inline]
    pub(super) fn datagram(&self) -> Datagram<'_> {
        let frame = match &self.kind {
            Kind::Reassembled(whole) => &whole.frame,
            _ => self.packet.frame(),
        };
        Datagram { frame, layout: &self.layout }
    }

    /// The time that inspection and events see.
    #[inline]
    pub(super) fn time(&self) -> Time {
        self.packet.timestamp().unwrap_or(self.clock)
    }

    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        let earlier: usize = self.earlier().iter().map(|packet| packet.frame().len()).sum();
        (earlier + self.packet.frame().len()) as u64
    }

    /// The steering hash, the table key, and whether the tuple is the reverse of the key's.
    /// An ICMP error goes where the packet that it quotes went.
    #[inline]
    pub(super) fn identify(&self, wire: u16) -> (u32, FlowKey, bool) {
        let layout = &self.layout;
        if let Kind::Fragment(Fragment { id, .. }) = self.kind {
            let key = defrag::key(layout, id, self.port);
            return (rss::fragment_hash(&layout.tuple, id), key, false);
        }
        let quoted = if layout.tuple.has_ports() { None } else { self.datagram().quoted() };
        let tuple = quoted.as_ref().map_or(&layout.tuple, |(tuple, _)| tuple);
        let (key, reversed) = FlowKey::new(tuple, wire, layout.vlans);
        (rss::hash(tuple), key, reversed)
    }

    #[inline]
    pub(super) fn checksums_are_valid(&self) -> bool {
        let datagram = self.datagram();
        match self.kind {
            Kind::Plain if self.packet.rx_checksum() == RxChecksum::Good => true,
            _ => datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid(),
        }
    }
}
