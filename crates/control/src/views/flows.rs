//! Lists and kills flows. Each call blocks until the workers have visited every flow.

use std::collections::HashSet;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use ngfwd_api::flows::{End, Endpoint, Flow, FlowFilter, FlowOrder, FlowPage, Flows, Kill};
use ngfwd_config::{Config, protocol_name};
use ngfwd_dataplane::{FlowRecord, Remote};
use ngfwd_wire::{Time, Tuple};
use tracing::info;

use super::flow_filter;
use super::shortlist::Shortlist;
use crate::Daemon;
use crate::workers::Search;

pub(crate) fn list(daemon: &Daemon, filter: FlowFilter, page: &FlowPage) -> Result<Flows> {
    search(daemon, Remote::list, filter, |_| true, page)
}

pub(crate) fn kill(daemon: &Daemon, Kill { filter, all }: Kill) -> Result<Flows> {
    let has_filter = filter != FlowFilter::default();
    ensure!(all || has_filter, "say which flows to kill, or ask for all of them (--all)");
    ensure!(!(all && has_filter), "give a filter or ask for all flows (--all), but not both");
    let killed = search(daemon, Remote::kill, filter, |_| true, &FlowPage::default())?;
    info!(flows = killed.matched, "killed");
    Ok(killed)
}

pub(super) fn search(
    daemon: &Daemon,
    order: Search,
    filter: FlowFilter,
    is_eligible: fn(&FlowRecord) -> bool,
    page: &FlowPage,
) -> Result<Flows> {
    let config = daemon.running().config.clone();
    let picks = flow_filter::compile(filter, &config, daemon.clock.now())?;
    let key: fn(&FlowRecord) -> [u64; 2] = match page.sort {
        FlowOrder::Bytes => |it| [!it.summary.bytes.iter().sum::<u64>(), it.summary.id],
        FlowOrder::Newest => |it| [!it.summary.start.nanos(), it.summary.id],
        FlowOrder::Oldest => |it| [it.summary.start.nanos(), it.summary.id],
    };
    let mut shortlist = Shortlist::new(page.limit, key);
    let filter = Box::new(move |flow: &FlowRecord| is_eligible(flow) && picks(flow));
    daemon.workers.search(order, filter, |flow| shortlist.offer(flow))?;

    // A flow that moves within its table is visited twice.
    let ((visits, mut records), mut seen) = (shortlist.finish(), HashSet::new());
    let unlisted = visits - records.len() as u64;
    records.retain(|record| seen.insert(record.summary.id));
    let now = daemon.clock.now();
    let flows = Vec::from_iter(records.iter().map(|record| describe(record, &config, now)));
    Ok(Flows { matched: unlisted + flows.len() as u64, flows })
}

fn describe(record: &FlowRecord, config: &Config, now: Time) -> Flow {
    let summary = &record.summary;
    let end = |side: usize, address: fn(&Tuple) -> IpAddr| {
        let endpoint = |tuple: &Tuple| Endpoint {
            address: address(tuple).to_string(),
            port: tuple.has_ports().then_some(tuple.ports[side]),
        };
        // A reload may have added or removed a tunnel meanwhile.
        let port = config.ports.get(record.ports[side]).filter(|port| !port.is_vacant());
        let real = endpoint(&record.tuple);
        End {
            translated: record.translated.as_ref().map(endpoint).filter(|it| *it != real),
            real,
            zone: port.map_or("-", |port| &config.zones[usize::from(port.zone.0)]).into(),
            via: port.map_or("-", |port| &port.name).into(),
            packets: summary.packets[side],
            bytes: summary.bytes[side],
        }
    };
    Flow {
        id: summary.id,
        protocol: protocol_name(record.tuple.protocol),
        client: end(0, Tuple::source),
        server: end(1, Tuple::destination),
        vlans: record.vlans.into_iter().filter(|&id| id != 0).collect(),
        state: flow_filter::state_of(record),
        app_proto: record.app_proto.map(Into::into),
        app: record.app.how.map(|_| record.app.app.name().into()),
        user: record.user.as_ref().and_then(|user| user.name.clone()),
        policy: record.policy.as_deref().map(Into::into),
        treatment: record.treatment.into(),
        decrypted: summary.decrypted,
        alerted: summary.alerted,
        age_seconds: now.since(summary.start).as_secs(),
        idle_seconds: now.since(summary.last).as_secs(),
        seconds_left: record.expires.since(now).as_secs(),
        worker: record.worker,
    }
}
