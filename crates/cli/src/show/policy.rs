//! The policy, as a table.

use ngfwd_api::policy::{Members, Policy, PolicyRule, Selector};

use super::cells::listing;
use crate::terminal::{self, number};

pub(super) fn policy(Policy { config, matched, rules, default_hits }: &Policy) -> String {
    let rows = rules.iter().map(|rule| {
        let [from, to, source, destination, service] = selector(&rule.selector);
        let written = |key, fixed| rule.conditions.get(key).map_or(fixed, |all| all.join(","));
        let (source, destination) =
            (written("source", source), written("destination", destination));
        let (line, name) = (rule.line.to_string(), rule.name.clone());
        [line, name, number(rule.hits), from, to, source, destination, service, action(rule)]
    });
    let headings =
        ["LINE", "NAME", "HITS", "FROM", "TO", "SOURCE", "DESTINATION", "SERVICE", "ACTION"];
    let notes = [
        format!("new flows that matched no rule, and were dropped: {}", number(*default_hits)),
        format!("lines are those of {config}"),
    ];
    listing("policy rules", *matched, headings, rows) + &terminal::lines(notes)
}

fn action(PolicyRule { action, inspect, uplink, conditions, .. }: &PolicyRule) -> String {
    let others =
        conditions.iter().filter(|(key, _)| !matches!(key.as_str(), "source" | "destination"));
    let others = Vec::from_iter(others.map(|(key, all)| format!("{key} is {}", all.join(" or "))));
    let only =
        if others.is_empty() { String::new() } else { format!(" if {}", others.join(" and ")) };
    let trust = if action == "allow" && !inspect { ", uninspected" } else { "" };
    let uplink = uplink.as_ref().map(|port| format!(", by {port}")).unwrap_or_default();
    format!("{action}{only}{trust}{uplink}")
}

pub(super) fn selector(
    Selector { from, to, source, destination, service }: &Selector,
) -> [String; 5] {
    const MOST_NAMED: usize = 2;
    [from, to, source, destination, service].map(|members| match members {
        None => "any".into(),
        Some(Members { first, count }) => {
            let named = &first[..first.len().min(MOST_NAMED)];
            match count.saturating_sub(named.len()) {
                0 => named.join(","),
                more => format!("{} +{}", named.join(","), number(more as u64)),
            }
        }
    })
}
