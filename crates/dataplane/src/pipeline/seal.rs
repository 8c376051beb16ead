//! Encrypts what has been routed to tunnels, and sends it to their peers.

use std::mem::take;
use std::ops::Range;

use arrayvec::ArrayVec;
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{
    BURST, DropReason, Frame, Marks, Outline, Packet, Time, Tuple, build, ether_type, prefetch,
};

use super::{Arrival, Origin, Output, Pipeline, push};
use crate::neighbours::Adjacency;
use crate::vpn::{self, Cargo, Departure, Exit, Message};

pub(super) type Checked<P> = ArrayVec<(P, Cargo), BURST>;

/// How many packets ahead an SA starts to load.
const LEAD: usize = 3;
/// Up to this many, a stable sort takes its memory from the stack.
const SORTED_AT_ONCE: usize = 2 * BURST;

impl<P: Packet> Pipeline<P> {
    /// Leaves the packets in `sent`, or waiting for a device, their turn, or their next hop.
    #[inline(never)]
    pub(crate) fn seal(&mut self, now: Time) {
        if !self.out.snapshot.wireguard.is_empty() {
            self.seal_wireguard(now);
        }
        let Self { vpn: Some(vpn), out, .. } = self else { return };
        let mut all = take(&mut out.for_tunnels);
        if vpn.turns.is_some() {
            // Workers that share an SA pay for each run, so runs should be long.
            all.chunks_mut(SORTED_AT_ONCE).for_each(|chunk| chunk.sort_by_key(|it| it.0));
        }
        let is_mixed = all.first().map(|it| it.0) != all.last().map(|it| it.0);
        if is_mixed {
            all.iter().filter_map(|it| vpn.exits.get(usize::from(it.0))).for_each(prefetch);
        }
        let (mut packets, epoch) = (all.drain(..), out.snapshot.epoch());
        while let Some(&(port, _)) = packets.as_slice().first() {
            if let Some((later, _)) = packets.as_slice().get(LEAD).filter(|it| it.0 != port)
                && let Some(Some(exit)) = vpn.exits.get(usize::from(*later))
            {
                exit.prefetch();
            }
            let count = packets.as_slice().iter().take(BURST).take_while(|it| it.0 == port).count();
            let run = packets.by_ref().take(count).map(|it| it.1);
            let origin = Origin { port, is_guess: false, clock: now };
            let Some(Some(exit)) = vpn.exits.get_mut(usize::from(port)) else {
                let is_tunnel = out.snapshot.is_tunnel(port);
                let reason = if is_tunnel { DropReason::TunnelDown } else { DropReason::NoRoute };
                run.for_each(|packet| out.refuse_frame(packet, origin, reason));
                continue;
            };
            if let Some(offload) = &mut vpn.offload {
                out.offload_run(exit, offload, run, origin, epoch);
                continue;
            }
            let before = out.sent.len();
            if let Some(numbers) = out.seal_run(exit, run, origin, epoch)
                && let Some(turns) = &mut vpn.turns
            {
                turns.queue(exit.sending.clone(), numbers, out.sent.drain(before..), now);
            }
        }
        drop(packets);
        out.for_tunnels = all;
        self.collect_offloaded(now);
        self.follow_up();
    }

    /// Sends a datagram of the firewall's own, in a buffer that `allocate` finds.
    #[cold]
    pub(crate) fn send_message(
        &mut self,
        Message { local, remote, payload }: &Message,
        class: u8,
        allocate: impl FnOnce(&[u8]) -> Option<P>,
        now: Time,
    ) {
        let (out, ipv6) = (&mut self.out, local.is_ipv6());
        let (addresses, ports) =
            ([local, remote].map(|it| Tuple::bits(it.ip())), [local.port(), remote.port()]);
        let tuple = Tuple { addresses, ports, protocol: UDP, ipv6 };
        build::frame(
            &mut out.scratch,
            &build::ethernet(ipv6),
            &tuple,
            build::Transport::Udp,
            payload,
        );
        let id = out.tally[crate::Counter::Injected] as u16;
        let marks = Marks { class, ttl: 64, id, may_fragment: true };
        Outline::write(&mut out.scratch[vpn::LINK..], &tuple, marks);
        out.tally[crate::Counter::Injected] += 1;
        match allocate(&out.scratch) {
            Some(packet) => out.send_own(packet, Origin { port: 0, is_guess: false, clock: now }),
            None => out.tally[DropReason::NoBuffer] += 1,
        }
        self.follow_up();
    }
}

impl<P: Packet> Output<P> {
    /// Returns the sequence numbers that it has used up.
    #[inline(always)]
    fn seal_run(
        &mut self,
        exit: &mut Exit,
        run: impl Iterator<Item = P>,
        origin: Origin,
        epoch: u32,
    ) -> Option<Range<u64>> {
        let mut checked = Checked::new();
        let (numbers, departure) = self.number(exit, run, &mut checked, origin, epoch)?;
        for (sequence, (mut packet, cargo)) in (numbers.start..).zip(checked.drain(..)) {
            match exit.seal(&mut packet, cargo, sequence, &departure) {
                Ok(()) => self.depart(packet, &departure, origin),
                Err(reason) => self.refuse_frame(packet, origin, reason),
            }
        }
        Some(numbers)
    }

    /// Leaves in `checked` the packets that the SA takes, and reserves a number for each.
    #[inline(always)]
    pub(super) fn number(
        &mut self,
        exit: &mut Exit,
        run: impl Iterator<Item = P>,
        checked: &mut Checked<P>,
        origin: Origin,
        epoch: u32,
    ) -> Option<(Range<u64>, Departure)> {
        let mut bytes = 0;
        for packet in run {
            match exit.check(packet.frame()) {
                Ok(cargo) => {
                    bytes += usize::from(cargo.length);
                    checked.push((packet, cargo));
                }
                Err(reason) => self.refuse_frame(packet, origin, reason),
            }
        }
        let count = Some(checked.len()).filter(|&count| count > 0)?;
        let start = exit
            .way
            .follow(&exit.outer, &self.snapshot, epoch)
            .and_then(|way| Ok((way, exit.reserve(count, bytes).ok_or(DropReason::SaExpired)?)));
        let ((port, next), first) = match start {
            Ok(start) => start,
            Err(reason) => {
                checked.drain(..).for_each(|(packet, _)| self.refuse_frame(packet, origin, reason));
                return None;
            }
        };
        let egress = self.snapshot.port(port);
        let kind = if exit.outer.ipv6 { ether_type::IPV6 } else { ether_type::IPV4 };
        let departure = Departure {
            link: build::link([next.unwrap_or_default(), egress.mac], egress.vlan, kind),
            device: egress.device,
            mtu: egress.mtu.into(),
            is_resolved: next.is_some(),
        };
        Some((first..first + count as u64, departure))
    }

    #[inline(always)]
    pub(super) fn depart(&mut self, mut packet: P, departure: &Departure, origin: Origin) {
        let Departure { link, device, mtu, is_resolved } = departure;
        // Of a known length, the copy is two moves.
        match (packet.frame_mut(), <&[u8; vpn::LINK]>::try_from(&**link)) {
            (frame, Ok(untagged)) => frame[..vpn::LINK].copy_from_slice(untagged),
            (frame, Err(_)) => frame[..link.len()].copy_from_slice(link),
        }
        if *is_resolved && packet.frame().len() <= link.len() + mtu {
            push(&mut self.sent, (*device, packet));
        } else {
            self.send_own(packet, origin);
        }
    }

    /// Routes a packet that is the firewall's own, never by a tunnel. It may be cut into fragments,
    /// or wait for its next hop.
    #[cold]
    pub(super) fn send_own(&mut self, packet: P, origin: Origin) {
        let found = ngfwd_wire::parse(packet.frame()).and_then(|frame| match frame {
            Frame::Ip(layout) => Ok((layout, self.snapshot.network.route_outside(&layout.tuple)?)),
            _ => Err(DropReason::NotIp),
        });
        match found {
            Ok((layout, hop)) => {
                let onward = Some(self.onward(hop, layout.tuple, &mut Adjacency::default()));
                let arrival =
                    Arrival::new(packet, layout, None, Origin { port: hop.port, ..origin });
                self.forward(Arrival { onward, is_routed: true, is_own: true, ..arrival });
            }
            Err(reason) => self.refuse_frame(packet, origin, reason),
        }
    }
}
