//! Ports, routes and neighbours, as tables.

use ngfwd_api::network::{Neighbors, Routes};
use ngfwd_api::ports::{Port, PortCounters, Ports};

use super::cells::{listing, or_dash, rounded};
use crate::terminal::{self, number};

pub(super) fn ports(Ports { ports, .. }: &Ports) -> String {
    let rows = ports.iter().map(|port| {
        let count = |read: fn(&PortCounters) -> String| or_dash(port.counters.as_ref().map(read));
        [
            port.name.clone(),
            port.zone.clone(),
            port.device.clone(),
            if port.link_up { "up" } else { "down" }.into(),
            or_dash(port.mtu),
            count(|it| number(it.rx_packets)),
            count(|it| rounded(it.rx_bytes as f64)),
            count(|it| number(it.tx_packets)),
            count(|it| rounded(it.tx_bytes as f64)),
            count(|it| number(it.losses.iter().map(|loss| loss.frames).sum())),
            port.wire
                .as_ref()
                .map_or_else(|| port.addresses.join(" "), |it| format!("wire to {it}")),
        ]
    });
    let headings = [
        "PORT",
        "ZONE",
        "DEVICE",
        "LINK",
        "MTU",
        "RX PACKETS",
        "RX BYTES",
        "TX PACKETS",
        "TX BYTES",
        "LOST",
        "ADDRESSES",
    ];
    let losses = ports.iter().flat_map(|Port { name, counters, .. }| {
        let losses = counters.iter().flat_map(|it| &it.losses).filter(|it| it.frames > 0);
        losses.map(move |it| {
            format!("{name} lost {} ({}): {}", number(it.frames), it.reason, it.meaning)
        })
    });
    terminal::table(headings, rows) + &terminal::lines(losses)
}

pub(super) fn routes(Routes { matched, routes }: &Routes) -> String {
    let rows = routes.iter().map(|it| {
        let [gateway, via] = [&it.gateway, &it.via].map(|it| or_dash(it.as_ref()));
        [it.to.clone(), it.kind.clone(), gateway, via, or_dash(it.metric), it.state.clone()]
    });
    listing("routes", *matched, ["TO", "KIND", "GATEWAY", "PORT", "METRIC", "STATE"], rows)
}

pub(super) fn neighbors(Neighbors { matched, neighbors }: &Neighbors) -> String {
    let rows =
        neighbors.iter().map(|it| [&it.address, &it.mac, &it.via, &it.kind].map(String::clone));
    listing("neighbors", *matched, ["ADDRESS", "MAC", "PORT", "KIND"], rows)
}
