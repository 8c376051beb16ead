//! The words for each decision on a new flow.

use std::net::IpAddr;

use ngfwd_config::{DecryptRule, Nat, Profile, ReversePath, Scope};
use ngfwd_dataplane::{Destination, NatChoice, NextHop, Opening, Ruled};
use ngfwd_inspect::Skip;
use ngfwd_wire::{DropReason, Tuple};

use super::routes::Offers;
use super::story::Story;
use super::{connection_of, real};

impl Story<'_> {
    pub(super) fn tell_opening(&mut self, opening: &Opening) {
        self.tell_ingress(opening.port);
        opening.source_check.into_iter().for_each(|it| self.tell_source_check(opening, it));
        if let Some(address) = opening.blocked {
            let is_translated =
                ![opening.tuple.source(), opening.tuple.destination()].contains(&address);
            if is_translated {
                self.tell_destination_nat(opening);
            }
            return self.tell("block", format!("{address} is blocked"), None);
        } else if self.is_live() {
            self.tell("block", "neither address is blocked", None);
        }
        self.tell_destination_nat(opening);
        opening.route.into_iter().for_each(|it| self.tell_route(real(opening).destination(), it));
        let Some(ruling) = opening.ruling else { return };
        self.tell_policy(opening, ruling);
        self.tell_uplink(opening, ruling);
        self.tell_limits(opening);
        opening.source_nat.into_iter().for_each(|it| self.tell_source_nat(opening, it));
        if opening.is_open {
            self.tell_inspection(opening, ruling);
            opening.decryption.into_iter().for_each(|rule| self.tell_decryption(rule));
        }
    }

    fn tell_decryption(&mut self, place: usize) {
        let DecryptRule { name, line, profile, except, .. } =
            &self.explainer.config.tls.rules[place];
        let says = match profile {
            None => "exempts it",
            Some(_) if *except == Default::default() => "decrypts it if it is TLS",
            Some(_) => "decrypts it if it is TLS, unless its server has an excepted name",
        };
        let basis = self.explainer.named(name, *line);
        self.tell("decryption", format!("rule \"{name}\" {says}"), Some(basis));
    }

    fn tell_ingress(&mut self, number: usize) {
        let ((port, line), zone) = (self.explainer.port(number), self.explainer.zone(number));
        let mode = port.peer().map_or("routed".into(), |peer| {
            format!("on a wire to {}", self.explainer.port(peer).0.name)
        });
        let text = format!("enters by {}, in zone {zone}, {mode}", self.port_words(number));
        self.tell("ingress", text, Some(line));
    }

    fn tell_source_check(&mut self, opening: &Opening, check: Result<(), DropReason>) {
        let ((port, line), source) = (self.explainer.port(opening.port), opening.tuple.source());
        let (name, mode) =
            (&port.name, port.routed().map(|it| it.reverse_path).unwrap_or_default());
        let text = match (check, mode) {
            (Err(DropReason::Martian), _) => {
                let text = format!("{source} is never routed, or is the firewall's own");
                return self.tell("spoofing", text, None);
            }
            (_, ReversePath::Off) => "any source is believed (reverse_path is off)".into(),
            (Ok(()), ReversePath::Strict) => format!("{source} belongs behind {name}"),
            (Err(_), ReversePath::Strict) => format!("{source} does not belong behind {name}"),
            (Ok(()), ReversePath::Loose) => {
                format!("a route leads to {source} (reverse_path is loose)")
            }
            (Err(_), ReversePath::Loose) => format!("no route leads to {source}"),
        };
        self.tell("spoofing", text, Some(line));
    }

    fn tell_destination_nat(&mut self, opening: &Opening) {
        if let Some(choice) =
            opening.destination_nat.filter(|_| !self.explainer.config.nat.is_empty())
        {
            let text = self.translation(choice, &opening.tuple, 1);
            self.tell("destination_nat", text, self.explainer.nat(choice));
        }
    }

    fn tell_source_nat(&mut self, opening: &Opening, choice: NatChoice) {
        let (mut text, mut line) =
            (self.translation(choice, &opening.tuple, 0), self.explainer.nat(choice));
        let far = choice.result.ok().filter(|far| *far != real(opening));
        match (far, choice.rule.map(|rule| &self.explainer.config.nat[rule].action)) {
            (Some(far), Some(Nat::Masquerade { .. } | Nat::Pool { .. })) if far.has_ports() => {
                text += " (the port is an example)";
            }
            (Some(_), None) => {
                text += ", so that the server answers through the firewall (hairpin)";
                line = opening.destination_nat.and_then(|forward| self.explainer.nat(forward));
            }
            _ => {}
        }
        self.tell("source_nat", text, line);
    }

    /// Of the source, which is `end` 0, or of the destination.
    fn translation(&self, choice: NatChoice, before: &Tuple, end: usize) -> String {
        let words = |tuple: &Tuple| connection_of(tuple).ends()[end].clone();
        let rule = choice.rule.map(|rule| &self.explainer.config.nat[rule].name);
        let old = words(before);
        match (rule, choice.result.map(|after| words(&after))) {
            (None, Ok(new)) if new == old => "no rule matches".into(),
            (None, Ok(new)) => format!("{old} becomes {new}"),
            (None, Err(_)) => format!("{old} cannot be used"),
            (Some(name), Ok(new)) if new == old => format!("rule \"{name}\" leaves {old} as it is"),
            (Some(name), Ok(new)) => format!("rule \"{name}\" turns {old} into {new}"),
            (Some(name), Err(_)) => format!("rule \"{name}\" cannot translate {old}"),
        }
    }

    fn tell_route(&mut self, address: IpAddr, route: Result<Destination, DropReason>) {
        let (explainer, offers) = (self.explainer, Offers::to(address, self.explainer.config));
        let taken = match route {
            Ok(Destination::Beyond(hop)) => offers.taken(Some(hop)),
            Err(DropReason::RouteDrop) => offers.taken(None),
            Err(DropReason::NoRoute) => None,
            Ok(Destination::Local) => {
                let owns = |port: &&ngfwd_config::Port| {
                    port.routed()
                        .is_some_and(|it| it.addresses.iter().any(|it| it.addr() == address))
                };
                let line = explainer.config.ports.iter().find(owns).map(|it| explainer.at(it.line));
                return self.tell("route", format!("{address} is the firewall's own"), line);
            }
            Err(DropReason::NatNoMapping) => {
                return self.tell("route", format!("{address} exists only for NAT"), None);
            }
            Err(_) => return self.tell("route", format!("{address} is never routed"), None),
        };
        let mut text = match (taken, route) {
            (Some(offer), Ok(Destination::Beyond(NextHop { port, address: gateway }))) => {
                let (name, zone) =
                    (&explainer.port(port.into()).0.name, explainer.zone(port.into()));
                let way = match offer.metric {
                    _ if explainer.config.tunnel_at(port.into()).is_some() => {
                        "into the tunnel".into()
                    }
                    Some(_) => format!("via {gateway} on"),
                    None => "directly on".into(),
                };
                let equals = "; equal routes share flows by their addresses and ports";
                let equals = if offers.has_equal(offer) { equals } else { "" };
                format!("{} {way} {name}, in zone {zone}{equals}", offer.prefix)
            }
            (Some(offer), _) => format!("the route to {} says drop", offer.prefix),
            (None, _) => format!("no live route leads to {address}"),
        };
        if let Some(better) = offers.passed_over(taken) {
            text += &match better.line {
                0 => "; a better one from Linux is down".into(),
                line => format!("; the one on line {line} is down"),
            };
        }
        self.tell("route", text, taken.map(|offer| explainer.at(offer.line)));
    }

    fn tell_policy(
        &mut self,
        opening: &Opening,
        Ruled { rule, refusal, exit, awaits_content, .. }: Ruled,
    ) {
        let explainer = self.explainer;
        let (from, to) =
            (explainer.zone(opening.port), exit.map_or("local", |it| explainer.zone(it)));
        let says = match (rule.map(|rule| &explainer.config.policy[rule].name), refusal) {
            (Some(name), None) if awaits_content => format!(
                "rule \"{name}\" may allow it, so its first packets pass until its application or URL decides"
            ),
            (Some(name), None) => format!("rule \"{name}\" says allow"),
            (Some(name), Some(DropReason::PolicyReject)) => format!("rule \"{name}\" says reject"),
            (Some(name), Some(_)) => format!("rule \"{name}\" says drop"),
            (None, None) => "no rule is needed to ping this address".into(),
            (None, Some(_)) => "no rule matches, and nothing else passes".into(),
        };
        self.tell("policy", format!("from {from} to {to}: {says}"), explainer.policy(opening));
    }

    fn tell_uplink(&mut self, opening: &Opening, ruling: Ruled) {
        let explainer = self.explainer;
        let wanted = ruling.rule.and_then(|rule| explainer.config.policy[rule].uplink);
        let Some((wanted, hop)) = wanted.zip(opening.hop) else { return };
        let (name, taken) = (&explainer.port(wanted).0.name, usize::from(hop.port));
        let text = match explainer.zone(wanted) {
            _ if wanted == taken => format!("the rule prefers {name}, via {}", hop.address),
            zone if zone == explainer.zone(taken) => {
                format!("the rule prefers {name}, which has no live route")
            }
            _ => format!("the rule prefers {name}, which is not in the route's zone"),
        };
        self.tell("uplink", text, explainer.policy(opening));
    }

    fn tell_limits(&mut self, opening: &Opening) {
        for limit in &opening.limits {
            let open = limit.connections.map(|most| format!("{most} open"));
            let rate = limit.rate.map(|most| format!("{most} new a second"));
            let most = Vec::from_iter(open.into_iter().chain(rate)).join(" and ");
            let who = if limit.per == Scope::Source { "source" } else { "zone" };
            let text =
                format!("\"{}\" allows each {who} {most}; this counts as the first", limit.name);
            self.tell("limit", text, self.explainer.limit(limit));
        }
    }

    fn tell_inspection(&mut self, opening: &Opening, ruling: Ruled) {
        let (explainer, ips) = (self.explainer, &self.explainer.config.ips);
        if !ruling.inspect {
            let text = "none: the policy rule says inspect = false";
            return self.tell("inspection", text, explainer.policy(opening));
        }
        let profile = Profile::NAMES.into_iter().find(|&(_, it)| Some(it) == ips.profile);
        let actions = match profile {
            _ if ips.alert_only => "which only alert (mode is ids)".into(),
            Some((name, _)) => format!("under the profile {name}"),
            None => "with no profile".into(),
        };
        let passed = if opening.bypass == Some(Skip::PassRule) {
            "; a pass rule exempts this flow"
        } else {
            ""
        };
        let text = match explainer.engine.listing().len() {
            0 => "none: no IPS rule is loaded".into(),
            1 => format!("by 1 IPS rule, {actions}{passed}"),
            count => format!("by {count} IPS rules, {actions}{passed}"),
        };
        self.tell("inspection", text, ips.line.map(|line| explainer.at(line)));
    }
}
