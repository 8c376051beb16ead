//! Packets for Linux and from it, by the twins of ports. They have no flows: policy judges each one,
//! unless it answers what Linux has sent.

use std::net::{IpAddr, SocketAddr};

use ngfwd_wire::protocol::{self, TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{
    BURST, Datagram, Direction, DropReason, FlowKey, Frame, Packet, Time, Tuple, ether_type, icmp,
};

use super::admission::{is_forwarded, judge_local};
use super::output::Dropped;
use super::report::Context;
use super::{Arrival, Fate, Origin, Output, Pipeline};
use crate::nat::far_key;
use crate::neighbours::MIN_FRAME;
use crate::routing::Destination;
use crate::table::Second;
use crate::{Counter, Snapshot, Twins};

const DHCP_TO_CLIENT: [u16; 2] = [67, 68];
const NEIGHBOUR_ADVERTISEMENT: u8 = 136;
/// A listener query, and a router solicitation and advertisement.
const FOR_ROUTERS: [u8; 3] = [130, 133, 134];

/// Each has its own share of the rate, so that a flood of one leaves the others alone.
#[derive(Clone, Copy)]
enum Class {
    Answer,
    Served,
    New,
    Link,
}

/// The current second, and what each class has had of it.
#[derive(Default)]
pub(super) struct Allowance(Second, [u32; 4]);

fn lifetime(tuple: &Tuple, snapshot: &Snapshot) -> u32 {
    let timeouts = &snapshot.timeouts;
    let timeout =
        if tuple.protocol == TCP { timeouts.tcp_established } else { timeouts.udp_established };
    timeout.as_secs().try_into().unwrap_or(u32::MAX)
}

/// For what Linux sends: its tuple, and whether such a packet can begin a conversation.
fn conversation_of(frame: &[u8]) -> Option<(Tuple, bool)> {
    let (tuple, flags) = match ngfwd_wire::parse(frame).ok()? {
        Frame::Ip(layout) => {
            (layout.tuple, Datagram { frame, layout: &layout }.tcp().map(|it| it.flags()))
        }
        Frame::Fragment(layout, place) if place.offset == 0 => {
            (Datagram { frame, layout: &layout }.tuple_of_whole()?, None)
        }
        _ => return None,
    };
    let opens = match tuple.protocol {
        TCP => flags.is_some_and(|it| it & (SYN | ACK) == SYN),
        other => other != protocol::icmp(tuple.ipv6) || icmp::is_request(&tuple),
    };
    Some((tuple, opens))
}

impl Twins {
    /// For a TCP connection that Linux began before this process did.
    pub fn note_opened(&self, ends: [SocketAddr; 2], snapshot: &Snapshot, now: Time) {
        let (addresses, ports) = (ends.map(|it| Tuple::bits(it.ip())), ends.map(|it| it.port()));
        let tuple = Tuple { addresses, ports, protocol: TCP, ipv6: ends[0].is_ipv6() };
        self.opened.note(far_key(&tuple), lifetime(&tuple, snapshot), now);
    }
}

impl<P: Packet> Output<P> {
    #[inline(always)]
    pub(super) fn has_twin(&self, port: u16) -> bool {
        self.twins.is_some() && self.snapshot.network.interface(port).is_some_and(|it| it.has_twin)
    }

    /// Whether Linux uses this far tuple, which NAT must then leave alone.
    #[inline]
    pub(super) fn is_hosts(&self, key: FlowKey, now: Time) -> bool {
        self.twins.as_ref().is_some_and(|twins| twins.opened.has(key, now))
    }

    /// For a packet without a flow, at a port with a twin. `None` unless it is for Linux and allowed.
    #[inline(never)]
    pub(super) fn offer_to_host(&mut self, arrival: &Arrival<P>) -> Option<Result<Fate, Dropped>> {
        let (twins, snapshot, tuple) =
            (self.twins.as_ref()?, &*self.snapshot, &arrival.layout.tuple);
        let (network, datagram, now) = (&snapshot.network, arrival.datagram(), arrival.clock);
        let interface = network.interface(arrival.port).filter(|_| arrival.is_routed)?;
        let route = || network.route(tuple, |_| true);
        // The offer of an address is sent to that address, which may be on any network.
        let is_passing = || {
            interface.addresses.iter().any(|it| it.addr().is_ipv4())
                && matches!(route(), Ok(Destination::Beyond(hop)) if hop.port != arrival.port)
                && network.check_source(arrival.port, tuple.source()).is_ok()
        };
        let is_lease = (tuple.protocol, tuple.ports, tuple.ipv6) == (UDP, DHCP_TO_CLIENT, false)
            && !is_passing();
        let is_on_link = is_lease || interface.owns(tuple.destination());
        let is_local = is_on_link || route() == Ok(Destination::Local);
        if !is_local || snapshot.blocks.cover(tuple) {
            return None;
        }
        let role = datagram.icmp().map(|it| it.role());
        let key = match datagram.quoted() {
            Some((sent, _)) if sent.source() == tuple.destination() => far_key(&sent),
            _ => far_key(tuple),
        };
        let is_link_local = matches!(tuple.source(), IpAddr::V6(it) if it.is_unicast_link_local());
        if !is_lease && !is_link_local {
            network.check_source(arrival.port, tuple.source()).ok()?;
        }
        let is_served = twins.served.has(key, now);
        let class = if twins.opened.has(key, now) && role != Some(icmp::Role::Request) {
            Class::Answer
        } else if role == Some(icmp::Role::Error) {
            is_served.then_some(Class::Served)?
        } else if role.is_some() || is_forwarded(arrival, snapshot) {
            // Pings are answered here, and probes are the firewall's own.
            return None;
        } else {
            let ruling = Some(judge_local(arrival, snapshot)).filter(|it| it.refusal.is_none())?;
            if !is_served {
                snapshot.policy.count_hit(self.worker, &ruling);
            }
            if is_served { Class::Served } else { Class::New }
        };
        let passed = self.pass_to_host(arrival, class);
        if let (Some(twins), Ok(()), Class::Served | Class::New) = (&self.twins, passed, class) {
            twins.served.note(key, lifetime(tuple, &self.snapshot), now);
        }
        Some(self.conclude(arrival, passed))
    }

    /// For IP that is sent to a group.
    fn offer_group_to_host(&mut self, arrival: &Arrival<P>) -> Result<Fate, Dropped> {
        let ruling = judge_local(arrival, &self.snapshot);
        if self.snapshot.blocks.cover(&arrival.layout.tuple) {
            return Err(self.refuse(arrival, None, DropReason::AddressBlocked));
        } else if ruling.rule.is_none() {
            // The usual chatter of a link is not worth an event.
            return Err(self.count_drop(arrival, DropReason::NotForUs));
        }
        self.snapshot.policy.count_hit(self.worker, &ruling);
        if let Some(reason) = ruling.refusal {
            let context = (Context::Refused(ruling.rule), Direction::ToServer);
            return Err(self.refuse(arrival, Some(context), reason));
        }
        let passed = self.pass_to_host(arrival, Class::New);
        self.conclude(arrival, passed)
    }

    /// For a frame that the keeper has accepted. That answers for the addresses, so Linux is told
    /// only what others say of theirs.
    pub(super) fn copy_to_host(&mut self, arrival: &Arrival<P>) {
        let frame = arrival.packet.frame();
        let is_wanted = match (ngfwd_wire::ethernet(frame), arrival.layout.tuple.ipv6) {
            (Ok((ether_type::ARP, _, arp)), _) => {
                arp.first_chunk::<28>().is_some_and(|arp| arp[7] == 2 || arp[14..18] == arp[24..])
            }
            (_, true) => match arrival.datagram().icmp().map(|it| it.kind()) {
                Some(kind) if FOR_ROUTERS.contains(&kind) => {
                    judge_local(arrival, &self.snapshot).refusal.is_none()
                }
                kind => kind == Some(NEIGHBOUR_ADVERTISEMENT),
            },
            _ => false,
        };
        if is_wanted {
            _ = self.pass_to_host(arrival, Class::Link);
        }
    }

    fn conclude(
        &mut self,
        arrival: &Arrival<P>,
        passed: Result<(), DropReason>,
    ) -> Result<Fate, Dropped> {
        passed.map(|()| self.consume(arrival)).map_err(|reason| self.refuse(arrival, None, reason))
    }

    fn pass_to_host(&mut self, arrival: &Arrival<P>, class: Class) -> Result<(), DropReason> {
        if arrival.second() > self.allowance.0 {
            self.allowance = Allowance(arrival.second(), [0; 4]);
        }
        let (rate, used) = (self.snapshot.host_rate, &mut self.allowance.1[class as usize]);
        let share =
            if matches!(class, Class::New | Class::Link) { rate.div_ceil(10) } else { rate };
        let twins = self.twins.as_ref().filter(|_| *used < share).ok_or(DropReason::HostLimit)?;
        let frame = arrival.datagram().frame;
        let (kind, _, payload) = ngfwd_wire::ethernet(frame)?;
        let addresses = frame.get(..12).ok_or(DropReason::Truncated)?;
        let untagged = [addresses, &kind.to_be_bytes(), payload].concat();
        twins.to_host.push((arrival.port, untagged)).or(Err(DropReason::HostLimit))?;
        *used += 1;
        self.tally[Counter::ToHost] += 1;
        Ok(())
    }
}

impl<P: Packet> Pipeline<P> {
    /// For a frame that is sent to a group, at a port with a twin.
    #[cold]
    pub(super) fn admit_for_group(&mut self, packet: P, frame: Frame, origin: Origin) {
        let Frame::Ip(layout) = frame else {
            return self.out.count_raw_drop(
                &packet,
                origin.port,
                origin.clock,
                DropReason::NotForUs,
            );
        };
        let arrival = Arrival { is_routed: true, ..Arrival::new(packet, layout, None, origin) };
        _ = self.out.screen(&arrival).and_then(|()| self.out.offer_group_to_host(&arrival));
    }

    /// Sends some of what Linux has. One worker does that, which keeps it in order.
    #[inline]
    pub(crate) fn send_for_host(&mut self, now: Time) -> bool {
        let out = &mut self.out;
        let Some(twins) = out.twins.as_ref().filter(|_| out.worker == 0) else { return false };
        let before = out.made.len();
        for (port, mut frame) in std::iter::from_fn(|| twins.from_host.pop()).take(BURST) {
            if let Some((tuple, opens)) = conversation_of(&frame) {
                let key = far_key(&tuple);
                if opens && (tuple.protocol == TCP || !twins.served.has(key, now))
                    || twins.opened.has(key, now)
                {
                    twins.opened.note(key, lifetime(&tuple, &out.snapshot), now);
                }
            }
            let Some(plan) = out.snapshot.ports.get(usize::from(port)) else { continue };
            frame.resize(frame.len().max(MIN_FRAME), 0);
            if plan.vlan != 0 {
                frame.splice(12..12, [0x8100, plan.vlan].into_iter().flat_map(u16::to_be_bytes));
            }
            out.made.push((plan.device, frame));
        }
        out.tally[Counter::FromHost] += (out.made.len() - before) as u64;
        out.made.len() > before
    }
}
