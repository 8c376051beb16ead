//! Watches the ports: passes loss of link on to routing and across wires, and says when frames
//! are being lost or a gateway falls silent.

use std::collections::HashSet;

use ngfwd_config::Config;
use ngfwd_dataplane::{Health, LinkChange, LinkMirror};
use ngfwd_wire::{Link, Losses, Time};
use tracing::{info, warn};

pub(crate) struct PortWatch<'a, P> {
    config: &'a Config,
    ports: &'a mut [P],
    mirror: LinkMirror,
    health: &'a Health,
    /// By gateway, as last logged.
    answered: Vec<bool>,
    /// Each kind of loss is explained once for each port.
    explained: HashSet<(usize, &'static str)>,
}

impl<'a, P: Link + Losses> PortWatch<'a, P> {
    pub(crate) fn new(
        config: &'a Config,
        ports: &'a mut [P],
        health: &'a Health,
        now: Time,
    ) -> Self {
        let (mirror, answered) = (LinkMirror::new(config, now), vec![true; config.gateways.len()]);
        Self { config, ports, mirror, health, answered, explained: HashSet::new() }
    }

    pub(crate) fn check_links(&mut self, now: Time) {
        let name = |port: usize| &self.config.ports[port].name;
        for (index, port) in self.ports.iter_mut().enumerate() {
            let has_link = port.is_up();
            if has_link != self.health.has_link(index) {
                self.health.set_link(index, has_link);
                info!("port {:?}: link {}", name(index), if has_link { "up" } else { "down" });
            }
        }
        for change in self.mirror.poll(self.ports, now) {
            match change {
                LinkChange::Lowered { port } => {
                    info!("port {:?}: held down while its peer has no link", name(port));
                }
                LinkChange::Raised { port } => info!("port {:?}: released", name(port)),
                LinkChange::CannotLower { port } => {
                    warn!(
                        "port {:?}: its peer has no link, but it cannot be taken down",
                        name(port)
                    );
                }
            }
        }
    }

    pub(crate) fn check_gateways(&mut self) {
        let gateways = self.config.gateways.iter().zip(&mut self.answered);
        for (index, (gateway, answered)) in gateways.enumerate() {
            let answers = self.health.gateway_answers(index);
            let has_changed = answers != std::mem::replace(answered, answers);
            let Some(probe) = gateway.probe.filter(|_| has_changed) else { continue };
            let (address, target) = (gateway.address, probe.target);
            let port = &self.config.ports[gateway.port].name;
            if answers {
                info!("gateway {address} on port {port:?}: up, {target} answers probes again");
            } else {
                warn!("gateway {address} on port {port:?}: down, {target} answers no probes");
            }
        }
    }

    pub(crate) fn check_losses(&mut self) {
        for (index, port) in self.ports.iter_mut().enumerate() {
            for loss in port.losses() {
                if loss.frames > 0 && self.explained.insert((index, loss.reason)) {
                    let name = &self.config.ports[index].name;
                    warn!("port {name:?} is losing frames ({}): {}", loss.reason, loss.advice);
                }
            }
        }
    }

    pub(crate) fn finish(mut self) {
        self.check_losses();
        self.mirror.release(self.ports);
    }
}
