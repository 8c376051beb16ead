//! A trace's steps, and the words for what becomes of its packets.

use ngfwd_api::trace::{Trace, TraceEgress, TraceStep, TraceVerdict};
use ngfwd_config::Device;
use ngfwd_dataplane::{NextHop, Opening, Passage, Snapshot};
use ngfwd_wire::{Datagram, DropReason, Frame, Packet, Tuple};

use super::conversation::Departure;
use super::{Citation, Explainer, cite, connection_of};

pub(super) struct Story<'a> {
    pub(super) explainer: Explainer<'a>,
    live: Option<&'a Snapshot>,
    trace: Trace,
}

impl<'a> Story<'a> {
    pub(super) fn new(explainer: Explainer<'a>, live: Option<&'a Snapshot>, tuple: &Tuple) -> Self {
        let (verdict, connection) = (TraceVerdict::Allow, connection_of(tuple));
        let trace = Trace { verdict, reason: None, connection, egress: None, steps: Vec::new() };
        Self { explainer, live, trace }
    }

    pub(super) fn end(self) -> Trace {
        self.trace
    }

    pub(super) fn is_live(&self) -> bool {
        self.live.is_some()
    }

    pub(super) fn tell(
        &mut self,
        stage: &str,
        text: impl Into<String>,
        line: Option<Citation<'_>>,
    ) {
        let basis = line.map(Into::into).unwrap_or_default();
        self.trace.steps.push(TraceStep { stage: stage.into(), text: text.into(), basis });
    }

    /// Tells of a packet's alerts, and of its drop. False if it was dropped.
    pub(super) fn tell_findings(&mut self, passage: &Passage, which: &str) -> bool {
        let explainer = self.explainer;
        for (rule, blocked) in passage.events.iter().filter_map(|event| explainer.alert(event)) {
            let (sid, message) = (rule.signature.sid, &rule.signature.message);
            let action = if blocked { rule.action } else { "alert" };
            let text = format!("sid {sid} \"{message}\" matches {which}: {action}");
            self.tell("inspection", text, Some(cite(rule)));
        }
        let Some(reason) = passage.dropped else { return true };
        let (verdict, line) = explainer.blame(reason, passage);
        (self.trace.verdict, self.trace.reason) = (verdict, Some(reason.name().into()));
        let answers = Vec::from_iter(passage.sent.iter().filter_map(|(_, it)| answer(it.frame())));
        let answers = if answers.is_empty() { "nobody is told".into() } else { answers.join("; ") };
        self.tell("refusal", format!("{which} is dropped as {}; {answers}", reason.name()), line);
        false
    }

    /// False if `port` is a tunnel that may not carry this connection, given as it would leave.
    pub(super) fn tell_selectors(&mut self, port: usize, outward: &Tuple) -> bool {
        let tunnel = self.explainer.config.tunnels.iter().find(|it| it.port == port);
        let ends = [outward.source(), outward.destination()];
        let Some(key) = tunnel.and_then(|it| it.kind.key_that_excludes(ends)) else { return true };
        let ((port, line), reason) = (self.explainer.port(port), DropReason::TunnelSelector.name());
        (self.trace.verdict, self.trace.reason) = (TraceVerdict::Drop, Some(reason.into()));
        let text = format!("it is outside the {key} of {}, so is dropped as {reason}", port.name);
        self.tell("refusal", text, Some(line));
        false
    }

    pub(super) fn tell_egress(&mut self, out: &Departure, opening: &Opening) {
        let ((port, line), connection) = (self.explainer.port(out.port), connection_of(&out.tuple));
        let hop = opening.hop.filter(|_| port.device != Device::Tunnel);
        let hop = hop.map(|hop| self.next_hop(hop)).unwrap_or_default();
        let text = format!("leaves by {} as {connection}{hop}", self.port_words(out.port));
        self.tell("egress", text, Some(line));
        self.trace.egress = Some(TraceEgress { port: port.name.clone(), connection });
    }

    pub(super) fn tell_reply(&mut self, entrance: usize, out: &Departure) {
        let [from, to] = [entrance, out.port].map(|port| &self.explainer.port(port).0.name);
        let connection = connection_of(&out.tuple);
        let text = format!("passes as part of the flow, from {from} to {to}, as {connection}");
        self.tell("reply", text, None);
    }

    pub(super) fn tell_own_reply(&mut self, out: &Departure) {
        let port = self.port_words(out.port);
        self.tell("reply", format!("the firewall itself answers, by {port}"), None);
    }

    /// A port's name, with its tag and any lack of link.
    pub(super) fn port_words(&self, number: usize) -> String {
        let port = self.explainer.port(number).0;
        let (device, tag) = match port.device {
            Device::Vlan { parent, id } => {
                (parent, format!(" (VLAN {id} of {})", self.explainer.port(parent).0.name))
            }
            Device::Tunnel => (number, " (a tunnel)".into()),
            _ => (number, String::new()),
        };
        let has_link = self.live.is_none_or(|live| live.health().has_link(device));
        format!("{}{tag}{}", port.name, if has_link { "" } else { " (no link)" })
    }

    fn next_hop(&self, NextHop { port, address }: NextHop) -> String {
        let hop = (usize::from(port), address);
        let mut fixed =
            self.explainer.config.neighbors.iter().map(|it| ((it.port, it.address), it.mac));
        let mac = match self.live.map(Snapshot::neighbours) {
            Some(all) => all.iter().find(|it| (it.port, it.address) == hop).map(|it| it.mac),
            None => fixed.find(|it| it.0 == hop).map(|it| it.1),
        };
        match mac {
            Some(mac) => format!(", to {address} at {mac}"),
            None if self.is_live() => format!(", to {address}, which is not resolved yet"),
            None => format!(", to {address}"),
        }
    }
}

/// What a frame that the firewall made is, and whom it is for.
fn answer(frame: &[u8]) -> Option<String> {
    let Ok(Frame::Ip(layout)) = ngfwd_wire::parse(frame) else { return None };
    let icmp = Datagram { frame, layout: &layout }.icmp();
    let what = match icmp.map(|icmp| (layout.tuple.ipv6, icmp.code())) {
        None => "a TCP reset",
        Some((_, 0)) => "ICMP \"network unreachable\"",
        Some((false, 3) | (true, 4)) => "ICMP \"port unreachable\"",
        Some((false, 13) | (true, 1)) => "ICMP \"administratively prohibited\"",
        Some(_) => "an ICMP error",
    };
    Some(format!("{} gets {what}", layout.tuple.destination()))
}
