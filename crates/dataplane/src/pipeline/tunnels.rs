//! Packets inside other packets. The outer one is judged first, as any packet is; the inner one
//! then starts down the same path, and its fate is that of the frame.

use ngfwd_wire::protocol::UDP;
use ngfwd_wire::tunnel::{self, Inner};
use ngfwd_wire::{Direction, DropReason, Frame, Packet};

use super::{Arrival, Pipeline};
use crate::{Counter, Snapshot};

/// Headers and padding around an inner packet. More than this could hide something.
const MAX_OVERHEAD: usize = 128;

/// How an allowed packet's payload is dealt with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cargo {
    Plain,
    /// It is judged as the packet that it is.
    Packet,
    /// It is inspected as plain payload too.
    Doubtful,
}

impl Cargo {
    #[inline(always)]
    pub(super) fn of<P: Packet>(
        arrival: &Arrival<P>,
        direction: Direction,
        snapshot: &Snapshot,
    ) -> Result<Self, DropReason> {
        if tunnel::is_likely(&arrival.layout.tuple) {
            Self::of_tunnel(arrival, direction, snapshot)
        } else {
            Ok(Self::Plain)
        }
    }

    #[inline(never)]
    fn of_tunnel<P: Packet>(
        arrival: &Arrival<P>,
        direction: Direction,
        snapshot: &Snapshot,
    ) -> Result<Self, DropReason> {
        let outer = arrival.datagram();
        let layout = match tunnel::open(&outer, arrival.wrapping, snapshot.tunnel_options()) {
            Ok(Some(Inner { frame: Frame::Ip(layout) | Frame::Fragment(layout, _), .. })) => layout,
            // The far end might read what we cannot, and policy would then have had no say.
            Err(reason) if !snapshot.is_tolerant() => return Err(reason),
            _ => return Ok(Self::Plain),
        };
        // A client may have picked a tunnel's port as its own, to talk some other protocol.
        let is_reply = outer.layout.tuple.protocol == UDP
            && direction == Direction::ToClient
            && outer.layout.tuple.ports[0] != outer.layout.tuple.ports[1];
        let inner = ngfwd_wire::Datagram { layout: &layout, ..outer };
        let is_padded = outer.payload().len() > inner.ip_packet().len() + MAX_OVERHEAD;
        Ok(if is_reply || is_padded { Self::Doubtful } else { Self::Packet })
    }
}

impl<P: Packet> Pipeline<P> {
    /// Sends the inner packets of the tunnelled ones that a burst has allowed on their way.
    #[inline(never)]
    pub(super) fn open_tunnels(&mut self) {
        while let Some(mut outer) = self.out.tunnelled.pop_front() {
            // Its ends name the tunnel, and only the real ones are the same both ways.
            outer.layout.tuple = outer.real_tuple();
            let options = self.out.snapshot.tunnel_options();
            match tunnel::open(&outer.datagram(), outer.wrapping, options) {
                Ok(Some(inner)) => self.enter(outer, inner),
                _ => _ = self.out.count_drop(&outer, DropReason::BadIpHeader),
            }
        }
    }

    /// Takes a frame that is not plain IP, with the Ethernet type or the fault that `parse` found.
    #[inline(never)]
    pub(super) fn admit_unusual(
        &mut self,
        arrival: Arrival<P>,
        peer: u16,
        found: Result<u16, DropReason>,
    ) {
        let snapshot = &self.out.snapshot;
        match (tunnel::open_frame(arrival.packet.frame(), snapshot.tunnel_options()), found) {
            (Ok(Some(inner)), _) => self.enter(arrival, inner),
            (Ok(None), Ok(kind))
                if !snapshot.ethertypes.contains(&kind) && !snapshot.is_tolerant() =>
            {
                self.out.count_drop(&arrival, DropReason::NotIp);
            }
            (Ok(None), Ok(_)) => self.out.pass_along(arrival, peer),
            (Err(reason), _) | (_, Err(reason)) => _ = self.out.count_drop(&arrival, reason),
        }
    }

    fn enter(&mut self, outer: Arrival<P>, Inner { frame, wrapping, is_mirrored }: Inner) {
        let (layout, place) = match frame {
            Frame::Ip(layout) => (layout, None),
            Frame::Fragment(layout, place) => (layout, Some(place)),
            Frame::LinkControl | Frame::Other(_) => {
                self.out.count_drop(&outer, DropReason::NotIp);
                return;
            }
        };
        self.out.tally[Counter::Unwrapped] += u64::from(wrapping.is_wrapped);
        let port_is_guess = outer.port_is_guess || is_mirrored;
        self.accept(Arrival {
            layout,
            place,
            wrapping,
            port_is_guess,
            is_routed: false,
            redirect: None,
            ..outer
        });
    }
}
