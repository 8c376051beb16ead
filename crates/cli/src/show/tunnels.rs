//! Tunnels, as a table. One that is alone is told in full.

use ngfwd_api::tunnels::{IpsecTunnel, Tunnel, TunnelState, Tunnels, WireGuardPeer};

use super::cells::{duration, listing, or_dash, rounded};
use crate::terminal::{self, number};

pub(super) fn tunnels(Tunnels { matched, tunnels }: &Tunnels) -> String {
    let rows = tunnels.iter().map(|it| {
        let rekey = it.ipsec.as_ref().and_then(|it| it.rekey_seconds);
        [
            it.name.clone(),
            it.kind.clone(),
            it.zone.clone(),
            state(it.state).into(),
            or_dash(it.peer.as_ref()),
            or_dash(it.algorithms.as_ref()),
            it.mtu.to_string(),
            number(it.received.packets),
            rounded(it.received.bytes as f64),
            number(it.sent.packets),
            rounded(it.sent.bytes as f64),
            or_dash(rekey.map(duration)),
        ]
    });
    let headings = [
        "TUNNEL",
        "KIND",
        "ZONE",
        "STATE",
        "PEER",
        "ALGORITHMS",
        "MTU",
        "RX PACKETS",
        "RX BYTES",
        "TX PACKETS",
        "TX BYTES",
        "REKEY",
    ];
    let details = if let [only] = &tunnels[..] { details(only) } else { Vec::new() };
    let failures =
        tunnels.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.failure.as_ref()?)));
    listing("tunnels", *matched, headings, rows)
        + &terminal::lines(details.into_iter().chain(failures))
        + &match &tunnels[..] {
            [Tunnel { wireguard: Some(only), .. }] => format!("\n{}", peers(&only.peers)),
            _ => String::new(),
        }
}

fn peers(peers: &[WireGuardPeer]) -> String {
    let rows = peers.iter().map(|it| {
        [
            it.public_key.clone(),
            if it.up { "up" } else { "down" }.into(),
            or_dash(it.endpoint.as_ref()),
            it.allowed_ips.join(" "),
            or_dash(it.handshake_seconds.map(duration)),
            rounded(it.received.bytes as f64),
            rounded(it.sent.bytes as f64),
        ]
    });
    let headings =
        ["PEER", "STATE", "ENDPOINT", "ALLOWED IPS", "HANDSHAKE", "RX BYTES", "TX BYTES"];
    listing("peers", peers.len() as u64, headings, rows)
}

fn state(state: TunnelState) -> &'static str {
    match state {
        TunnelState::Up => "up",
        TunnelState::Connecting => "connecting",
        TunnelState::Resolving => "resolving",
        TunnelState::Down => "down",
    }
}

fn details(tunnel: &Tunnel) -> Vec<String> {
    let mut facts = vec![("engine", tunnel.engine.clone())];
    facts.extend(tunnel.ipsec.iter().flat_map(ipsec_facts));
    facts.extend(tunnel.wireguard.iter().flat_map(|it| {
        [("key", Some(it.public_key.clone())), ("port", Some(it.listen_port.to_string()))]
    }));
    facts.into_iter().filter_map(|(label, text)| Some(format!("  {label:<10}{}", text?))).collect()
}

fn ipsec_facts(it: &IpsecTunnel) -> [(&'static str, Option<String>); 8] {
    let udp = if it.udp { ", in UDP" } else { "" };
    let tags = if it.flow_tag { ", with flow tags" } else { "" };
    let spis = it.in_spi.zip(it.out_spi);
    let [local, remote] = [&it.local_networks, &it.remote_networks].map(|all| all.join(" "));
    let rekeys =
        |ike| format!("{ike}; {} rekeys, and {} of its child", it.ike_rekeys, it.child_rekeys);
    [
        ("mode", Some(format!("{} from {}{udp}{tags}", it.mode, it.local))),
        ("SPIs", spis.map(|(inward, outward)| format!("in {inward:#010x}, out {outward:#010x}"))),
        ("here", Some(local).filter(|text| !text.is_empty())),
        ("there", Some(remote).filter(|text| !text.is_empty())),
        ("peer is", it.peer_id.clone()),
        ("IKE", it.ike_algorithms.as_ref().map(rekeys)),
        ("refused", Some(format!("{} packets", number(it.refused)))),
        ("retry in", it.retry_seconds.map(duration)),
    ]
}
