//! Makes packets of a proxy's segments, as if the other end had sent them through the firewall.

use ngfwd_tcp::Outgoing;
use ngfwd_tls::Desk;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::{Direction, DropReason, Frame, Mac, Packet, Time, Tuple, ether_type, rewrite};

use crate::decryption::{Look, Proxy};
use crate::flow::Flow;
use crate::pipeline::hop::{Neighbour, Onward};
use crate::pipeline::{Arrival, Origin, Output, push};
use crate::table::Entry;
use crate::{Counter, Outcome};

/// Makes a packet of a frame, for a device.
pub(crate) type Allocate<'a, P> = &'a mut dyn FnMut(u16, &[u8]) -> Option<P>;

/// How the segments of one direction leave.
pub(super) struct Way {
    look: Look,
    tuple: Tuple,
    device: u16,
    /// Set while the next hop is unresolved.
    onward: Option<Onward>,
}

impl<P: Packet> Output<P> {
    /// Returns when to call again. Without `buffers`, the frames get theirs as they leave.
    pub(super) fn transmit(
        &mut self,
        entry: &mut Entry<Flow>,
        Proxy { looks, role, .. }: &mut Proxy,
        desk: &mut Desk,
        mut buffers: Option<Allocate<'_, P>>,
        now: Time,
    ) -> Option<Time> {
        let ways = self.ways(entry, looks);
        // A tunnel's path may have turned out narrower since the handshake.
        if entry.value.ingress.iter().any(|&port| self.snapshot.is_tunnel(port)) {
            let largest = self.largest_segment(entry.value.ingress, &entry.near());
            for direction in Direction::BOTH {
                role.socket(direction).into_iter().for_each(|it| it.limit_segments(largest));
            }
        }
        role.transmit(now, &mut desk.pool, &mut |direction, segment| {
            self.send(&entry.value, &ways, direction, segment, &mut buffers, now)
        })
    }

    pub(super) fn ways(
        &mut self,
        entry: &mut Entry<Flow>,
        looks: &[Look; 2],
    ) -> [Result<Way, DropReason>; 2] {
        Direction::BOTH.map(|direction| {
            let (mut look, tuple) =
                (looks[direction.index()].clone(), entry.crossing(direction)[1]);
            if let Some(device) = self.snapshot.port(entry.value.ingress[direction.index()]).peer {
                return Ok(Way { look, tuple, device, onward: None });
            }
            let onward = self.find_hop(entry, direction).map_err(|trouble| trouble.reason())?;
            let (next, unresolved) = match onward.neighbour {
                Neighbour::Known(mac) => (mac, None),
                Neighbour::Unresolved(_) => (Mac::default(), Some(onward)),
            };
            let kind = if tuple.ipv6 { ether_type::IPV6 } else { ether_type::IPV4 };
            let egress = self.snapshot.port(onward.port);
            look.link = build::link([next, egress.mac], egress.vlan, kind).into_iter().collect();
            Ok(Way { look, tuple, device: egress.device, onward: unresolved })
        })
    }

    /// False if there is no buffer. What has no way to go is as good as lost on it.
    pub(super) fn send(
        &mut self,
        flow: &Flow,
        ways: &[Result<Way, DropReason>; 2],
        direction: Direction,
        &Outgoing { sequence, acknowledgement, flags, window, options, payload }: &Outgoing<'_>,
        buffers: &mut Option<Allocate<'_, P>>,
        now: Time,
    ) -> bool {
        let Way { look, tuple, device, onward } = match &ways[direction.index()] {
            Ok(way) => way,
            &Err(reason) => {
                self.tally[Counter::Injected] += 1;
                self.tally[reason] += 1;
                return true;
            }
        };
        let header = Transport::Tcp { sequence, acknowledgement, flags, window, options };
        build::frame_of(&mut self.scratch, &look.link, (tuple, look.class), header, &payload);
        let is_special = flow.splice().is_some() || onward.is_some();
        let layout = is_special.then(|| match ngfwd_wire::parse(&self.scratch) {
            Ok(Frame::Ip(layout)) => Some(layout),
            _ => None,
        });
        if let Some((splice, layout)) = flow.splice().zip(layout.flatten()) {
            rewrite::edit_tcp(&mut self.scratch, &layout, |it| splice.leave(direction, it));
        }
        let port = flow.ingress[direction.index()];
        self.tap.iter_mut().for_each(|tap| tap.copy(&self.scratch, port, now, Outcome::Forwarded));
        let Some(allocate) = buffers else {
            self.made.extend(onward.is_none().then(|| (*device, self.scratch.clone())));
            return true;
        };
        let Some(packet) = allocate(*device, &self.scratch) else { return false };
        self.tally[Counter::Injected] += 1;
        match layout.flatten().filter(|_| onward.is_some()) {
            None => push(&mut self.sent, (*device, packet)),
            Some(layout) => {
                let origin = Origin { port, is_guess: false, clock: now };
                let own = Arrival::new(packet, layout, None, origin);
                self.for_keeper.push_back(Arrival {
                    onward: *onward,
                    is_routed: true,
                    is_own: true,
                    ..own
                });
            }
        }
        true
    }
}
