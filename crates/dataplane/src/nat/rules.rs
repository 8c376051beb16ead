//! The NAT rules of one address family, sorted into those that change a destination and a source.

use std::sync::Arc;

use ipnet::IpNet;
use ngfwd_config::{AddressRange, Config, ForwardPort, Nat, Selector, Set, ZoneId};
use ngfwd_wire::Tuple;

use super::forwards;
use super::ports::PortSet;
use super::prefix::Swap;
use crate::classifier::{Classifier, Question};
use crate::routing::Network;

#[derive(Debug)]
pub(super) enum NewDestination {
    Host(u128, ForwardPort),
    Prefix(Swap),
}

#[derive(Debug)]
pub(super) enum NewSource {
    Own,
    Prefix(Swap),
    Masquerade(Sharing),
    Pool(Pool, Sharing),
}

#[derive(Debug)]
pub(super) struct Sharing {
    pub(super) ports: PortSet,
    pub(super) is_endpoint_independent: bool,
}

/// Never empty.
#[derive(Debug)]
pub(super) struct Pool(Vec<u128>);

impl Pool {
    /// A client always gets the same one ("paired", RFC 4787).
    pub(super) fn address_for(&self, client: u128) -> u128 {
        self.0[(client % self.0.len() as u128) as usize]
    }
}

#[derive(Debug)]
pub(super) struct Rules {
    destinations: (Classifier, Vec<NewDestination>),
    sources: (Classifier, Vec<NewSource>),
}

impl Rules {
    pub(super) fn new(config: &Config, network: &Network, ipv6: bool) -> Self {
        let zone_of =
            |address| Some(config.ports[usize::from(network.port_towards(address)?)].zone);
        let (mut destinations, mut sources) = (Vec::new(), Vec::new());
        for rule in &config.nat {
            let mut selector = rule.selector.clone();
            let (inside, outside, is_neutral) = match &rule.action {
                &Nat::OneToOne { inside, outside } => (inside, outside, false),
                &Nat::Nptv6 { inside, outside } => (inside.into(), outside.into(), true),
                &Nat::Forward { address, port } if address.is_ipv6() == ipv6 => {
                    let host = |it| (it, NewDestination::Host(Tuple::bits(address), port));
                    destinations.extend(forwards::selectors(selector, config, zone_of).map(host));
                    continue;
                }
                other => {
                    sources.extend(new_source(other, ipv6).map(|source| (selector, source)));
                    continue;
                }
            };
            if inside.addr().is_ipv6() == ipv6 {
                let inbound =
                    Selector { destination: Some(set_of(outside)), ..Selector::default() };
                destinations.push((
                    inbound,
                    NewDestination::Prefix(Swap::new(outside, inside, is_neutral)),
                ));
                let others = (0..config.zones.len() as u16).map(ZoneId);
                let others = others.filter(|&zone| Some(zone) != zone_of(inside.addr()));
                selector.to.get_or_insert_with(|| others.collect());
                selector.source = Some(set_of(inside));
                // A host with an address of its own never shares one, wherever its rule stands.
                let shares =
                    |it: &(_, _)| matches!(it.1, NewSource::Masquerade(_) | NewSource::Pool(..));
                let place = sources.iter().position(shares).unwrap_or(sources.len());
                sources.insert(
                    place,
                    (selector, NewSource::Prefix(Swap::new(inside, outside, is_neutral))),
                );
            }
        }
        Self { destinations: compile(destinations), sources: compile(sources) }
    }

    #[inline]
    pub(super) fn destination(&self, question: &Question<'_>) -> Option<&NewDestination> {
        self.destinations.1.get(self.destinations.0.first(question)?)
    }

    #[inline]
    pub(super) fn source(&self, question: &Question<'_>) -> Option<&NewSource> {
        self.sources.1.get(self.sources.0.first(question)?)
    }

    pub(super) fn has_mappings(&self) -> bool {
        self.sources.1.iter().any(|source| match source {
            NewSource::Masquerade(it) | NewSource::Pool(_, it) => it.is_endpoint_independent,
            NewSource::Own | NewSource::Prefix(_) => false,
        })
    }
}

fn compile<T>(rules: Vec<(Selector, T)>) -> (Classifier, Vec<T>) {
    let (selectors, actions): (Vec<_>, _) = rules.into_iter().unzip();
    (Classifier::new(&selectors), actions)
}

fn new_source(action: &Nat, is_ipv6: bool) -> Option<NewSource> {
    let compiled = |it: &ngfwd_config::Sharing| Sharing {
        ports: PortSet(it.ports.clone()),
        is_endpoint_independent: it.endpoint_independent,
    };
    match action {
        Nat::Masquerade { ipv4, ipv6, sharing } if *[ipv4, ipv6][usize::from(is_ipv6)] => {
            Some(NewSource::Masquerade(compiled(sharing)))
        }
        Nat::Pool { addresses, sharing } if addresses.first()?.start().is_ipv6() == is_ipv6 => {
            let each =
                addresses.iter().flat_map(|it| Tuple::bits(*it.start())..=Tuple::bits(*it.end()));
            Some(NewSource::Pool(Pool(each.collect()), compiled(sharing)))
        }
        Nat::Exempt => Some(NewSource::Own),
        _ => None,
    }
}

fn set_of(net: IpNet) -> Set<AddressRange> {
    vec![Arc::from([net.network()..=net.broadcast()])]
}
