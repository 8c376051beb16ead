//! The closing report of `run` and `replay`.

use std::fmt::{Display, Write};

use ngfwd_dataplane::{Counter, Snapshot, Totals};

use crate::rules::Census;
use crate::terminal::number;

#[derive(Default)]
pub(crate) struct Summary(pub(crate) String);

impl Summary {
    pub(crate) fn new(census: &Census, totals: &Totals) -> Self {
        let count = |counter| number(totals.get(counter));
        let [received, sent, opened, blocked] =
            [Counter::Received, Counter::Sent, Counter::FlowsOpened, Counter::FlowsBlocked]
                .map(count);
        let dropped = number(totals.dropped());
        let mut summary = Self::default();
        summary.line("rules", census.counts());
        summary.line("packets", format!("{received} received, {sent} sent, {dropped} dropped"));
        summary.line("flows", format!("{opened} tracked, {blocked} blocked"));
        summary.line("alerts", count(Counter::Alerts));
        summary
    }

    pub(crate) fn line(&mut self, label: &str, text: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{label:9}{text}");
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
