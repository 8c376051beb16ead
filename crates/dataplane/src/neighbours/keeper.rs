//! Answers neighbours, learns from them, and resolves next hops.

use std::mem::swap;
use std::net::IpAddr;
use std::sync::Arc;

use ngfwd_config::Gateway;
use ngfwd_wire::DropReason::{self, BadNeighbourMessage, NeighbourUnreachable, NoFlow};
use ngfwd_wire::{Datagram, Frame, Mac, Time, parse};

use super::announcements::Announcer;
use super::cache::{Cache, Chore};
use super::message::{Claim, Message, Request};
use super::pending::Pending;
use super::probes::{self, Prober};
use super::station::Station;
use super::table::Kind;
use super::{Hop, Neighbour, Neighbours, Outlet, TICK, arp, discovery};
use crate::routing::{Health, Interface};

/// Over all ports.
const ANNOUNCEMENTS_PER_TICK: usize = 64;

/// The table's one writer. It holds items of type `T` until their next hops are resolved.
pub(crate) struct Keeper<T> {
    due: Time,
    links: Links,
    known: Known<T>,
    /// By port.
    announcers: Box<[Announcer]>,
    gateways: Box<[Hop]>,
    probers: Box<[Prober]>,
}

/// What the keeper shares with the workers.
struct Links {
    table: Arc<Neighbours>,
    interfaces: Arc<[Option<Interface>]>,
    health: Arc<Health>,
}

/// A hop is in at most one of the two.
struct Known<T> {
    cache: Cache,
    pending: Pending<T>,
}

impl<T> Keeper<T> {
    /// `gateways` are those of the config from which `table` was made.
    pub(crate) fn new(
        table: Arc<Neighbours>,
        interfaces: Arc<[Option<Interface>]>,
        gateways: &[Gateway],
        health: Arc<Health>,
    ) -> Self {
        let (ports, routed) = (interfaces.len(), interfaces.iter().any(Option::is_some));
        let known = Known { cache: Cache::new(table.clone()), pending: Pending::new(ports) };
        let links = Links { table, interfaces, health };
        let announcer = |port| links.station(port as u16).map(Announcer::new).unwrap_or_default();
        let hop = |gateway: &Gateway| Hop { port: gateway.port as u16, address: gateway.address };
        Self {
            due: Time::from_nanos(if routed { 0 } else { u64::MAX }),
            announcers: (0..ports).map(announcer).collect(),
            gateways: gateways.iter().map(hop).collect(),
            probers: gateways
                .iter()
                .enumerate()
                .filter_map(|(at, it)| Prober::new(at, it))
                .collect(),
            links,
            known,
        }
    }

    /// Goes on with the table, addresses and gateways of `new`, and leaves it the old ones. It
    /// keeps what it has learned and what it holds.
    pub(crate) fn trade(&mut self, new: &mut Keeper<()>) {
        new.known.cache.inherit(&self.known.cache);
        swap(&mut self.known.cache, &mut new.known.cache);
        swap(&mut self.links, &mut new.links);
        swap(&mut self.announcers, &mut new.announcers);
        swap(&mut self.gateways, &mut new.gateways);
        swap(&mut self.probers, &mut new.probers);
    }

    /// Takes ARP, neighbour and listener discovery, and echo replies to the firewall.
    pub(crate) fn receive(
        &mut self,
        port: u16,
        frame: &[u8],
        now: Time,
        out: &mut impl Outlet<T>,
    ) -> Result<(), DropReason> {
        let station = self.links.station(port).ok_or(BadNeighbourMessage)?;
        let message = match parse(frame) {
            Ok(Frame::LinkControl) => arp::read(station, frame),
            Ok(Frame::Ip(layout)) => {
                let datagram = Datagram { frame, layout: &layout };
                let intact =
                    datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid();
                if probes::is_echo_reply(datagram) {
                    let answers = |it: &mut Prober| it.receive(port, datagram, &self.links.health);
                    let expected = intact && self.probers.iter_mut().any(answers);
                    return if expected { Ok(()) } else { Err(NoFlow) };
                }
                discovery::read(station, datagram).filter(|_| intact)
            }
            _ => None,
        };
        let from = frame.get(6..).and_then(<[u8]>::first_chunk).copied().map(Mac);
        let from = from.filter(|&mac| station.is_peer(mac));
        let (message, from) = message.zip(from).ok_or(BadNeighbourMessage)?;
        let announcer = &mut self.announcers[usize::from(port)];
        match message {
            Message::Request(Request { sender: address, .. })
            | Message::Claim(Claim { address, .. })
                if station.answers_for(address) =>
            {
                announcer.defend(station, address, now, out);
                return Err(BadNeighbourMessage);
            }
            Message::Request(request) if station.answers_for(request.target) => {
                let to = request.sender_mac.unwrap_or(from);
                match request.target {
                    IpAddr::V4(_) => arp::answer(station, &request, to, out),
                    IpAddr::V6(_) => discovery::answer(station, &request, to, out),
                }
                self.known.learn_requester(station, &request, now, out);
            }
            Message::Claim(claim) => self.known.update(station, &claim, now, out),
            Message::Query { group, version_1 } => announcer.query(group, version_1, now),
            Message::Request(_) | Message::Ignored => {}
        }
        Ok(())
    }

    /// Takes a neighbour that an earlier process knew. It is checked like any other when in use.
    pub(crate) fn remember(&mut self, known: Neighbour, now: Time, out: &mut impl Outlet<T>) {
        if let Some(station) = self.links.station(known.port as u16) {
            let (target, sender_mac) =
                (known.address, Some(known.mac).filter(|&it| station.is_peer(it)));
            if station.table.peek(station.hop(target)).is_none() {
                let request = Request { target, sender: target, sender_mac };
                self.known.learn_requester(station, &request, now, out);
            }
        }
    }

    /// Gives `item` to `out`, now or later, after those held earlier for the same hop.
    pub(crate) fn hold(
        &mut self,
        port: u16,
        next_hop: IpAddr,
        item: T,
        now: Time,
        out: &mut impl Outlet<T>,
    ) {
        if let Some((_, mac)) = self.links.table.find(port, next_hop) {
            return out.resolved(item, mac);
        }
        if self.links.station(port).is_none() {
            return out.failed(item, NeighbourUnreachable);
        }
        let (hop, pending) = (Hop { port, address: next_hop }, &mut self.known.pending);
        if !pending.contains(hop) {
            self.links.resolve(hop, pending, now, out);
        }
        pending.hold(hop, item, out);
    }

    /// For every poll.
    #[inline]
    pub(crate) fn tick(&mut self, now: Time, out: &mut impl Outlet<T>) {
        if now >= self.due {
            self.work(now, out);
        }
    }

    #[cold]
    fn work(&mut self, now: Time, out: &mut impl Outlet<T>) {
        self.due = now + TICK;
        let (links, Known { cache, pending }) = (&self.links, &mut self.known);
        let mut budget = ANNOUNCEMENTS_PER_TICK;
        for (port, announcer) in self.announcers.iter_mut().enumerate() {
            let Some(station) = links.station(port as u16) else { continue };
            if announcer.set_link(links.has_link(station), now) {
                let unresolved = |hop: &&Hop| links.table.peek(**hop).is_none();
                let gateways = self.gateways.iter().filter(|hop| hop.port == station.port);
                gateways.filter(unresolved).for_each(|&hop| links.resolve(hop, pending, now, out));
            }
            announcer.tick(station, &mut budget, now, out);
        }
        pending.tick(now, out, |hop, out| links.solicit(hop, None, out));
        cache.sweep(now, |chore| match chore {
            Chore::Refresh(hop, mac) => links.solicit(hop, Some(mac), out),
            Chore::LostGateway(hop) => links.resolve(hop, pending, now, out),
        });
        for prober in &mut self.probers {
            if let Some(station) = links.station(prober.hop.port) {
                prober.tick(station, &links.health, now, out);
            }
        }
    }

    /// Fails all that is held, at shutdown.
    pub(crate) fn abandon(&mut self, out: &mut impl Outlet<T>) {
        self.known.pending.abandon(out);
    }
}

impl Links {
    fn station(&self, port: u16) -> Option<Station<'_>> {
        let interface = self.interfaces.get(usize::from(port))?.as_ref()?;
        Some(Station { port, interface, table: &self.table })
    }

    fn has_link(&self, station: Station) -> bool {
        self.health.has_link(station.interface.device.into())
    }

    fn resolve<T>(&self, hop: Hop, pending: &mut Pending<T>, now: Time, out: &mut impl Outlet<T>) {
        if pending.start(hop, self.table.kind(hop) == Kind::Gateway, now) {
            self.solicit(hop, None, out);
        }
    }

    /// Asks everyone, or only the MAC that is `known`.
    fn solicit<T>(&self, hop: Hop, known: Option<Mac>, out: &mut impl Outlet<T>) {
        let Some(station) = self.station(hop.port).filter(|&it| self.has_link(it)) else { return };
        let Some(source) = station.interface.address_for(hop.address) else { return };
        match source {
            IpAddr::V4(_) => arp::solicit(station, source, hop.address, known, out),
            IpAddr::V6(_) => discovery::solicit(station, source, hop.address, known, out),
        }
    }
}

impl<T> Known<T> {
    /// Whoever asks for us is about to send something that will be answered.
    fn learn_requester(
        &mut self,
        station: Station,
        request: &Request,
        now: Time,
        out: &mut impl Outlet<T>,
    ) {
        let (address, Some(mac)) = (request.sender, request.sender_mac) else { return };
        if address.is_unspecified() {
            return;
        }
        let claim = Claim { address, mac: Some(mac), solicited: false, overrides: true };
        self.update(station, &claim, now, out);
        let hop = station.hop(address);
        let belongs = station.is_on_link(address) || station.table.kind(hop) == Kind::Gateway;
        if belongs && station.table.peek(hop).is_none() {
            self.cache.insert(hop, mac, false, now);
        }
    }

    /// Believes a claim only of a neighbour that is known or was asked for.
    fn update(&mut self, station: Station, claim: &Claim, now: Time, out: &mut impl Outlet<T>) {
        let (hop, table) = (station.hop(claim.address), station.table);
        if let Some((slot, known)) = table.peek(hop) {
            let mac = claim.mac.unwrap_or(known);
            if table.kind(hop) == Kind::Static || mac != known && !claim.overrides {
                return;
            }
            if mac != known {
                table.change(slot, mac);
            }
            if claim.solicited {
                self.cache.confirm(slot, now);
            }
        } else if let Some(mac) = claim.mac.filter(|_| self.pending.contains(hop)) {
            self.cache.insert(hop, mac, true, now);
            self.pending.resolve(hop, mac, out);
        }
    }
}
