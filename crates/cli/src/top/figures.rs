//! Turns two readings into rates, as the text of the screen.

use std::collections::HashMap;

use ngfwd_api::flows::Flow;
use ngfwd_api::ports::PortCounters;
use ngfwd_api::workers::Worker;

use super::sample::{Census, Sample};
use crate::show::cells::{duration, or_dash, rounded};
use crate::show::flows;
use crate::terminal::number;

pub(super) struct Figures {
    pub(super) summary: [String; 2],
    pub(super) tables: [Table; 4],
}

/// Columns and rows both come in order of importance.
pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) headings: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
}

struct Span<'a> {
    before: Option<&'a Sample>,
    now: &'a Sample,
}

impl Figures {
    /// Without an earlier reading of the same daemon, rates are dashes.
    pub(super) fn between(before: Option<&Sample>, now: &Sample) -> Self {
        let uptime = |it: &Sample| it.workers.uptime_milliseconds;
        let span = Span { before: before.filter(|it| uptime(it) < uptime(now)), now };
        let tables = [span.workers(), span.ports(), span.drops(), fastest_flows(&now.flows)];
        Self { summary: span.summary(), tables }
    }
}

impl Span<'_> {
    /// How much `count` has grown for each one that `base` has.
    fn ratio(
        &self,
        count: impl Fn(&Sample) -> Option<u64>,
        base: impl Fn(&Sample) -> Option<u64>,
    ) -> Option<f64> {
        let before = self.before?;
        let grown = count(self.now)?.saturating_sub(count(before)?);
        let base = base(self.now)?.checked_sub(base(before)?).filter(|&it| it > 0)?;
        Some(grown as f64 / base as f64)
    }

    fn rate(&self, count: impl Fn(&Sample) -> Option<u64>) -> Option<f64> {
        Some(1000.0 * self.ratio(count, |it| Some(it.workers.uptime_milliseconds))?)
    }

    fn summary(&self) -> [String; 2] {
        let Sample { status, workers, .. } = self.now;
        let total = |count: fn(&Worker) -> u64| {
            shown(self.rate(|it| Some(it.workers.workers.iter().map(count).sum())))
        };
        let trial = status.unconfirmed.as_ref();
        let trial = trial.map(|it| format!(", rolls back in {}", duration(it.seconds_left)));
        [
            format!(
                "ngfwd {}, up {}, {} rules, {} of {} flows{}",
                status.version,
                duration(status.uptime_seconds),
                number(status.rules_loaded as u64),
                number(workers.flows),
                number(workers.max_flows as u64),
                trial.unwrap_or_default(),
            ),
            format!(
                "each second: {} packets, {} bits, {} new flows, {} drops, {} alerts",
                total(|it| it.rx_packets),
                total(|it| it.rx_bytes.saturating_mul(8)),
                total(|it| it.flows_opened),
                shown(self.rate(|it| Some(it.drops.dropped))),
                total(|it| it.alerts),
            ),
        ]
    }

    fn workers(&self) -> Table {
        const BAR: f64 = 10.0;
        let rows = self.now.workers.workers.iter().enumerate().map(|(index, worker)| {
            let own = |count: fn(&Worker) -> u64| {
                move |it: &Sample| it.workers.workers.get(index).map(count)
            };
            let load = self.ratio(own(|it| it.busy_cycles), own(|it| it.cycles));
            let load = load.unwrap_or(worker.load_percent as f64 / 100.0).min(1.0);
            let row = vec![
                index.to_string(),
                format!("{:3.0}% {:10}", 100.0 * load, "|".repeat((BAR * load).round() as usize)),
                shown(self.rate(own(|it| it.rx_packets))),
                number(worker.queue_depth),
                number(worker.buckets),
                shown(self.rate(own(|it| it.steals))),
                or_dash(worker.core),
            ];
            (load, row)
        });
        let rows = Vec::from_iter(rows);
        // Where many workers may not all fit, the busiest must.
        let rows =
            if rows.len() > 8 { ranked(rows) } else { rows.into_iter().map(|it| it.1).collect() };
        let headings = &["WORKER", "LOAD", "PACKETS/S", "QUEUE", "BUCKETS", "STEALS/S", "CORE"];
        Table { title: "Workers", headings, rows }
    }

    fn ports(&self) -> Table {
        let rows = self.now.ports.ports.iter().enumerate().filter(|(_, it)| it.counters.is_some());
        let rows = rows.map(|(index, port)| {
            let rate = |count: fn(&PortCounters) -> u64| {
                let count = |it: &Sample| it.ports.ports.get(index)?.counters.as_ref().map(count);
                let rate = self.ratio(count, |it| Some(it.ports.uptime_milliseconds));
                shown(rate.map(|each_millisecond| 1000.0 * each_millisecond))
            };
            vec![
                port.name.clone(),
                if port.link_up { "up" } else { "DOWN" }.into(),
                rate(|it| it.rx_bytes.saturating_mul(8)),
                rate(|it| it.tx_bytes.saturating_mul(8)),
                rate(|it| it.losses.iter().map(|loss| loss.frames).sum()),
                rate(|it| it.rx_packets),
                rate(|it| it.tx_packets),
            ]
        });
        let headings =
            &["PORT", "LINK", "RX BITS/S", "TX BITS/S", "LOST/S", "RX PACKETS/S", "TX PACKETS/S"];
        Table { title: "Ports", headings, rows: rows.collect() }
    }

    fn drops(&self) -> Table {
        let rows = self.now.drops.reasons.iter().map(|drop| {
            let rate = self.rate(|it| {
                let same = it.drops.reasons.iter().find(|it| it.reason == drop.reason);
                Some(same.map_or(0, |it| it.packets))
            });
            let row =
                [drop.reason.clone(), shown(rate), number(drop.packets), drop.meaning.clone()];
            (rate.unwrap_or(0.0), row.into())
        });
        let headings = &["REASON", "PACKETS/S", "IN ALL", "MEANING"];
        Table { title: "Drops", headings, rows: ranked(rows.collect()) }
    }
}

/// A flow that was not listed before is given its average so far.
fn fastest_flows([now, before]: &[impl AsRef<Census>; 2]) -> Table {
    let (now, before) = (now.as_ref(), before.as_ref());
    let bytes = |flow: &Flow| flow.client.bytes + flow.server.bytes;
    let earlier = HashMap::<_, _>::from_iter(before.flows.iter().map(|it| (it.id, bytes(it))));
    let elapsed = now.uptime_milliseconds.saturating_sub(before.uptime_milliseconds).max(1);
    let rows = now.flows.iter().map(|flow| {
        let (carried, seconds) = match earlier.get(&flow.id) {
            Some(&earlier) => (bytes(flow).saturating_sub(earlier), elapsed as f64 / 1000.0),
            None => (bytes(flow), flow.age_seconds.max(1) as f64),
        };
        let rate = 8.0 * carried as f64 / seconds;
        let [id, protocol, client, server, _, _, app, policy, treatment, _, all, age] =
            flows::row(flow);
        (rate, vec![rounded(rate), protocol, client, server, app, all, age, policy, treatment, id])
    });
    let headings = &[
        "BITS/S",
        "PROTO",
        "CLIENT",
        "SERVER",
        "APP",
        "BYTES",
        "AGE",
        "POLICY",
        "TREATMENT",
        "ID",
    ];
    Table { title: "Top flows", headings, rows: ranked(rows.collect()) }
}

fn ranked(mut rows: Vec<(f64, Vec<String>)>) -> Vec<Vec<String>> {
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    rows.into_iter().map(|(_, row)| row).collect()
}

fn shown(rate: Option<f64>) -> String {
    or_dash(rate.map(rounded))
}
