//! Flows and their translations, as tables.

use clap::ValueEnum;
use ngfwd_api::flows::{End, Flow, Flows, Nat};

use super::cells::{duration, endpoint, listing, or_dash, rounded};
use super::policy;
use crate::terminal::number;

pub(crate) const HEADINGS: [&str; 12] = [
    "ID",
    "PROTO",
    "CLIENT",
    "SERVER",
    "ZONES",
    "STATE",
    "APP",
    "POLICY",
    "TREATMENT",
    "PACKETS",
    "BYTES",
    "AGE",
];

pub(super) fn flows(Flows { matched, flows }: &Flows) -> String {
    listing("flows", *matched, HEADINGS, flows.iter().map(row))
}

pub(crate) fn row(flow: &Flow) -> [String; 12] {
    let Flow { client, server, .. } = flow;
    [
        flow.id.to_string(),
        flow.protocol.clone(),
        endpoint(&client.real),
        endpoint(&server.real),
        format!("{}>{}", client.zone, server.zone),
        or_dash(flow.state.to_possible_value().as_ref().map(|it| it.get_name())),
        or_dash(flow.app.as_ref().or(flow.app_proto.as_ref())),
        or_dash(flow.policy.as_ref()),
        format!("{}{}", flow.treatment, if flow.decrypted { ",decrypted" } else { "" }),
        number(client.packets + server.packets),
        rounded((client.bytes + server.bytes) as f64),
        duration(flow.age_seconds),
    ]
}

pub(super) fn nat(Nat { rules, flows: Flows { matched, flows } }: &Nat) -> String {
    let rule_rows = rules.iter().map(|rule| {
        let [from, to, source, destination, service] = policy::selector(&rule.selector);
        let (line, name) = (rule.line.to_string(), rule.name.clone());
        [line, name, from, to, source, destination, service, rule.action.clone()]
    });
    let headings = ["LINE", "NAME", "FROM", "TO", "SOURCE", "DESTINATION", "SERVICE", "ACTION"];
    let rules = listing("NAT rules", rules.len() as u64, headings, rule_rows);

    let seen_as = |end: &End| or_dash(end.translated.as_ref().map(endpoint));
    let flow_rows = flows.iter().map(|flow| {
        let [id, protocol, client, server, .., bytes, _] = row(flow);
        let left = duration(flow.seconds_left);
        [id, protocol, client, seen_as(&flow.client), server, seen_as(&flow.server), bytes, left]
    });
    let headings = ["ID", "PROTO", "CLIENT", "SEEN AS", "SERVER", "REACHED AS", "BYTES", "ENDS IN"];
    format!("{rules}\n{}", listing("translated flows", *matched, headings, flow_rows))
}
