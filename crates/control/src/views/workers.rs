//! The workers' counters.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use ngfwd_api::workers::{DropQuery, Drops, HistogramCell, Reason, Worker, Workers};
use ngfwd_config::Balance;
use ngfwd_dataplane::Counter;
use ngfwd_wire::DropReason;

use super::terms;
use crate::Daemon;

pub(crate) fn list(daemon: &Daemon) -> Workers {
    let config = daemon.running().config.clone();
    let owns_buckets = config.dataplane.balance != Balance::Eventdev;
    let cell =
        |(bound, packets)| HistogramCell { up_to: (bound < u64::MAX).then_some(bound), packets };
    let workers = daemon.counters.by_worker().enumerate().map(|(index, own)| Worker {
        core: config.dataplane.cores.get(index).copied(),
        load_percent: own.get(Counter::LoadPercent),
        busy_cycles: own.get(Counter::BusyCycles),
        cycles: own.get(Counter::Cycles),
        queue_depth: own.get(Counter::QueueDepth),
        buckets: if owns_buckets { own.get(Counter::Buckets) } else { 0 },
        steals: own.get(Counter::Steals),
        rx_packets: own.get(Counter::Received),
        rx_bytes: own.get(Counter::ReceivedBytes),
        handed_off: own.get(Counter::HandedOff),
        flows_opened: own.get(Counter::FlowsOpened),
        alerts: own.get(Counter::Alerts),
        cycles_per_packet: own.cycles_per_packet().map(cell).collect(),
    });
    Workers {
        uptime_milliseconds: daemon.started.elapsed().as_millis() as u64,
        flows: daemon.counters.totals().get(Counter::FlowsActive),
        max_flows: config.flows.max,
        workers: workers.collect(),
    }
}

pub(crate) fn drops(daemon: &Daemon, query: &DropQuery) -> Result<Drops> {
    let named = terms::place("reason", &query.reason, DropReason::ALL.iter().map(|it| it.name()))?;
    let totals = daemon.counters.totals();
    let counts = HashMap::<_, _>::from_iter(totals.drops());
    let picked = DropReason::ALL.iter().filter(|&reason| {
        named.map_or(query.all || counts.contains_key(reason), |it| it == reason.index())
    });
    let mut reasons = Vec::from_iter(picked.map(|reason| Reason {
        reason: reason.name().into(),
        packets: counts.get(reason).copied().unwrap_or(0),
        meaning: reason.description().into(),
    }));
    reasons.sort_by_key(|it| Reverse(it.packets));
    Ok(Drops { received: totals.get(Counter::Received), dropped: totals.dropped(), reasons })
}
