//! The closing report of `run` and `replay`.

use std::fmt::{Display, Write};

use ngfwd_dataplane::{Counter, Snapshot, Totals};

use crate::terminal::number;

#[derive(Default)]
pub(crate) struct Summary(pub(crate) String);

impl Summary {
    pub(crate) fn new(rules: &str, totals: &Totals) -> Self {
        let count = |counter| number(totals.get(counter));
        let [received, sent, opened, blocked] =
            [Counter::Received, Counter::Sent, Counter::FlowsOpened, Counter::FlowsBlocked]
                .map(count);
        let dropped = number(totals.dropped());
        let mut summary = Self::default();
        summary.line("rules", rules);
        summary.line("packets", format!("{received} received, {sent} sent, {dropped} dropped"));
        summary.line("flows", format!("{opened} tracked, {blocked} blocked"));
        summary.line("alerts", count(Counter::Alerts));
        summary
    }

    pub(crate) fn line(&mut self, label: &str, text: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{label:8} {text}");
    }

    pub(crate) fn worker(&mut self, label: &str, own: &Totals, owns_buckets: bool) {
        let [received, busy, buckets, steals] =
            [Counter::Received, Counter::BusyCycles, Counter::Buckets, Counter::Steals]
                .map(|counter| number(own.get(counter)));
        let load = own.get(Counter::BusyCycles) as f64 / own.get(Counter::Cycles).max(1) as f64;
        let load = format!("{busy} busy cycles ({:.1}%)", 100.0 * load);
        let share = if owns_buckets {
            format!(", {buckets} buckets, {steals} steals")
        } else {
            String::new()
        };
        self.line(label, format!("{received} received, {load}{share}"));
        let histogram = Vec::from_iter(own.cycles_per_packet());
        if let [Some(median), Some(tail)] = [50, 99].map(|it| percentile(&histogram, it)) {
            self.line("", format!("cycles a packet: median {median}, 99th percentile {tail}"));
        }
    }

    /// Leaves out rows that count nothing, and a section without rows.
    pub(crate) fn section(
        &mut self,
        title: &str,
        rows: impl IntoIterator<Item = (impl Display, u64)>,
    ) {
        let rows = rows.into_iter().filter(|&(_, count)| count > 0);
        let rows: String =
            rows.map(|(name, count)| format!("{:>15}  {name}\n", number(count))).collect();
        if !rows.is_empty() {
            self.0 += &format!("\n{title}\n{rows}");
        }
    }

    pub(crate) fn policy_hits(&mut self, snapshot: &Snapshot) {
        let hits = snapshot.policy_hits().map(|(rule, count)| (rule.unwrap_or("(no rule)"), count));
        self.section("new flows by policy rule", hits);
    }

    pub(crate) fn drops_and_counters(&mut self, totals: &Totals) {
        let explained = totals
            .drops()
            .map(|(why, count)| (format!("{:20}  {}", why.name(), why.description()), count));
        self.section("drops by reason", explained);
        self.section("counters", totals.named().filter(|(name, _)| !name.starts_with("drops.")));
    }
}

/// Describes the cell that holds it, if any holds anything. The last cell has no real bound.
fn percentile(histogram: &[(u64, u64)], percent: u64) -> Option<String> {
    let all: u64 = histogram.iter().map(|(_, count)| count).sum();
    let (wanted, mut seen) = ((all * percent).div_ceil(100).max(1), 0);
    let cell = histogram.iter().position(|(_, count)| {
        seen += count;
        seen >= wanted
    })?;
    Some(match histogram[..=cell] {
        [.., (below, _), (u64::MAX, _)] => format!("over {}", number(below)),
        _ => format!("up to {}", number(histogram[cell].0)),
    })
}

#[cfg(test)]
mod tests {
    use super::percentile;

    #[test]
    fn a_percentile_is_given_by_the_cell_that_holds_it() {
        let histogram = [(64, 0), (128, 50), (256, 49), (512, 0), (u64::MAX, 1)];
        let found = [50, 51, 99, 100].map(|percent| percentile(&histogram, percent).unwrap());
        assert_eq!(found, ["up to 128", "up to 256", "up to 256", "over 512"]);
        assert_eq!(percentile(&[(64, 0)], 50), None);
    }
}
