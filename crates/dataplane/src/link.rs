//! Carries loss of link across a wire, so that the neighbours fail over as they would on a cable.

use std::time::Duration;

use ngfwd_config::Config;
use ngfwd_wire::{Link, Time};

/// How long a port may take to negotiate after it is raised.
const SETTLING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkChange {
    /// `port` was taken down because its peer lost its link.
    Lowered {
        port: usize,
    },
    /// It should have been, but its device cannot do that.
    CannotLower {
        port: usize,
    },
    Raised {
        port: usize,
    },
}

struct Wire {
    ports: [usize; 2],
    /// The index in `ports` of the one held down. Its own state then means nothing.
    lowered: Option<usize>,
    settled_at: Time,
}

/// Belongs to the control thread, which polls it a few times a second.
pub struct LinkMirror {
    wires: Vec<Wire>,
}

impl LinkMirror {
    /// `now` is when the ports were started.
    pub fn new(config: &Config, now: Time) -> Self {
        let wires = config.ports.iter().enumerate();
        let wires = wires.filter_map(|(index, port)| Some([index, port.peer()?]));
        let wires = wires.filter(|[near, far]| config.wires.propagate_link && near < far);
        let wire = |ports| Wire { ports, lowered: None, settled_at: now + SETTLING };
        Self { wires: wires.map(wire).collect() }
    }

    /// `links` has one entry for each port of the config.
    pub fn poll(&mut self, links: &mut [impl Link], now: Time) -> Vec<LinkChange> {
        self.wires.iter_mut().filter_map(|wire| wire.poll(links, now)).collect()
    }

    /// Raises whatever is held down, so that ports are left as they were found.
    pub fn release(self, links: &mut [impl Link]) {
        for wire in self.wires {
            if let Some(side) = wire.lowered {
                links[wire.ports[side]].set_up(true);
            }
        }
    }
}

impl Wire {
    fn poll(&mut self, links: &mut [impl Link], now: Time) -> Option<LinkChange> {
        let up = self.ports.map(|port| links[port].is_up());
        if let Some(side) = self.lowered {
            let port = self.ports[side];
            return up[1 - side].then(|| {
                links[port].set_up(true);
                (self.lowered, self.settled_at) = (None, now + SETTLING);
                LinkChange::Raised { port }
            });
        }
        if up == [true; 2] {
            self.settled_at = now;
        }
        if up[0] == up[1] || now < self.settled_at {
            return None;
        }
        let side = usize::from(up[1]);
        let port = self.ports[side];
        self.lowered = Some(side);
        let lowered = links[port].set_up(false);
        Some(if lowered { LinkChange::Lowered { port } } else { LinkChange::CannotLower { port } })
    }
}
