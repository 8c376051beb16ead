//! `[neighbors]`.

use std::collections::HashSet;
use std::net::IpAddr;

use crate::document::Value;
use crate::error::Checked;
use crate::links::{Links, unplaced};
use crate::{Gateway, Neighbor, literals};

/// The dataplane's table has room for these beside the gateways and the learned ones.
const MAX_NEIGHBORS: usize = 1 << 16;

pub(crate) fn read(
    all: Value<'_>,
    links: Links<'_>,
    gateways: &[Gateway],
) -> Checked<Vec<Neighbor>> {
    let mut neighbors = Vec::new();
    let mut seen = HashSet::new();
    for entry in all.entries()? {
        // TOML reads 192.0.2.1 without quotes as tables within the table "192".
        if entry.is_table() && entry.key.parse::<u8>().is_ok() {
            return Err(entry.key_fault("put the neighbour's address in quotes"));
        }
        let address = literals::host(entry.key.trim()).map_err(|why| entry.key_fault(why))?;
        // A list, since one link-local address may be on several ports.
        for item in entry.some_items()? {
            let (mac, stated) = if item.is_table() {
                let table = item.table(&["mac", "port"], &[])?;
                (table.required("mac")?, table.optional("port", |name| links.named(name))?)
            } else {
                (item, None)
            };
            let mac = literals::mac(mac)?;
            let port = links
                .locate(address, stated)
                .and_then(|port| port.map_or_else(|| gateway_port(address, gateways), Ok))
                .map_err(|why| entry.key_fault(why))?;
            if !seen.insert((port, address)) {
                let name = links.name(port);
                return Err(item.fault(format!("{address} on port {name:?} is listed twice")));
            }
            if neighbors.len() == MAX_NEIGHBORS {
                return Err(item.fault(format!("there can be at most {MAX_NEIGHBORS} neighbours")));
            }
            neighbors.push(Neighbor { port, address, mac });
        }
    }
    Ok(neighbors)
}

fn gateway_port(address: IpAddr, gateways: &[Gateway]) -> Result<usize, String> {
    let mut found = gateways.iter().filter(|gateway| gateway.address == address);
    let why = match (found.next(), found.next()) {
        (Some(only), None) => return Ok(only.port),
        (Some(_), Some(_)) => format!("{address} is a gateway on several ports"),
        (None, _) => unplaced(address),
    };
    Err(format!(r#"{why}; write {{ mac = "MAC", port = "PORT" }} to say where it is"#))
}
