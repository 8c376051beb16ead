//! Tells WireGuard's peers where the names of their endpoints lead.

use std::net::{IpAddr, SocketAddr};

use ngfwd_config::{Config, Endpoint};
use ngfwd_dataplane::{Peer, WireGuards};
use ngfwd_wire::Time;

use super::log::Log;
use super::resolver::{self, Families, Lookup, Resolver};
use super::{SWEEP, Ticket};

pub(super) struct Names {
    /// The configuration has changed since `all` was made.
    pub(super) is_stale: bool,
    /// By rising port. A ticket has a place in it for its port.
    all: Vec<Named>,
    /// Counts the times that `all` was made.
    serial: u64,
    cursor: usize,
    resolver: Resolver,
}

struct Named {
    port: usize,
    tunnel: String,
    peer: Peer,
    families: Families,
    lookup: Lookup,
    address: Option<IpAddr>,
    failure: Option<String>,
}

impl Names {
    pub(super) fn new() -> Self {
        Self { is_stale: true, all: Vec::new(), serial: 0, cursor: 0, resolver: Resolver::new() }
    }

    pub(super) fn tick(&mut self, config: &Config, live: &WireGuards, log: &mut Log, now: Time) {
        if std::mem::take(&mut self.is_stale) {
            (self.all, self.cursor) = (named(config, live), 0);
            self.serial += 1;
        }
        while let Some((Ticket { port: place, serial }, found)) = self.resolver.answer() {
            if serial == self.serial {
                self.all[place].take(found, log, now);
            }
        }
        for (place, named) in self.all.iter_mut().enumerate().skip(self.cursor).take(SWEEP) {
            if let Some(Endpoint::Name(name, _)) = &named.peer.settings.endpoint {
                let ticket = Ticket { port: place, serial: self.serial };
                named.lookup.poll(&mut self.resolver, ticket, (name, named.families), now);
            }
        }
        self.cursor = Some(self.cursor + SWEEP).filter(|&it| it < self.all.len()).unwrap_or(0);
    }

    pub(super) fn failure(&self, port: usize) -> Option<String> {
        let from = &self.all[self.all.partition_point(|it| it.port < port)..];
        from.iter().take_while(|it| it.port == port).find_map(|it| it.failure.clone())
    }
}

fn named(config: &Config, live: &WireGuards) -> Vec<Named> {
    let tunnels = config.tunnels.iter().filter_map(|it| Some((it.port, it.kind.wireguard()?)));
    let of_tunnel = |(port, settings): (usize, &ngfwd_config::WireGuard)| {
        let families = Families::of(&settings.local);
        let has_name = |it: &&Peer| matches!(it.settings.endpoint, Some(Endpoint::Name(..)));
        live.peers(port).iter().filter(has_name).map(move |peer| Named {
            port,
            tunnel: config.ports[port].name.clone(),
            peer: peer.clone(),
            families,
            lookup: Lookup::default(),
            address: None,
            failure: None,
        })
    };
    tunnels.flat_map(of_tunnel).collect()
}

impl Named {
    /// A peer that has a session stays where it has roamed to.
    fn take(&mut self, found: Result<Vec<IpAddr>, String>, log: &mut Log, now: Time) {
        self.lookup.finish(found.is_ok(), now);
        let found = match found {
            Ok(found) => found,
            Err(why) => return log.note(&self.tunnel, &mut self.failure, &why),
        };
        self.failure = None;
        let works = self.peer.status().is_up;
        let chosen = resolver::choose(&found, self.address, works);
        let has_moved =
            std::mem::replace(&mut self.address, chosen).is_some_and(|it| Some(it) != chosen);
        if let (Some(address), Some(Endpoint::Name(_, port))) =
            (chosen, &self.peer.settings.endpoint)
            && (has_moved || !works)
        {
            self.peer.set_endpoint(SocketAddr::new(address, *port));
        }
    }
}
