//! Follows the configuration. A reload calls `retire`, swaps the snapshot, and calls `adopt`, so
//! that no SA carries a packet under settings that were not meant for it.

use std::sync::Arc;

use ngfwd_config::{Config, Ipsec, Keys, Peer, Tunnel};
use ngfwd_dataplane::Health;
use ngfwd_wire::Time;

use super::{Live, Ticket, Vpn, exchange};

fn ipsec_at(config: &Config, port: usize) -> Option<&Ipsec> {
    config.tunnel_at(port)?.kind.ipsec()
}

/// IKE itself decides whether its SAs may stay.
fn continues(old: &Ipsec, new: &Ipsec) -> bool {
    match (&old.keys, &new.keys) {
        (Keys::Ike(_), Keys::Ike(_)) => {
            (old.local, &old.remote, old.mode) == (new.local, &new.remote, new.mode)
        }
        _ => old == new,
    }
}

impl Vpn {
    /// Ends the tunnels that `next` lacks, or has in a form that their SAs do not fit.
    pub(crate) fn retire(&mut self, next: &Config, now: Time) {
        self.waiting.clear();
        let is_over = |&(&port, live): &(&usize, &Live)| {
            !ipsec_at(next, port).is_some_and(|new| continues(&live.ipsec, new))
        };
        for port in Vec::from_iter(self.tunnels.iter().filter(is_over).map(|(&port, _)| port)) {
            let Some(mut live) = self.tunnels.remove(&port) else { continue };
            live.go_down("a reload changed or removed it", &mut self.shared);
            live.sas.clear(port, &mut self.shared);
            self.shared.mtus.forget(port);
            self.shared.endpoint.remove_peer(port, now);
        }
        self.carry_out(now);
        self.shared.control.flush();
    }

    /// Says which of `config`'s tunnels are up, to a snapshot that takes a new one to be.
    pub(crate) fn mark_links(&self, config: &Config, health: &Health) {
        for Tunnel { port, kind, .. } in &config.tunnels {
            // It takes a packet to start a WireGuard handshake, so routes must lead there.
            let is_up =
                kind.wireguard().is_some() || self.tunnels.get(port).is_some_and(|it| it.is_up);
            health.set_link(*port, is_up);
        }
    }

    /// The next ticks start and update its tunnels, a few at a time.
    pub(crate) fn adopt(&mut self, config: Arc<Config>) {
        let all = || config.tunnels.iter().filter_map(|it| Some((it.port, it.kind.ipsec()?)));
        self.shared.endpoint.reserve_spis(all().filter_map(|(_, ipsec)| match &ipsec.keys {
            Keys::Static { inbound, .. } => Some(inbound.spi),
            Keys::Ike(_) => None,
        }));
        self.waiting = all().map(|(port, _)| port).collect();
        self.shared.mtus.reapply();
        self.names.is_stale = true;
        self.mark_links(&config, &self.shared.health);
        self.config = config;
    }

    pub(super) fn start_one(&mut self, now: Time) -> bool {
        let Some(port) = self.waiting.pop_front() else { return false };
        let Some(ipsec) = ipsec_at(&self.config, port) else { return true };
        if let Keys::Ike(ike) = &ipsec.keys {
            self.shared.endpoint.set_peer(port, exchange::settings(ipsec, ike), now);
        }
        if let Some(live) = self.tunnels.get_mut(&port) {
            live.ipsec.clone_from(ipsec);
            return true;
        }
        self.serial += 1;
        let mut live = Live {
            ticket: Ticket { port, serial: self.serial },
            name: self.config.ports[port].name.clone(),
            ipsec: ipsec.clone(),
            sas: Default::default(),
            address: if let Peer::Address(address) = ipsec.remote { Some(address) } else { None },
            lookup: Default::default(),
            lease: Default::default(),
            is_up: false,
            unresolved: None,
            unleased: None,
        };
        live.aim(&mut self.shared);
        live.attend(&self.config, &mut self.shared, now);
        self.tunnels.insert(port, live);
        true
    }
}
