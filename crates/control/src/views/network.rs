//! Routes and neighbours.

use std::cmp::Reverse;
use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use ngfwd_api::network::{Neighbor, Neighbors, NetworkQuery, Route, Routes};
use ngfwd_config::Config;
use ngfwd_dataplane::{NeighbourKind, Snapshot};

use super::{shortlist, terms};
use crate::Daemon;

/// One way to one network.
#[derive(Clone, Copy)]
struct Way {
    to: IpNet,
    /// `None` for a port's own network.
    metric: Option<u32>,
    /// `None` if the traffic is dropped.
    port: Option<usize>,
    gateway: Option<IpAddr>,
    is_learned: bool,
}

pub(crate) fn routes(daemon: &Daemon, query: &NetworkQuery) -> Result<Routes> {
    let (config, snapshot) = (daemon.running().config.clone(), daemon.snapshot());
    let picks = compile(query, &config)?;
    let picked = ways(&config).filter(|way| picks(way.to, way.port));
    let (matched, ways) =
        shortlist::first(picked, query.limit, |&Way { to, metric, gateway, .. }| {
            (to.addr().is_ipv6(), Reverse(to.prefix_len()), to, metric, gateway)
        });
    let routes = ways.into_iter().map(|way| describe(way, &config, &snapshot)).collect();
    Ok(Routes { matched, routes })
}

fn ways(config: &Config) -> impl Iterator<Item = Way> {
    let connected = config.ports.iter().enumerate().flat_map(|(port, it)| {
        let own = it.routed().into_iter().flat_map(|routed| &routed.addresses);
        own.map(move |own| Way {
            to: own.trunc(),
            metric: None,
            port: Some(port),
            gateway: None,
            is_learned: false,
        })
    });
    let configured = config.routes.iter().flat_map(|route| {
        let gateways = route.via.iter().map(|&index| &config.gateways[index]);
        let gateways = gateways.map(|it| (Some(it.port), Some(it.address)));
        let tunnels = route.tunnels.iter().map(|&port| (Some(port), None));
        let drop = route.drops().then_some((None, None));
        gateways.chain(tunnels).chain(drop).flat_map(move |(port, gateway)| {
            route.to.iter().map(move |&to| Way {
                to,
                metric: Some(route.metric),
                port,
                gateway,
                is_learned: route.line == 0,
            })
        })
    });
    connected.chain(configured)
}

fn describe(
    Way { to, metric, port, gateway, is_learned }: Way,
    config: &Config,
    snapshot: &Snapshot,
) -> Route {
    let kind = match (port, metric, gateway) {
        (None, ..) => "drop",
        (_, None, _) => "connected",
        (.., None) => "tunnel",
        _ if is_learned => "learned",
        _ => "static",
    };
    let state = match (port, gateway) {
        (Some(port), _) if !snapshot.health().has_link(config.device_of(port)) => "no_link",
        (Some(port), Some(gateway)) if !snapshot.gateway_answers(port, gateway) => "no_answer",
        _ => "up",
    };
    Route {
        to: to.to_string(),
        kind: kind.into(),
        gateway: gateway.map(|it| it.to_string()),
        via: port.map(|port| config.ports[port].name.clone()),
        metric,
        state: state.into(),
    }
}

pub(crate) fn neighbors(daemon: &Daemon, query: &NetworkQuery) -> Result<Neighbors> {
    let config = daemon.running().config.clone();
    let picks = compile(query, &config)?;
    let all = daemon.snapshot().neighbours().into_iter();
    let picked = all.filter(|it| picks(it.address.into(), Some(it.port)));
    let (matched, listed) = shortlist::first(picked, query.limit, |it| (it.address, it.port));
    let neighbors = listed.into_iter().map(|it| Neighbor {
        address: it.address.to_string(),
        mac: it.mac.to_string(),
        via: config.ports[it.port].name.clone(),
        kind: String::from(match it.kind {
            NeighbourKind::Learned => "learned",
            NeighbourKind::Gateway => "gateway",
            NeighbourKind::Static => "static",
        }),
    });
    Ok(Neighbors { matched, neighbors: neighbors.collect() })
}

fn compile(query: &NetworkQuery, config: &Config) -> Result<impl Fn(IpNet, Option<usize>) -> bool> {
    let (address, via) = (terms::any_network(&query.address)?, terms::port(&query.via, config)?);
    Ok(move |network, port| {
        address.is_none_or(|it| terms::overlap(it, network)) && (via.is_none() || via == port)
    })
}
