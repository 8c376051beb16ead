//! Puts a [`Tracer`](ngfwd_dataplane::Tracer)'s notes into words, and finds the lines behind them.
//! Nothing here decides anything.

mod conversation;
mod opening;
mod routes;
mod story;

use std::path::Path;
use std::sync::Arc;

use ngfwd_api::trace::{TraceBasis, TraceVerdict, TracedConnection};
use ngfwd_config::{Config, ConnectionLimit, Port};
use ngfwd_dataplane::{Detail, Event, NatChoice, Opening, Passage};
use ngfwd_inspect::{Engine, Listed};
use ngfwd_wire::{DropReason, Tuple, protocol};

#[derive(Clone, Copy)]
pub struct Explainer<'a> {
    pub config: &'a Config,
    /// The one that `config` was read from.
    pub file: &'a Path,
    pub engine: &'a Arc<Engine>,
}

/// A line of the configuration or of a file of rules.
#[derive(Clone, Copy, Debug)]
pub struct Citation<'a> {
    rule: Option<&'a str>,
    sid: Option<u32>,
    file: &'a Path,
    line: usize,
}

impl From<Citation<'_>> for TraceBasis {
    fn from(Citation { rule, sid, file, line }: Citation<'_>) -> Self {
        // A route that Linux has learned is on no line.
        let file = (line > 0).then(|| file.display().to_string());
        Self { rule: rule.map(String::from), sid, line: file.is_some().then_some(line), file }
    }
}

impl<'a> Explainer<'a> {
    /// The policy rule that matched.
    pub fn policy(self, opening: &Opening) -> Option<Citation<'a>> {
        let rule = &self.config.policy[opening.ruling?.rule?];
        Some(self.named(&rule.name, rule.line))
    }

    /// What a frame's being dropped amounts to, and the line that is to blame, if one is.
    pub fn blame(
        self,
        reason: DropReason,
        passage: &Passage,
    ) -> (TraceVerdict, Option<Citation<'a>>) {
        let verdict = |rejects| if rejects { TraceVerdict::Reject } else { TraceVerdict::Drop };
        if reason == DropReason::IpsRule {
            let rules = passage.events.iter().filter_map(|event| self.alert(event));
            let rule =
                rules.filter(|it| it.1).map(|it| it.0).min_by_key(|it| it.action != "reject");
            return (verdict(rule.is_some_and(|it| it.action == "reject")), rule.map(cite));
        }
        let line = passage.openings.last().and_then(|opening| self.refuser(reason, opening));
        (verdict(reason == DropReason::PolicyReject), line)
    }

    fn refuser(self, reason: DropReason, opening: &Opening) -> Option<Citation<'a>> {
        let failed = |nat: Option<NatChoice>| nat.filter(|it| it.result.is_err());
        // Which of two was reached is not noted, so neither is blamed.
        let only_limit = |has: fn(&&ConnectionLimit) -> bool| {
            let [only] = Vec::from_iter(opening.limits.iter().filter(has))[..] else { return None };
            self.limit(only)
        };
        match reason {
            DropReason::PolicyDrop | DropReason::PolicyReject | DropReason::NoListener => {
                self.policy(opening)
            }
            DropReason::ReversePath => Some(self.port(opening.port).1),
            DropReason::RouteDrop => {
                let offers = routes::Offers::to(real(opening).destination(), self.config);
                offers.taken(None).map(|offer| self.at(offer.line))
            }
            DropReason::ConnectionLimit => only_limit(|it| it.connections.is_some()),
            DropReason::RateLimit => only_limit(|it| it.rate.is_some()),
            _ => self.nat(failed(opening.destination_nat).or(failed(opening.source_nat))?),
        }
    }

    fn at(self, line: usize) -> Citation<'a> {
        Citation { rule: None, sid: None, file: self.file, line }
    }

    fn named(self, name: &'a str, line: usize) -> Citation<'a> {
        Citation { rule: Some(name), ..self.at(line) }
    }

    fn port(self, number: usize) -> (&'a Port, Citation<'a>) {
        let port = &self.config.ports[number];
        (port, self.at(port.line))
    }

    fn zone(self, port: usize) -> &'a str {
        &self.config.zones[usize::from(self.config.ports[port].zone.0)]
    }

    fn nat(self, choice: NatChoice) -> Option<Citation<'a>> {
        let rule = &self.config.nat[choice.rule?];
        Some(self.named(&rule.name, rule.line))
    }

    fn limit(self, limit: &ConnectionLimit) -> Option<Citation<'a>> {
        let own = self.config.limits.iter().find(|it| it.name == limit.name)?;
        Some(self.named(&own.name, own.line))
    }

    /// An alert's rule, and whether it dropped the packet.
    fn alert(self, event: &Event) -> Option<(&'a Listed, bool)> {
        let Detail::Alert { signature, blocked } = &event.detail else { return None };
        let (listing, id) = (self.engine.listing(), (signature.gid, signature.sid));
        let at = listing.binary_search_by_key(&id, |it| (it.signature.gid, it.signature.sid));
        Some((&listing[at.ok()?], *blocked))
    }
}

fn cite(Listed { signature, file, line, .. }: &Listed) -> Citation<'_> {
    Citation { rule: Some(&signature.message), sid: Some(signature.sid), file, line: *line }
}

/// After destination NAT.
fn real(opening: &Opening) -> Tuple {
    opening.destination_nat.and_then(|it| it.result.ok()).unwrap_or(opening.tuple)
}

pub fn connection_of(tuple: &Tuple) -> TracedConnection {
    let [source_port, destination_port] = tuple.ports.map(|it| tuple.has_ports().then_some(it));
    let protocol = match tuple.protocol {
        protocol::TCP => "tcp".into(),
        protocol::UDP => "udp".into(),
        number if number == protocol::icmp(tuple.ipv6) => "icmp".into(),
        number => number.to_string(),
    };
    let (source, destination) = (tuple.source(), tuple.destination());
    TracedConnection { protocol, source, source_port, destination, destination_port }
}
