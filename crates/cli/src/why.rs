//! `ngfwd why`.

use anyhow::Result;
use ngfwd_api::why::{Host, Incident, IncidentKind, Why};

use crate::client::Target;
use crate::terminal::{self, Style, number};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// An address or a network, at either end, before or after NAT
    address: String,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    style: Style,
}

pub(crate) fn run(Arguments { address, target, style }: &Arguments) -> Result<()> {
    let why: Why = target.client()?.get("/v1/why", &Host { address: address.clone() })?;
    style.print(&why, |why| {
        let mut lines = Vec::new();
        if why.incidents.is_empty() {
            lines.push(format!("no drop or alert of {address} is remembered"));
        } else if why.omitted > 0 {
            lines.push(format!("{} earlier ones are left out", number(why.omitted as u64)));
        }
        lines.extend(why.incidents.iter().flat_map(paragraph));
        if why.missed > 0 {
            let missed = number(why.missed);
            lines.push(format!("{missed} events, of all hosts, came too fast to be remembered"));
        }
        terminal::lines(lines)
    })
}

fn paragraph(incident: &Incident) -> Vec<String> {
    let Incident { stage, reason, explanation, port, protocol, source, destination, .. } = incident;
    let kind = match incident.kind {
        IncidentKind::Drop => "drop",
        IncidentKind::Alert => "alert",
    };
    let repeats = match incident.count {
        1 => String::new(),
        count => format!(", {} times since {}", number(count), incident.first),
    };
    let at = |location: &Option<String>| match location {
        Some(location) => format!("at {location}"),
        None => "which is no longer in force".into(),
    };
    let mut lines = vec![
        format!("{} {kind} {protocol} {source} -> {destination} on {port}{repeats}", incident.last),
        format!("    {stage}, {reason}: {explanation}"),
    ];
    lines.extend(incident.signature.iter().map(|rule| {
        format!("    rule {}:{} \"{}\" {}", rule.gid, rule.sid, rule.message, at(&rule.location))
    }));
    let role = if stage == "policy" { "rule" } else { "the flow's policy is" };
    let policy = incident.policy.iter();
    lines.extend(policy.map(|it| format!("    {role} \"{}\" {}", it.name, at(&it.location))));
    lines
}
