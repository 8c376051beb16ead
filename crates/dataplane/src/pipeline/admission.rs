//! What the configuration says about a new flow: destination NAT, route, then policy.

use std::net::IpAddr;

use ngfwd_config::ZoneId;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Direction, DropReason, Packet, Tuple, icmp};

use super::Arrival;
use crate::classifier::Question;
use crate::flow;
use crate::ftp::Pinhole;
use crate::policy::{Content, Facts, Ruling};
use crate::routing::{Destination, NextHop};
use crate::{NatChoice, Snapshot};

pub(super) enum Admission {
    Through(Plan),
    /// The packet is for the firewall itself.
    Local(Ruling),
}

pub(super) struct Plan {
    /// Of the packet in hand.
    pub(super) direction: Direction,
    pub(super) real: Tuple,
    /// The ports on the client's side and on the server's.
    pub(super) ingress: [u16; 2],
    /// `None` on a wire, and inside a tunnel.
    pub(super) hop: Option<NextHop>,
    pub(super) ruling: Ruling,
    /// For a connection that another has announced: the source address that it is to leave with.
    pub(super) announced: Option<u128>,
}

impl Plan {
    pub(super) fn question<P: Packet>(
        &self,
        arrival: &Arrival<P>,
        snapshot: &Snapshot,
    ) -> Question<'_> {
        ask(arrival, &self.real, self.ingress.map(|port| snapshot.port(port).zone))
    }
}

fn ask<'a, P: Packet>(
    arrival: &Arrival<P>,
    tuple: &'a Tuple,
    [from, to]: [ZoneId; 2],
) -> Question<'a> {
    Question { from, to, tuple, icmp_type: arrival.datagram().icmp().map(|icmp| icmp.kind()) }
}

#[inline(always)]
fn judge<P: Packet>(
    arrival: &Arrival<P>,
    real: &Tuple,
    zones: [ZoneId; 2],
    snapshot: &Snapshot,
) -> Ruling {
    // The firewall itself carries on no conversation from which to tell.
    let shows_nothing = || !matches!(real.protocol, TCP | UDP) || zones[1] == ZoneId::LOCAL;
    let content = (snapshot.policy.needs_content && shows_nothing())
        .then(|| Content { finding: snapshot.finding_without_payload(real), ..Content::default() });
    let facts = Facts { objects: &snapshot.objects, start: arrival.time(), content };
    snapshot.policy.judge(&ask(arrival, real, zones), &facts)
}

pub(super) fn admit<P: Packet>(
    arrival: &Arrival<P>,
    snapshot: &Snapshot,
) -> Result<Admission, DropReason> {
    let (tuple, port) = (&arrival.layout.tuple, arrival.port);
    let zone = |port| snapshot.port(port).zone;
    let judge = |real, zones| judge(arrival, real, zones, snapshot);
    if let Some(pinhole) = take_pinhole(arrival, snapshot) {
        return announced(arrival, pinhole, snapshot).map(Admission::Through);
    }
    if !arrival.is_routed {
        let peer = arrival.onward.map(|it| it.port).or(snapshot.port(port).peer).unwrap_or(port);
        let direction = flow::first_direction(&arrival.datagram(), snapshot.is_tolerant());
        let (real, ingress) = match direction {
            Direction::ToServer => (*tuple, [port, peer]),
            Direction::ToClient => (tuple.reverse(), [peer, port]),
        };
        let ruling = judge(&real, ingress.map(zone));
        return Ok(Admission::Through(Plan {
            direction,
            real,
            ingress,
            hop: None,
            ruling,
            announced: None,
        }));
    }

    let network = &snapshot.network;
    let local = || Ok(Admission::Local(judge_local(arrival, snapshot)));
    if is_link_local(tuple)
        && network.interface(port).is_some_and(|it| it.owns(tuple.destination()))
    {
        return local();
    }
    if !arrival.port_is_guess {
        let check = network.check_source(port, tuple.source());
        arrival.note(|it| it.source_check = Some(check));
        check?;
    }
    let as_sent = ask(arrival, tuple, [zone(port); 2]);
    let result = snapshot.nat.destination(&as_sent);
    arrival.note(|it| {
        it.destination_nat =
            Some(NatChoice { rule: snapshot.nat.destination_rule(&as_sent), result })
    });
    let real = result?;
    let route = network.route(&real, |_| true);
    arrival.note(|it| it.route = Some(route));
    let Destination::Beyond(best) = route? else { return local() };
    let ruling = self::judge(arrival, &real, [port, best.port].map(zone), snapshot);
    // Within one zone, so that the choice cannot change what policy would have said.
    let uplink = ruling.uplink.filter(|&uplink| network.share_a_zone(uplink, best.port));
    let hop = uplink.and_then(|uplink| network.route_by(&real, uplink)).unwrap_or(best);
    let (direction, ingress) = (Direction::ToServer, [port, hop.port]);
    Ok(Admission::Through(Plan {
        direction,
        real,
        ingress,
        hop: Some(hop),
        ruling,
        announced: None,
    }))
}

/// Where no rule names the firewall, a ping is answered by the addresses of the sender's own zone,
/// and by those of the zones to which it may send one.
#[cold]
pub(super) fn judge_local<P: Packet>(arrival: &Arrival<P>, snapshot: &Snapshot) -> Ruling {
    let (tuple, from) = (&arrival.layout.tuple, snapshot.port(arrival.port).zone);
    let judge = |to| judge(arrival, tuple, [from, to], snapshot);
    let is_visible = || {
        let owner = snapshot.network.port_towards(tuple.destination());
        let to =
            snapshot.port(owner.filter(|_| !is_link_local(tuple)).unwrap_or(arrival.port)).zone;
        to == from || judge(to).refusal.is_none()
    };
    match judge(ZoneId::LOCAL) {
        unnamed @ Ruling { rule: None, .. } if icmp::is_echo_request(tuple) && is_visible() => {
            Ruling { refusal: None, ..unnamed }
        }
        ruling => ruling,
    }
}

/// Whether NAT would give a new flow another destination.
pub(super) fn is_forwarded<P: Packet>(arrival: &Arrival<P>, snapshot: &Snapshot) -> bool {
    let (tuple, zone) = (&arrival.layout.tuple, snapshot.port(arrival.port).zone);
    snapshot.nat.destination(&ask(arrival, tuple, [zone; 2])) != Ok(*tuple)
}

fn is_link_local(tuple: &Tuple) -> bool {
    matches!(tuple.destination(), IpAddr::V6(address) if address.is_unicast_link_local())
}

fn take_pinhole<P: Packet>(arrival: &Arrival<P>, snapshot: &Snapshot) -> Option<Pinhole> {
    let header = arrival.datagram().tcp()?;
    let key = (&arrival.layout.tuple, snapshot.port(arrival.port).wire, arrival.layout.vlans);
    let fits = |pinhole: &Pinhole| {
        arrival.port_is_guess || snapshot.network.share_a_zone(pinhole.ingress[0], arrival.port)
    };
    let opens = header.flags() & (SYN | ACK) == SYN && !arrival.wrapping.is_wrapped;
    opens.then(|| snapshot.pinholes.take(key, arrival.second(), fits))?
}

fn announced<P: Packet>(
    arrival: &Arrival<P>,
    pinhole: Pinhole,
    snapshot: &Snapshot,
) -> Result<Plan, DropReason> {
    let Pinhole { addresses: [source, destination], port, ingress, rule, inspect, .. } = pinhole;
    let mut real = arrival.layout.tuple;
    (real.addresses[1], real.ports[1]) = (destination, port);
    let route = || snapshot.network.route_by(&real, ingress[1]).ok_or(DropReason::NoRoute);
    let hop = arrival.is_routed.then(route).transpose()?;
    let ruling = Ruling::allowing(rule, inspect);
    Ok(Plan { direction: Direction::ToServer, real, ingress, hop, ruling, announced: Some(source) })
}
