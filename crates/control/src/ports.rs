//! Watches the ports: passes loss of link on to routing and across wires, and says when frames
//! are being lost or a gateway falls silent.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use ngfwd_api::ports::{Loss, Port};
use ngfwd_config::Config;
use ngfwd_dataplane::{LinkChange, LinkMirror};
use ngfwd_wire::{Link, Losses, Time};
use tracing::{info, warn};

use crate::Daemon;

pub(crate) struct PortWatch<'a, P> {
    daemon: &'a Daemon,
    /// As of the last look at the links.
    config: Arc<Config>,
    ports: &'a mut [P],
    mirror: LinkMirror,
    /// The gateways last logged as down, by port and address.
    silent: HashSet<(usize, IpAddr)>,
    /// Each kind of loss is explained once for each port.
    explained: HashSet<(usize, String)>,
}

impl<'a, P: Link + Losses> PortWatch<'a, P> {
    pub(crate) fn new(daemon: &'a Daemon, ports: &'a mut [P]) -> Self {
        daemon.read_devices(ports);
        let config = daemon.running().config.clone();
        let mirror = LinkMirror::new(&config, daemon.clock.now());
        Self { daemon, config, ports, mirror, silent: HashSet::new(), explained: HashSet::new() }
    }

    pub(crate) fn check_links(&mut self, now: Time) {
        let old = std::mem::replace(&mut self.config, self.daemon.running().config.clone());
        if old.wires.propagate_link != self.config.wires.propagate_link {
            let mirror = LinkMirror::new(&self.config, now);
            std::mem::replace(&mut self.mirror, mirror).release(self.ports);
        }
        let snapshot = self.daemon.snapshot();
        let health = snapshot.health();
        let name = |port: usize| &self.config.ports[port].name;
        for (index, port) in self.ports.iter_mut().enumerate() {
            let has_link = port.is_up();
            if has_link != health.has_link(index) {
                health.set_link(index, has_link);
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
        let snapshot = self.daemon.snapshot();
        for gateway in &self.config.gateways {
            let answers = snapshot.gateway_answers(gateway.port, gateway.address);
            let key = (gateway.port, gateway.address);
            let has_changed =
                if answers { self.silent.remove(&key) } else { self.silent.insert(key) };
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
        self.daemon.read_devices(self.ports);
        for (index, Port { name, counters, .. }) in self.daemon.ports().ports.iter().enumerate() {
            for Loss { reason, frames, meaning } in counters.iter().flat_map(|it| &it.losses) {
                if *frames > 0 && self.explained.insert((index, reason.clone())) {
                    warn!("port {name:?} is losing frames ({reason}): {meaning}");
                }
            }
        }
    }

    pub(crate) fn finish(mut self) {
        self.check_losses();
        self.mirror.release(self.ports);
    }
}
