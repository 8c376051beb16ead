//! What is known of the other nodes, and whether it is safe to lose this one.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use ngfwd_api::ha::{Ha, HaPeer};
use ngfwd_config::{Config, HaMode};
use tracing::{info, warn};

use super::messages::Pulse;
use crate::state::Legend;

/// By their order in the configuration.
pub(crate) struct Peers(pub(super) Vec<Peer>);

pub(super) struct Peer {
    pub(super) address: SocketAddr,
    /// This node's link to it is up.
    pub(super) is_called: bool,
    /// Its latest, while its link to this node is up.
    pub(super) pulse: Option<Pulse>,
    /// Counts its links to this node, of which the last is heeded.
    pub(super) calls: u64,
    /// Of each link, while it is down.
    failures: [Option<String>; 2],
    pub(super) sent: u64,
    pub(super) received: u64,
    /// Since it last began to send all: how many have come, and how many sessions workers have refused.
    pub(super) lately: [u64; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Way {
    To,
    From,
}

impl Peer {
    /// Logs only what is new.
    pub(super) fn note(&mut self, way: Way, failure: Option<String>) {
        let (word, address) = (["to", "from"][way as usize], self.address.ip());
        match &failure {
            None => info!("ha: the link {word} {address} is up"),
            Some(why) if self.failures[way as usize] != failure => {
                warn!("ha: no link {word} {address}: {why}")
            }
            Some(_) => {}
        }
        self.failures[way as usize] = failure;
    }

    /// A few are refused for a while when a port is used again, so one in a hundred may be.
    fn has_given_all(&self) -> bool {
        let [received, refused] = self.lately;
        self.pulse.as_ref().is_some_and(|it| it.has_sent_all) && refused * 100 <= received
    }

    pub(super) fn pulse_for(&self, config: &Config, has_sent_all: bool) -> Pulse {
        Pulse { has_sent_all, has_taken_all: self.has_given_all(), ..own_pulse(config) }
    }

    fn obstacle(&self, own: &Pulse) -> Option<String> {
        let (Some(theirs), true) = (&self.pulse, self.is_called) else {
            let why = self.failures.iter().flatten().next();
            return Some(format!(
                "there is no link: {}",
                why.map_or("it has yet to answer", |it| it)
            ));
        };
        let has_port = |name: &&String| name.is_empty() || theirs.ports.contains(name);
        let why = if (own.is_cluster, &own.nodes) != (theirs.is_cluster, &theirs.nodes) {
            "its [ha] has another mode or other nodes"
        } else if own.shared != theirs.shared {
            "it has other shared addresses"
        } else if let Some(port) = own.ports.iter().find(|it| !has_port(it)) {
            return Some(format!("it has no port {port:?}"));
        } else if !own.is_cluster && own.is_active == theirs.is_active {
            if own.is_active { "it is active too" } else { "it is a standby too" }
        } else if own.is_active && !theirs.has_taken_all {
            "it lacks some of this node's sessions"
        } else if theirs.is_active && !self.has_given_all() {
            "this node lacks some of its sessions"
        } else {
            return None;
        };
        Some(why.into())
    }
}

fn own_pulse(config: &Config) -> Pulse {
    let sorted = |mut all: Vec<IpAddr>| {
        all.sort_unstable();
        all
    };
    let shared = config.ports.iter().filter_map(|port| port.routed()).flat_map(|it| &it.shared);
    let nodes = config.ha.iter().flat_map(|ha| ha.peers.iter().chain([&ha.listen]));
    Pulse {
        is_cluster: config.ha.as_ref().is_some_and(|ha| ha.mode == HaMode::Cluster),
        is_active: !config.is_standby(),
        ports: Legend::names(config),
        shared: sorted(shared.map(IpNet::addr).collect()),
        nodes: sorted(nodes.map(SocketAddr::ip).collect()),
        ..Pulse::default()
    }
}

fn role(pulse: &Pulse) -> String {
    if pulse.is_active { "active" } else { "standby" }.into()
}

impl Peers {
    pub(crate) fn new(config: &Config) -> Self {
        let peer = |&address| Peer {
            address,
            is_called: false,
            pulse: None,
            calls: 0,
            failures: [None, None],
            sent: 0,
            received: 0,
            lately: [0; 2],
        };
        Self(config.ha.iter().flat_map(|ha| &ha.peers).map(peer).collect())
    }

    pub(crate) fn describe(&self, config: &Config) -> Ha {
        let own = own_pulse(config);
        let describe = |peer: &Peer| HaPeer {
            address: peer.address.to_string(),
            role: peer.pulse.as_ref().map(role),
            obstacle: peer.obstacle(&own),
            sessions_sent: peer.sent,
            sessions_received: peer.received,
        };
        let peers = Vec::from_iter(self.0.iter().map(describe));
        let ready = peers.iter().filter(|peer| peer.obstacle.is_none()).count();
        let mode =
            config.ha.as_ref().map(|_| if own.is_cluster { "cluster" } else { "standby" }.into());
        // keepalived may elect any standby, and routers may send a flow to any node.
        let is_safe = if own.is_active { ready > 0 && ready == peers.len() } else { ready > 0 };
        Ha { mode, role: role(&own), safe_to_fail_over: is_safe, peers }
    }
}
