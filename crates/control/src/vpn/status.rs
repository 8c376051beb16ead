//! What the API and the metrics are told.

use ngfwd_api::tunnels::{IpsecTunnel, Tunnel, TunnelState};
use ngfwd_config::{IpsecMode, Keys, Peer, range_text};
use ngfwd_crypto::{Keying, Proposal, TrafficSelector};
use ngfwd_ike::{Counters, State, Status};
use ngfwd_wire::Time;

use super::exchange::selectors;
use super::sas::Totals;
use super::{Live, Vpn};

impl Vpn {
    /// Fills in what is known of an IPsec tunnel, and leaves any other alone.
    pub(crate) fn describe(&self, tunnel: &ngfwd_config::Tunnel, row: &mut Tunnel, now: Time) {
        let Some(ipsec) = tunnel.kind.ipsec() else { return };
        let mode = IpsecMode::NAMES.iter().find(|(_, mode)| *mode == ipsec.mode);
        let details = row.ipsec.insert(IpsecTunnel {
            mode: mode.map_or("", |(name, _)| name).into(),
            local: ipsec.local.to_string(),
            ..IpsecTunnel::default()
        });
        row.kind = if let Keys::Ike(_) = ipsec.keys { "ikev2" } else { "static" }.into();
        row.peer = match &ipsec.remote {
            Peer::Address(address) => Some(address.to_string()),
            Peer::Name(name) => Some(name.clone()),
            Peer::Any => None,
        };
        let Some(live) = self.tunnels.get(&tunnel.port) else { return };
        let Totals { received, sent, refused } = live.sas.totals();
        (row.received, row.sent, details.refused) = (received, sent, refused);
        row.mtu = row.mtu.min(self.shared.mtus.of(tunnel.port, &self.config));
        details.in_spi = live.sas.receiving.last().map(|sa| sa.spi());
        if let Some(sending) = &live.sas.sending {
            row.peer = live.sas.peer();
            let sealer = sending.sealer();
            let &Keying { spi, suite, is_extended, .. } = sealer.keying();
            let algorithms = Proposal { suite, prf: None, group: None, is_extended };
            (row.algorithms, row.engine) = (Some(algorithms.to_string()), Some(sealer.engine()));
            details.out_spi = Some(spi);
            (details.udp, details.flow_tag) = (sending.path().is_udp, sealer.is_tagged());
        }
        let status = self.shared.endpoint.status(tunnel.port);
        row.state = live.state(status.as_ref());
        row.failure = live.unresolved.clone().or(live.unleased.clone());
        match status {
            Some(status) => describe_ike(status, row, now),
            None => {
                let all = selectors(ipsec, 0);
                (details.local_networks, details.remote_networks) =
                    (networks(&all.local), networks(&all.remote));
            }
        }
    }

    /// Why the name of one of a WireGuard tunnel's peers does not resolve.
    pub(crate) fn unresolved(&self, port: usize) -> Option<String> {
        self.names.failure(port)
    }

    pub(crate) fn ike_counters(&self) -> Counters {
        self.shared.endpoint.counters()
    }
}

impl Live {
    fn state(&self, ike: Option<&Status>) -> TunnelState {
        match ike.map(|it| it.state) {
            _ if self.is_up => TunnelState::Up,
            Some(State::Connecting) => TunnelState::Connecting,
            _ if self.address.is_none() && self.ipsec.remote != Peer::Any => TunnelState::Resolving,
            _ => TunnelState::Down,
        }
    }
}

fn describe_ike(status: Status, row: &mut Tunnel, now: Time) {
    let Some(details) = &mut row.ipsec else { return };
    row.failure = row.failure.take().or(status.failure);
    details.retry_seconds = status.retry_at.map(|time| time.since(now).as_secs());
    (details.ike_rekeys, details.child_rekeys) = (status.ike_rekeys, status.child_rekeys);
    if let Some(ike) = status.ike {
        details.peer_id = Some(ike.remote_id.to_string());
        details.ike_algorithms = Some(ike.proposal.to_string());
    }
    if let Some(child) = status.child {
        row.algorithms = Some(child.proposal.to_string());
        details.in_spi = Some(child.inbound_spi);
        details.rekey_seconds = Some(child.rekey_at.since(now).as_secs());
        details.local_networks = networks(&child.selectors.local);
        details.remote_networks = networks(&child.selectors.remote);
    }
}

/// With any protocol and ports as strongSwan writes them.
fn networks(selectors: &[TrafficSelector]) -> Vec<String> {
    let text = |TrafficSelector { addresses, protocol, ports }: &TrafficSelector| {
        let range = range_text(addresses);
        match (protocol, *ports.start(), *ports.end()) {
            (0, 0, u16::MAX) => range,
            (_, 0, u16::MAX) => format!("{range}[{protocol}]"),
            (_, first, last) => format!("{range}[{protocol}/{first}-{last}]"),
        }
    };
    selectors.iter().map(text).collect()
}
