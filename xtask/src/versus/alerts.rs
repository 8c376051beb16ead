//! Which rules fired on which flows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;
use std::net::IpAddr;

use anyhow::{Context, Result};
use serde_json::Value;

/// A sid, and a flow's two ends in sorted order.
type Alert = (u64, [(Option<IpAddr>, u64); 2]);

pub(super) struct Alerts(BTreeSet<Alert>);

impl Alerts {
    /// From EVE that holds nothing but alerts.
    pub(super) fn read(eve: impl BufRead) -> Result<Self> {
        let alert = |line: std::io::Result<Vec<u8>>| {
            let event: Value = serde_json::from_str(&String::from_utf8_lossy(&line?))?;
            let sid = event["alert"]["signature_id"].as_u64().context("an event has no sid")?;
            let mut ends = [("src_ip", "src_port"), ("dest_ip", "dest_port")].map(|(ip, port)| {
                // Suricata writes IPv6 addresses in full.
                let address = event[ip].as_str().and_then(|text| text.parse::<IpAddr>().ok());
                (address, event[port].as_u64().unwrap_or(0))
            });
            ends.sort();
            Ok((sid, ends))
        };
        eve.split(b'\n').map(alert).collect::<Result<_>>().map(Self)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The share of all alerts that both have, if there are any.
    pub(super) fn agreement(&self, other: &Self) -> Option<f64> {
        let all = self.0.union(&other.0).count();
        (all > 0).then(|| self.0.intersection(&other.0).count() as f64 / all as f64)
    }

    /// Sids with the number of flows on which `other` lacks them, the most frequent first.
    pub(super) fn missing_from(&self, other: &Self) -> Vec<(u64, usize)> {
        let mut counts = BTreeMap::new();
        self.0.difference(&other.0).for_each(|alert| *counts.entry(alert.0).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, flows)| Reverse(flows));
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alerts(list: &[(u32, &str, &str)]) -> Alerts {
        let line = |(sid, from, to): &(u32, &str, &str)| {
            let alert = serde_json::json!({ "signature_id": sid });
            format!("{}\n", serde_json::json!({ "src_ip": from, "dest_ip": to, "alert": alert }))
        };
        Alerts::read(list.iter().map(line).collect::<String>().as_bytes()).unwrap()
    }

    #[test]
    fn a_rule_counts_once_per_flow_whatever_the_direction_or_spelling() {
        let ours = alerts(&[(1, "fd00::1", "fd00::2"), (1, "fd00::2", "fd00::1")]);
        let theirs = alerts(&[(1, "fd00:0:0:0:0:0:0:2", "fd00::1"), (2, "10.0.0.1", "10.0.0.2")]);
        assert_eq!((ours.len(), ours.agreement(&theirs)), (1, Some(0.5)));
        assert_eq!(
            (ours.missing_from(&theirs), theirs.missing_from(&ours)),
            (vec![], vec![(2, 1)])
        );
        assert_eq!(alerts(&[]).agreement(&alerts(&[])), None);
    }
}
