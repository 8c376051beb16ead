//! VPN tunnels.

use anyhow::Result;
use ngfwd_api::tunnels::{Tunnel, TunnelQuery, TunnelState, Tunnels};
use ngfwd_config::Config;

use super::{shortlist, terms};
use crate::Daemon;
use crate::daemon::lock;

pub(crate) fn list(daemon: &Daemon, query: &TunnelQuery) -> Result<Tunnels> {
    let config = daemon.running().config.clone();
    let names = config.tunnels.iter().map(|tunnel| &*config.ports[tunnel.port].name);
    let (place, zone) =
        (terms::place("tunnel", &query.name, names)?, terms::zone(&query.zone, &config)?);
    let candidates = place.map_or(&config.tunnels[..], |place| &config.tunnels[place..=place]);
    let picked = (candidates.iter())
        .filter(|tunnel| zone.is_none_or(|zone| config.ports[tunnel.port].zone == zone))
        .map(|tunnel| describe(daemon, tunnel, &config))
        .filter(|row| match query.state {
            Some(TunnelState::Down) => row.state != TunnelState::Up,
            state => state.is_none_or(|state| state == row.state),
        });
    let (matched, tunnels) = shortlist::first(picked, query.limit, |row| row.name.clone());
    Ok(Tunnels { matched, tunnels })
}

/// It locks for one tunnel only, so that a long listing does not hold up key exchange.
pub(crate) fn describe(daemon: &Daemon, tunnel: &ngfwd_config::Tunnel, config: &Config) -> Tunnel {
    let port = &config.ports[tunnel.port];
    let mut row = Tunnel {
        name: port.name.clone(),
        kind: tunnel.kind.name().into(),
        zone: config.zones[usize::from(port.zone.0)].clone(),
        mtu: port.mtu.unwrap_or_default(),
        ..Tunnel::default()
    };
    lock(&daemon.vpn).describe(tunnel, &mut row, daemon.clock.now());
    row
}
