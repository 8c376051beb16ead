//! Watches the ports: carries loss of link across wires, and says when frames are being lost.

use std::collections::HashSet;

use ngfwd_config::Config;
use ngfwd_dataplane::{LinkChange, LinkMirror};
use ngfwd_wire::{Link, Losses, Time};
use tracing::{info, warn};

pub(crate) struct PortWatch<'a, P> {
    config: &'a Config,
    ports: &'a mut [P],
    mirror: LinkMirror,
    had_link: Vec<bool>,
    /// Each kind of loss is explained once for each port.
    explained: HashSet<(usize, &'static str)>,
}

impl<'a, P: Link + Losses> PortWatch<'a, P> {
    pub(crate) fn new(config: &'a Config, ports: &'a mut [P], now: Time) -> Self {
        let (mirror, had_link) = (LinkMirror::new(config, now), vec![true; ports.len()]);
        Self { config, ports, mirror, had_link, explained: HashSet::new() }
    }

    pub(crate) fn check_links(&mut self, now: Time) {
        let name = |port: usize| &self.config.ports[port].name;
        for (index, (port, had_link)) in self.ports.iter_mut().zip(&mut self.had_link).enumerate() {
            let has_link = port.is_up();
            if has_link != std::mem::replace(had_link, has_link) {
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
