//! The `stats` event.

use ngfwd_dataplane::{Counter, Totals};
use ngfwd_wire::Time;
use serde::Serialize;
use serde_json::{Value, json};

use super::text::Timestamp;

pub(crate) struct Stats {
    /// By the wall clock.
    pub(crate) time: Time,
    pub(crate) uptime_seconds: u64,
    pub(crate) totals: Totals,
    pub(crate) lost_at_ports: u64,
}

#[derive(Serialize)]
struct Line {
    timestamp: Timestamp,
    event_type: &'static str,
    stats: Value,
}

impl Stats {
    pub(crate) fn line(&self) -> Vec<u8> {
        let (totals, lost) = (&self.totals, self.lost_at_ports);
        let received = totals.get(Counter::Received);
        // These are for tools that know Suricata's names.
        let mut stats = json!({
            "uptime": self.uptime_seconds,
            "capture": { "kernel_packets": received + lost, "kernel_drops": lost },
            "decoder": { "pkts": received, "bytes": totals.get(Counter::ReceivedBytes) },
            "ips": { "accepted": totals.get(Counter::Sent), "blocked": totals.dropped() },
            "flow": {
                "active": totals.get(Counter::FlowsActive),
                "total": totals.get(Counter::FlowsOpened),
            },
            "detect": { "alert": totals.get(Counter::Alerts) },
        });
        for (name, count) in totals.named() {
            *name.split('.').fold(&mut stats, |object, key| &mut object[key]) = count.into();
        }
        let line = Line { timestamp: Timestamp(self.time), event_type: "stats", stats };
        let mut text = serde_json::to_vec(&line).expect("plain values cannot fail");
        text.push(b'\n');
        text
    }
}
