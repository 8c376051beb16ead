//! The policy's rules, with their hits.

use std::collections::HashMap;

use anyhow::Result;
use ipnet::IpNet;
use ngfwd_api::policy::{self as api, Members, Policy, PolicyQuery, PolicyRule};
use ngfwd_config::{Action, AddressRange, Config, Selector, Service, Set, ZoneId, range_text};
use ngfwd_wire::protocol::{TCP, UDP};

use super::{shortlist, terms};
use crate::Daemon;

const LOCAL_ZONE: &str = "local";
const MOST_MEMBERS: usize = 8;

pub(crate) fn list(daemon: &Daemon, query: &PolicyQuery) -> Result<Policy> {
    let (running, snapshot) = (daemon.running(), daemon.snapshot());
    let config = &*running.config;
    // By name, since during a reload the snapshot is ahead.
    let counts = HashMap::<_, _>::from_iter(snapshot.policy_hits());
    let hits = |name: Option<&str>| counts.get(&name).copied().unwrap_or(0);
    let (named, can_match) = (terms::policy_rule(&query.name, config)?, compile(query, config)?);
    let picked = config.policy.iter().enumerate().filter(|&(place, rule)| {
        named.is_none_or(|it| it == place)
            && (!query.unused || hits(Some(&rule.name)) == 0)
            && can_match(&rule.selector)
    });
    let (matched, listed) = shortlist::first(picked, query.limit, |&(place, _)| place);
    let rules = listed.into_iter().map(|(_, rule)| PolicyRule {
        name: rule.name.clone(),
        line: rule.line,
        selector: describe(&rule.selector, config),
        conditions: rule.conditions.iter().flat_map(|it| it.written.clone()).collect(),
        action: String::from(match rule.action {
            Action::Allow => "allow",
            Action::Drop => "drop",
            Action::Reject => "reject",
        }),
        inspect: rule.inspect,
        uplink: rule.uplink.map(|port| config.ports[port].name.clone()),
        hits: hits(Some(&rule.name)),
    });
    let file = running.file().display().to_string();
    Ok(Policy { config: file, matched, rules: rules.collect(), default_hits: hits(None) })
}

fn compile(query: &PolicyQuery, config: &Config) -> Result<impl Fn(&Selector) -> bool> {
    let zone = match query.zone.as_deref() {
        Some(LOCAL_ZONE) => Some(ZoneId::LOCAL),
        _ => terms::zone(&query.zone, config)?,
    };
    let ends = [terms::any_network(&query.source)?, terms::any_network(&query.destination)?];
    let (protocol, port) = (terms::protocol(&query.protocol)?, query.port);
    let fits = move |service: &Service| {
        protocol.is_none_or(|it| it == service.protocol)
            && port.is_none_or(|it| {
                matches!(service.protocol, TCP | UDP) && service.ports.contains(&it)
            })
    };
    Ok(move |Selector { from, to, source, destination, service }: &Selector| {
        let has = |zones: &Option<Vec<_>>, zone| {
            zones.as_ref().map_or(zone != ZoneId::LOCAL, |zones| zones.contains(&zone))
        };
        let meets = |set: &Option<Set<AddressRange>>, network: IpNet| {
            holds(set, |it| *it.start() <= network.broadcast() && network.network() <= *it.end())
        };
        zone.is_none_or(|zone| has(from, zone) || has(to, zone))
            && ends[0].is_none_or(|network| meets(source, network))
            && ends[1].is_none_or(|network| meets(destination, network))
            && holds(service, fits)
    })
}

fn holds<T>(set: &Option<Set<T>>, is_wanted: impl Fn(&T) -> bool) -> bool {
    set.as_ref().is_none_or(|parts| parts.iter().flat_map(|part| part.iter()).any(is_wanted))
}

pub(super) fn describe(selector: &Selector, config: &Config) -> api::Selector {
    let name = |zone: &ZoneId| config.zones.get(usize::from(zone.0)).map_or(LOCAL_ZONE, |it| it);
    let zones = |zones: &Vec<ZoneId>| members(&[zones], |zone| name(zone).into());
    api::Selector {
        from: selector.from.as_ref().map(zones),
        to: selector.to.as_ref().map(zones),
        source: selector.source.as_ref().map(|set| members(set, range_text)),
        destination: selector.destination.as_ref().map(|set| members(set, range_text)),
        service: selector.service.as_ref().map(|set| members(set, Service::to_string)),
    }
}

fn members<T>(parts: &[impl AsRef<[T]>], spell: impl Fn(&T) -> String) -> Members {
    let parts = || parts.iter().map(AsRef::as_ref);
    let first = parts().flatten().take(MOST_MEMBERS).map(spell).collect();
    Members { first, count: parts().map(<[T]>::len).sum() }
}
