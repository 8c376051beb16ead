//! `--profile`: where the time went.

use std::time::Duration;

use ngfwd_inspect::{RuleCost, Timings};

use crate::summary::Summary;
use crate::terminal::number;

const RULES_SHOWN: usize = 20;

pub(super) fn add_to(summary: &mut Summary, timings: &Timings, elapsed: Duration) {
    let inspecting = timings.stages.iter().map(|(_, time)| *time).sum();
    let outside = ("read, track and log", elapsed.saturating_sub(inspecting));
    let whole = elapsed.max(inspecting).as_secs_f64();
    let row = |time: Duration, text: &str| {
        (format!("{:5.1}%  {text}", 100.0 * time.as_secs_f64() / whole), time.as_micros() as u64)
    };
    let stages = timings.stages.iter().chain([&outside]);
    summary.section("microseconds by stage", stages.map(|&(name, time)| row(time, name)));

    let rules = timings.rules.iter().take(RULES_SHOWN).map(
        |RuleCost { signature, time, tries, matches }| {
            let (tries, matches) = (number(*tries), number(*matches));
            row(
                *time,
                &format!(
                    "sid {}: {} ({tries} tries, {matches} matches)",
                    signature.sid, signature.message
                ),
            )
        },
    );
    summary.section("microseconds by rule, dearest first", rules);
}
