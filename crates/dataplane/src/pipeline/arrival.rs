//! A parsed packet on its way to a verdict.

use ngfwd_wire::tunnel::Wrapping;
use ngfwd_wire::{Datagram, FlowKey, Fragment, Layout, Packet, RxChecksum, Time, rss};

use crate::table::{self, Second};

/// A datagram that was put together. The arrival's own packet is the one that came last.
pub(super) struct Whole<P> {
    pub(super) frame: Vec<u8>,
    /// The packets of the other fragments, in order of arrival.
    pub(super) earlier: Vec<P>,
}

pub(crate) struct Arrival<P> {
    pub(super) packet: P,
    /// Of the innermost packet found so far.
    pub(super) layout: Layout,
    /// Set if that is a fragment.
    pub(super) place: Option<Fragment>,
    pub(super) wrapping: Wrapping,
    pub(super) whole: Option<Box<Whole<P>>>,
    pub(super) port: u16,
    /// A capture did not say, so the port proves nothing about the sender.
    pub(super) port_is_guess: bool,
    /// The receiving worker's. It travels along so that timers do not depend on who is ahead.
    pub(crate) clock: Time,
}

impl<P> Arrival<P> {
    #[inline]
    pub(super) fn second(&self) -> Second {
        table::second(self.clock)
    }

    #[inline]
    fn earlier(&self) -> &[P] {
        self.whole.as_ref().map_or(&[], |whole| &whole.earlier)
    }

    /// Whether the layout describes the frame as the device saw it.
    #[inline]
    pub(super) fn is_as_received(&self) -> bool {
        self.whole.is_none() && self.place.is_none() && !self.wrapping.is_wrapped
    }

    /// The received packets, in order of arrival.
    pub(super) fn into_packets(self) -> impl Iterator<Item = P> {
        self.whole.into_iter().flat_map(|whole| whole.earlier).chain([self.packet])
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
        place: Option<Fragment>,
        port: u16,
        port_is_guess: bool,
        clock: Time,
    ) -> Self {
        let wrapping = Wrapping::default();
        Self { packet, layout, place, wrapping, whole: None, port, port_is_guess, clock }
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        self.packet.prefetch();
    }

    #[inline]
    pub(super) fn datagram(&self) -> Datagram<'_> {
        let frame = match &self.whole {
            Some(whole) => &whole.frame,
            None => self.packet.frame(),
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

    /// A whole packet's bucket and flow key, and whether its tuple is the reverse of the key's.
    /// An ICMP error goes where the packet that it quotes went.
    #[inline(always)]
    pub(super) fn identify(&self, wire: u16) -> (usize, FlowKey, bool) {
        let layout = &self.layout;
        let quoted = if layout.tuple.has_ports() { None } else { self.datagram().quoted() };
        let tuple = quoted.as_ref().map_or(&layout.tuple, |(tuple, _)| tuple);
        let (key, reversed) = FlowKey::new(tuple, wire, layout.vlans);
        (rss::bucket(rss::hash(tuple)), key.within(self.wrapping.id), reversed)
    }

    /// Whether the NIC should have computed our hash for this packet, and did not.
    pub(super) fn contradicts_rss(&self) -> bool {
        let tuple = &self.layout.tuple;
        let comparable = self.is_as_received() && tuple.has_ports();
        comparable && self.packet.rss_hash().is_some_and(|hash| hash != rss::hash(tuple))
    }

    #[inline]
    pub(super) fn checksums_are_valid(&self) -> bool {
        let datagram = self.datagram();
        self.is_as_received() && self.packet.rx_checksum() == RxChecksum::Good
            || datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid()
    }
}
