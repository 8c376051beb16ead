//! `[wireguard.*]`.

mod model;

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use ngfwd_crypto::wireguard::{KeyError, PublicKey, SecretKey};

use crate::document::{Table, Value};
use crate::error::Checked;
use crate::links::Links;
use crate::literals::{self, family};
use crate::routed::{MIN_IPV6_MTU, too_narrow};
use crate::tunnels::{self, Tunnels, Wrapping};
use crate::{TunnelKind, units};
pub use model::{Endpoint, WireGuard, WireGuardPeer};

const KEYS: &[&str] = &["private_key_file", "listen_port", "local", "peers"];
const PEER_KEYS: &[&str] =
    &["public_key", "preshared_key_file", "allowed_ips", "endpoint", "keepalive"];
const USUAL_PORT: u16 = 51_820;
/// IPv6, UDP and WireGuard's own. A peer may roam from one family to the other.
const OVERHEAD: u16 = 40 + 8 + 32;
/// Over all tunnels.
const MAX_PEERS: usize = 1 << 14;

pub(crate) fn read<'a>(all: Value<'a>, tunnels: &mut Tunnels<'a>) -> Checked<()> {
    let (keys, mut sockets, mut room) = ([KEYS, tunnels::KEYS].concat(), HashMap::new(), MAX_PEERS);
    for entry in all.entries()? {
        let table = entry.table(&keys, &[])?;
        let (local, carrier) = match table.optional("local", |it| tunnels.local(it))? {
            Some((address, port)) => (vec![address], Some(port)),
            None => (Links(tunnels.links()).addresses().map(|it| it.1.addr()).collect(), None),
        };
        let listen_port = table.optional("listen_port", listen_port)?.unwrap_or(USUAL_PORT);
        if let Some(other) =
            local.iter().find_map(|&it| sockets.insert((it, listen_port), entry.key))
        {
            let place = table.get("listen_port").unwrap_or(entry);
            return Err(place.key_fault(format!(
                "the tunnel {other:?} has port {listen_port} too; give each its own \"listen_port\""
            )));
        }
        let private_key = secret(table.required("private_key_file")?, tunnels)?;
        let public_key = private_key.public();
        let mut own = WireGuard { private_key, public_key, local, listen_port, peers: Vec::new() };
        let listed = table.get("peers").map(Value::items).unwrap_or_default();
        room = room.checked_sub(listed.len()).ok_or_else(|| {
            entry.key_fault(format!("there can be at most {MAX_PEERS} WireGuard peers in all"))
        })?;
        let mut seen = Seen::new(entry.key, &table);
        for peer in listed {
            own.peers.push(seen.peer(&peer.table(PEER_KEYS, &[])?, &own, tunnels)?);
        }
        let may_hold_ipv6 = seen.prefixes.iter().any(|it| it.addr().is_ipv6());
        let wrapping = Wrapping { carrier, overhead: OVERHEAD, may_hold_ipv6 };
        tunnels.add(entry, &table, TunnelKind::WireGuard(Box::new(own)), wrapping)?;
    }
    Ok(())
}

fn listen_port(value: Value<'_>) -> Checked<u16> {
    match value.number(1..=u16::MAX)? {
        port @ (500 | 4500) => Err(value.fault(format!("port {port} is kept for IPsec"))),
        port => Ok(port),
    }
}

fn secret(file: Value<'_>, tunnels: &mut Tunnels<'_>) -> Checked<SecretKey> {
    let parse = |text: &str| text.parse().map_err(|error| format!("holds no key: {error}"));
    tunnels.files.secret_text(file, parse)
}

/// What one tunnel and its peers so far have taken.
struct Seen<'a> {
    name: &'a str,
    /// Its MTU, if that is too low for IPv6.
    narrow: Option<u16>,
    keys: HashSet<PublicKey>,
    prefixes: HashSet<IpNet>,
}

impl<'a> Seen<'a> {
    fn new(name: &'a str, table: &Table<'_>) -> Self {
        let narrow = table.get("mtu").and_then(|mtu| mtu.number(0..=MIN_IPV6_MTU - 1).ok());
        Self { name, narrow, keys: HashSet::new(), prefixes: HashSet::new() }
    }

    fn peer(
        &mut self,
        table: &Table<'_>,
        own: &WireGuard,
        tunnels: &mut Tunnels<'_>,
    ) -> Checked<WireGuardPeer> {
        let public_key = table.required("public_key")?.parsed(|text| self.key(text, own))?;
        let preshared_key = table.optional("preshared_key_file", |file| secret(file, tunnels))?;
        if let (Some(_), Some((label, _))) = (&preshared_key, tunnels.files.digests.last_mut()) {
            // A reload says whose file has changed.
            *label += &format!(" of {public_key}");
        }
        let mut allowed_ips = Vec::new();
        for item in table.required("allowed_ips")?.some_items()? {
            // `wg` puts commas between them.
            let all = |text: &str| text.split(',').map(|it| self.prefix(it.trim())).collect();
            allowed_ips.append(&mut item.parsed(all)?);
        }
        let endpoint = |value: Value<'_>| value.parsed(|text| endpoint(text, &own.local, tunnels));
        Ok(WireGuardPeer {
            public_key,
            preshared_key,
            allowed_ips,
            endpoint: table.optional("endpoint", endpoint)?,
            keepalive: table.optional("keepalive", keepalive)?.flatten(),
        })
    }

    fn key(&mut self, text: &str, own: &WireGuard) -> Result<PublicKey, String> {
        let key = text.parse().map_err(|error: KeyError| error.to_string())?;
        if key == own.public_key || text.parse().as_ref() == Ok(&own.private_key) {
            Err("this is the tunnel's own key; run `wg pubkey` on the peer's".into())
        } else if !self.keys.insert(key) {
            Err("an earlier peer has this key too".into())
        } else {
            Ok(key)
        }
    }

    fn prefix(&mut self, text: &str) -> Result<IpNet, String> {
        match (literals::prefix(text)?, self.narrow) {
            (IpNet::V6(_), Some(mtu)) => Err(too_narrow(self.name, mtu)),
            (prefix, _) if self.prefixes.insert(prefix) => Ok(prefix),
            (prefix, _) => Err(format!("{prefix} is listed twice, and can lead to only one peer")),
        }
    }
}

fn endpoint(text: &str, local: &[IpAddr], tunnels: &Tunnels<'_>) -> Result<Endpoint, String> {
    let named = text.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
    match (text.parse::<SocketAddr>(), named) {
        (Ok(socket), Some((_, port @ 1..))) => match literals::routable(socket.ip())? {
            address if tunnels.is_own(address) => {
                Err(format!("{address} is the firewall's own address"))
            }
            address if local.iter().all(|own| own.is_ipv4() != address.is_ipv4()) => {
                Err(format!("the tunnel has no {} address to reach it from", family(address)))
            }
            address => Ok(Endpoint::Address(SocketAddr::new(address, port))),
        },
        (_, Some((name, port @ 1..))) if literals::is_host_name(name) => {
            Ok(Endpoint::Name(name.to_ascii_lowercase(), port))
        }
        _ => Err(format!(
            "{text:?} is not a host and a port, such as \"192.0.2.7:51820\", \
             \"[2001:db8::7]:51820\" or \"vpn.example.net:51820\""
        )),
    }
}

fn keepalive(value: Value<'_>) -> Checked<Option<Duration>> {
    let is_off = value.text().is_ok_and(|text| text.eq_ignore_ascii_case("off"));
    if is_off || value.number(0..=0u8).is_ok() { Ok(None) } else { units::timeout(value).map(Some) }
}
