//! Prints each changed flow as it ends, so that none need be kept.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime};

use ngfwd_api::trace::{TraceBasis, TraceVerdict, TracedConnection};
use ngfwd_control::connection_of;
use serde::Serialize;
use serde_json::json;

use super::flows::Flow;
use super::judgement::Judgement;
use crate::terminal::{self, number};

#[derive(Serialize)]
struct Change {
    start: String,
    #[serde(flatten)]
    connection: TracedConnection,
    vlans: Vec<u16>,
    old: Outcome,
    new: Outcome,
}

#[derive(Serialize)]
struct Outcome {
    verdict: TraceVerdict,
    reason: Option<&'static str>,
    #[serde(flatten)]
    basis: TraceBasis,
}

impl Outcome {
    fn of(Judgement { verdict, reason, line, .. }: Judgement<'_>) -> Self {
        Self {
            verdict,
            reason: reason.map(|it| it.name()),
            basis: line.map(Into::into).unwrap_or_default(),
        }
    }

    fn words(&self) -> String {
        let rule = self.basis.rule.as_ref().map(|rule| match self.basis.sid {
            Some(sid) => format!("sid {sid} \"{rule}\""),
            None => format!("rule \"{rule}\""),
        });
        let parts =
            [Some(self.verdict.to_string()), self.reason.map(Into::into), rule, self.basis.place()];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

pub(super) struct Report {
    is_json: bool,
    flows: u64,
    changed: u64,
    /// False once the reader has gone.
    result: io::Result<bool>,
}

impl Report {
    pub(super) fn new(is_json: bool) -> Self {
        let result = if is_json { terminal::offer(r#"{"changes":["#) } else { Ok(true) };
        Self { is_json, flows: 0, changed: 0, result }
    }

    pub(super) fn is_healthy(&self) -> bool {
        matches!(self.result, Ok(true))
    }

    pub(super) fn add(&mut self, flow: &Flow<'_>, before_printing: impl FnOnce()) {
        self.flows += 1;
        let [old, new] = flow.judgements();
        if old.verdict == new.verdict || !self.is_healthy() {
            return;
        }
        let start = SystemTime::UNIX_EPOCH + Duration::from_nanos(flow.start.nanos());
        let change = Change {
            start: humantime::format_rfc3339_micros(start).to_string(),
            connection: connection_of(&flow.tuple),
            vlans: flow.vlans.into_iter().filter(|&id| id != 0).collect(),
            old: Outcome::of(old),
            new: Outcome::of(new),
        };
        before_printing();
        self.result = self.text(&change).and_then(|text| terminal::offer(&text));
        self.changed += 1;
    }

    fn text(&self, change: &Change) -> io::Result<String> {
        if self.is_json {
            let comma = if self.changed == 0 { "" } else { "," };
            return Ok(format!("{comma}\n{}", serde_json::to_string(change)?));
        }
        let tags = String::from_iter(change.vlans.iter().map(|id| format!(" vlan {id}")));
        Ok(terminal::lines([
            format!("{} {}{tags}", change.start, change.connection),
            format!("  old: {}", change.old.words()),
            format!("  new: {}", change.new.words()),
        ]))
    }

    pub(super) fn finish(self, unjudged: &BTreeMap<&str, u64>, is_whole: bool) -> io::Result<()> {
        let Self { is_json, flows, changed, result } = self;
        result?;
        if !unjudged.is_empty() {
            let counts =
                unjudged.iter().map(|(reason, &count)| format!("{} {reason}", number(count)));
            let counts = Vec::from_iter(counts).join(", ");
            terminal::warnings([format!(
                "frames were dropped before policy or rules saw them: {counts}"
            )]);
        }
        if is_json {
            let totals = format!(r#""flows":{flows},"changed":{changed},"complete":{is_whole}"#);
            return terminal::print(&format!(
                "],{totals},\"unjudged_frames\":{}}}\n",
                json!(unjudged)
            ));
        }
        let all = format!("{} {}", number(flows), if flows == 1 { "flow" } else { "flows" });
        let extent = if is_whole { "" } else { ", as far as the capture can be read" };
        terminal::print(&match changed {
            0 => format!("no verdict would change, in {all}{extent}\n"),
            _ => format!("\nthe verdict would change for {} of {all}{extent}\n", number(changed)),
        })
    }
}
