//! Turns a filter's words into a test that workers can afford for every flow.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use ipnet::IpNet;
use ngfwd_api::flows::{FlowFilter, FlowState};
use ngfwd_config::Config;
use ngfwd_dataplane::{FlowPhase, FlowRecord};
use ngfwd_inspect::Protocol;
use ngfwd_wire::{Time, Tuple};

use super::terms;

pub(super) fn compile(
    filter: FlowFilter,
    config: &Config,
    now: Time,
) -> Result<impl Fn(&FlowRecord) -> bool + Send + Sync + use<>> {
    let FlowFilter {
        address,
        source,
        destination,
        port,
        protocol,
        zone,
        via,
        policy,
        app_proto,
        app,
        user,
        state,
        active_within,
        id,
    } = filter;
    let address = terms::any_network(&address)?;
    let (source, destination) = (terms::any_network(&source)?, terms::any_network(&destination)?);
    let (protocol, via) = (terms::protocol(&protocol)?, terms::port(&via, config)?);
    let in_zone = terms::zone(&zone, config)?
        .map(|zone| Vec::from_iter(config.ports.iter().map(|port| port.zone == zone)));
    terms::policy_rule(&policy, config)?;
    terms::place("application protocol", &app_proto, Protocol::ALL.iter().map(|it| it.name()))?;
    let catalog = &config.identify.catalog;
    terms::place("application", &app, catalog.entries().map(|it| it.name).chain(["unknown"]))?;
    let (app, user) = (app.and_then(|name| catalog.find(&name)), user.map(|it| it.to_lowercase()));
    let longest_idle = active_within.map(|seconds| Duration::from_secs(seconds.into()));

    Ok(move |flow: &FlowRecord| {
        let tuples = || std::iter::once(&flow.tuple).chain(&flow.translated);
        let has = |network: IpNet, end: fn(&Tuple) -> IpAddr| {
            tuples().any(|tuple| network.contains(&end(tuple)))
        };
        address.is_none_or(|it| has(it, Tuple::source) || has(it, Tuple::destination))
            && source.is_none_or(|it| has(it, Tuple::source))
            && destination.is_none_or(|it| has(it, Tuple::destination))
            && port.is_none_or(|port| tuples().any(|it| it.has_ports() && it.ports.contains(&port)))
            && protocol.is_none_or(|it| it == flow.tuple.protocol)
            && in_zone.as_ref().is_none_or(|by_port| {
                flow.ports.iter().any(|&port| by_port.get(port) == Some(&true))
            })
            && via.is_none_or(|port| flow.ports.contains(&port))
            && policy.as_deref().is_none_or(|name| flow.policy.as_deref() == Some(name))
            && app_proto.as_deref().is_none_or(|name| flow.app_proto == Some(name))
            && app.is_none_or(|it| it == flow.app.app)
            && (user.is_none() || flow.user.as_ref().is_some_and(|it| it.name == user))
            && state.is_none_or(|it| it == state_of(flow))
            && longest_idle.is_none_or(|it| now.since(flow.summary.last) <= it)
            && id.is_none_or(|it| it == flow.summary.id)
    })
}

pub(super) fn state_of(flow: &FlowRecord) -> FlowState {
    match flow.summary.phase {
        FlowPhase::New => FlowState::New,
        FlowPhase::Established => FlowState::Established,
        FlowPhase::Closing => FlowState::Closing,
        FlowPhase::Closed => FlowState::Closed,
    }
}
