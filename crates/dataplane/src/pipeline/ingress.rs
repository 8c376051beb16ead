//! Sorts a port's frames into those for policy, those for the link itself, and the rest.

use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{DropReason, Frame, Layout, Mac, Packet, Time, ether_type, tunnel};

use super::{Arrival, Pipeline};
use crate::Snapshot;
use crate::routing::Interface;

/// Inspection follows FTP's announcements whether or not any port is set to open pinholes.
const FTP_PORT: u16 = 21;

/// Where and when a packet came in.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) port: u16,
    /// A capture did not say, so the port proves nothing about the sender.
    pub(crate) is_guess: bool,
    /// It drives timers, and never steps back.
    pub(crate) clock: Time,
}

impl<P: Packet> Pipeline<P> {
    #[inline(never)]
    pub(super) fn admit(&mut self, packet: P, origin: Origin) {
        let out = &mut self.out;
        let peer = match out.snapshot.ports.get(usize::from(origin.port)).map(|plan| plan.peer) {
            Some(Some(peer)) => peer,
            Some(None) => return self.admit_routed(packet, origin),
            None => {
                return out.count_raw_drop(&packet, origin.port, origin.clock, DropReason::NoRoute);
            }
        };
        let unparsed = |packet| Arrival::new(packet, Layout::default(), None, origin);
        match ngfwd_wire::parse(packet.frame()) {
            Ok(Frame::Ip(layout)) => self.stage(Arrival::new(packet, layout, None, origin)),
            Ok(Frame::Fragment(layout, at)) => {
                self.accept(Arrival::new(packet, layout, Some(at), origin))
            }
            Ok(Frame::LinkControl) => out.pass_along(unparsed(packet), peer),
            Ok(Frame::Other(ethertype)) => {
                self.admit_unusual(unparsed(packet), peer, Ok(ethertype))
            }
            Err(reason) => self.admit_unusual(unparsed(packet), peer, Err(reason)),
        }
    }

    #[inline(never)]
    fn admit_routed(&mut self, packet: P, origin: Origin) {
        let sorted = sort(packet.frame(), origin.port, &self.out.snapshot, self.out.is_live());
        let (port, frame, is_for_keeper) = match sorted {
            Ok((port, frame, Reader::Group)) => {
                return self.admit_for_group(packet, frame, Origin { port, ..origin });
            }
            Ok((port, frame, reader)) => (port, frame, reader == Reader::Keeper),
            Err(reason) => {
                return self.out.count_raw_drop(&packet, origin.port, origin.clock, reason);
            }
        };
        let arrival = |mut layout: Layout, place| {
            // The tag has chosen the port, and is no part of a flow that crosses between two.
            layout.vlans = [0; 3];
            let arrival = Arrival::new(packet, layout, place, Origin { port, ..origin });
            Arrival { is_routed: true, is_for_keeper, ..arrival }
        };
        match frame {
            // Staged at once, the usual arrival is built in its place.
            Frame::Ip(layout) if !is_for_keeper => self.stage(arrival(layout, None)),
            Frame::Ip(layout) => self.accept(arrival(layout, None)),
            Frame::Fragment(layout, place) => self.accept(arrival(layout, Some(place))),
            _ => self.accept(arrival(Layout::default(), None)),
        }
    }

    /// Takes a packet that has been parsed already, here or by another worker.
    pub(crate) fn accept(&mut self, arrival: Arrival<P>) {
        match arrival.place {
            _ if arrival.is_for_keeper => {
                // A capture's earlier packets must not learn from this one.
                self.run();
                self.keep(arrival);
            }
            _ if arrival.is_sealed => self.accept_sealed(arrival),
            _ if arrival.leg.is_some() => self.accept_for_peer(arrival),
            Some(place) => self.collect(arrival, place),
            None => self.stage(arrival),
        }
    }

    /// Whether `frame` may take more than one hop between workers, or change what others find.
    pub(crate) fn may_race(frame: &[u8], snapshot: &Snapshot) -> bool {
        match ngfwd_wire::parse(frame) {
            _ if snapshot.ports.iter().any(|plan| plan.peer.is_none()) => true,
            Ok(Frame::Ip(Layout { tuple, .. })) => {
                tunnel::is_likely(&tuple)
                    || tuple.protocol == TCP && tuple.ports.contains(&FTP_PORT)
                    || snapshot.is_ftp(&tuple)
                    || snapshot.is_ftp(&tuple.reverse())
            }
            Ok(Frame::LinkControl) => false,
            Ok(Frame::Fragment(..) | Frame::Other(_)) | Err(_) => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Router,
    /// It is about neighbours.
    Keeper,
    /// It is sent to a group, to which the port's twin may belong.
    Group,
}

/// The port that a frame is for, what it holds, and who is to read that.
#[inline(always)]
fn sort(
    bytes: &[u8],
    port: u16,
    snapshot: &Snapshot,
    is_live: bool,
) -> Result<(u16, Frame, Reader), DropReason> {
    let (ether_type, [vlan, inner, _], _) = ngfwd_wire::ethernet(bytes)?;
    let network = &snapshot.network;
    let device = network.interface(port).map_or(port, |it| it.device);
    let port = if vlan == 0 { Some(port) } else { network.tagged(device, vlan) };
    let port = port.filter(|_| inner == 0).ok_or(DropReason::NotForUs)?;
    let addressee = Mac(bytes.first_chunk().copied().unwrap_or_default());
    // A capture was not sent to the MAC addresses that replay makes up.
    let is_ours = |it: &Interface| it.mac == addressee || !is_live;
    if !addressee.is_group() && !network.interface(port).is_some_and(is_ours) {
        return Err(DropReason::NotForUs);
    }
    let frame = ngfwd_wire::parse(bytes)?;
    let is_for_keeper = match &frame {
        Frame::Ip(layout) if layout.tuple.ipv6 => {
            let icmp = ngfwd_wire::Datagram { frame: bytes, layout }.icmp();
            icmp.is_some_and(|icmp| matches!(icmp.kind(), 130..=137 | 143))
        }
        Frame::Ip(_) | Frame::Fragment(..) => false,
        _ if ether_type == ether_type::ARP => true,
        _ => return Err(DropReason::NotIp),
    };
    let reader = match (is_for_keeper, addressee.is_group()) {
        (true, _) => Reader::Keeper,
        (_, false) => Reader::Router,
        _ if is_live && network.interface(port).is_some_and(|it| it.has_twin) => Reader::Group,
        _ => return Err(DropReason::NotForUs),
    };
    Ok((port, frame, reader))
}
