//! `[ipsec.*]`.

mod fixed;
mod ike;

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use ngfwd_crypto::{Proposal, Purpose, proposals};

use crate::document::{Table, Value};
use crate::error::Checked;
use crate::literals::{self, family};
use crate::routed::{MIN_IPV6_MTU, too_narrow};
use crate::tunnels::{self, Tunnels, Wrapping};
use crate::{Ipsec, IpsecMode, Keys, Peer, TunnelKind, sets};

const KEYS: &[&str] = &["local", "remote", "mode", "esp", "ah", "udp", "flow_tag", "ike", "static"];
const NETWORK_KEYS: &[&str] = &["local_networks", "remote_networks"];
/// IKE counts selectors in a byte.
const MAX_NETWORKS: usize = 255;

pub(crate) fn read<'a>(all: Value<'a>, tunnels: &mut Tunnels<'a>) -> Checked<()> {
    let keys = [KEYS, tunnels::KEYS].concat();
    let [static_keys, ike_keys] = [fixed::KEYS, ike::KEYS].map(|it| [it, NETWORK_KEYS].concat());
    let (mut statics, mut peers) = (fixed::Seen::default(), ike::Seen::default());
    for entry in all.entries()? {
        let table = entry.table(&keys, &[])?;
        let (local, carrier) = tunnels.local(table.required("local")?)?;
        let remote = remote(table.required("remote")?, local, tunnels)?;
        let mode = table.optional("mode", |word| word.word("mode", &IpsecMode::NAMES))?;
        let mode = mode.unwrap_or(IpsecMode::Tunnel);
        let keying = table.only(&["ike", "static"]).ok_or_else(|| {
            entry.key_fault(r#"a tunnel needs exactly one of "ike" and "static""#)
        })?;
        let is_static = keying.key == "static";
        let inner = keying.table(if is_static { &static_keys } else { &ike_keys }, &[])?;
        let proposals = child_proposals(&table, is_static)?;
        let keys = if is_static {
            statics.read(entry.key, &table, &inner, &remote, proposals[0], &mut tunnels.files)?
        } else {
            Keys::Ike(Box::new(peers.read(entry, &inner, local, &remote, &mut tunnels.files)?))
        };
        let [local_networks, remote_networks] = networks(entry.key, &table, &inner, mode)?;
        let flag = |key| table.optional(key, Value::flag).map(Option::unwrap_or_default);
        let ipsec = Ipsec {
            local,
            remote,
            mode,
            proposals,
            local_networks,
            remote_networks,
            is_udp: flag("udp")?,
            tags_flows: flag("flow_tag")?,
            keys,
        };
        let wrapping = wrapping(&ipsec, carrier);
        tunnels.add(entry, &table, TunnelKind::Ipsec(Box::new(ipsec)), wrapping)?;
    }
    Ok(())
}

fn remote(value: Value<'_>, local: IpAddr, tunnels: &Tunnels<'_>) -> Checked<Peer> {
    value.parsed(|text| match text.parse::<IpAddr>() {
        Ok(address) if address.is_ipv4() != local.is_ipv4() => {
            Err(format!("{address} is {}, and \"local\" is {}", family(address), family(local)))
        }
        Ok(address) if tunnels.is_own(address) => {
            Err(format!("{address} is the firewall's own address"))
        }
        Ok(address) => literals::routable(address).map(Peer::Address),
        Err(_) if is_any(text) => Ok(Peer::Any),
        Err(_) if literals::is_host_name(text) => Ok(Peer::Name(text.to_ascii_lowercase())),
        Err(_) => Err(format!(r#"{text:?} is not an address, a host's name or "any""#)),
    })
}

/// strongSwan writes `%any`.
fn is_any(text: &str) -> bool {
    sets::is_any(text.trim_start_matches('%'))
}

/// Never empty.
fn child_proposals(table: &Table<'_>, is_static: bool) -> Checked<Vec<Proposal>> {
    let (value, purpose) = match table.get("ah") {
        Some(ah) => {
            table.refuse(&["esp", "udp", "flow_tag"], "has no meaning beside \"ah\"")?;
            (ah, Purpose::Ah)
        }
        None if is_static || table.get("esp").is_some() => (table.required("esp")?, Purpose::Esp),
        None => return Ok(ike::built_in(ike::DEFAULT_ESP, Purpose::Esp)),
    };
    let all = proposal_list(value, purpose)?;
    if is_static && (all.len() > 1 || all[0].group.is_some()) {
        return Err(value.fault(
            "static keys agree on nothing, so they take one proposal, with no Diffie-Hellman group",
        ));
    }
    Ok(all)
}

fn proposal_list(list: Value<'_>, purpose: Purpose) -> Checked<Vec<Proposal>> {
    let texts = list.some_items()?.into_iter().map(Value::text).collect::<Checked<Vec<_>>>()?;
    proposals(&texts.join(","), purpose).map_err(|why| list.fault(why))
}

fn networks(
    name: &str,
    tunnel: &Table<'_>,
    table: &Table<'_>,
    mode: IpsecMode,
) -> Checked<[Vec<IpNet>; 2]> {
    if mode != IpsecMode::Tunnel {
        table.refuse(NETWORK_KEYS, r#"needs mode = "tunnel""#)?;
    }
    let mtu = tunnel.get("mtu").and_then(|mtu| mtu.number(0..=MIN_IPV6_MTU - 1).ok());
    let network = |item: Value<'_>| match (item.parsed(literals::prefix)?, mtu) {
        (IpNet::V6(_), Some(mtu)) => Err(item.fault(too_narrow(name, mtu))),
        (network, _) => Ok(network),
    };
    let list = |list: Value<'_>| match list.some_items()? {
        items if items.len() > MAX_NETWORKS => {
            Err(list.expected(&format!("at most {MAX_NETWORKS} networks")))
        }
        items => items.into_iter().map(network).collect::<Checked<Vec<_>>>(),
    };
    let (local, remote) =
        (table.optional("local_networks", list)?, table.optional("remote_networks", list)?);
    let has = |list: &Option<Vec<IpNet>>, all: &IpNet| {
        list.as_ref().is_none_or(|list| list.iter().any(|network| all.contains(network)))
    };
    let mut everything = vec![Ipv4Net::default().into(), Ipv6Net::default().into()];
    everything.retain(|all| has(&local, all) && has(&remote, all));
    if everything.is_empty() {
        let why = "no packet can match: these and \"local_networks\" are of different families";
        return Err(table.required("remote_networks")?.fault(why));
    }
    Ok([local, remote].map(|list| list.unwrap_or_else(|| everything.clone())))
}

fn wrapping(ipsec: &Ipsec, carrier: usize) -> Wrapping {
    // IKE may find a NAT.
    let may_be_udp = ipsec.is_udp || matches!(ipsec.keys, Keys::Ike(_));
    let overhead =
        |it: &Proposal| ipsec.overhead(it.suite, may_be_udp && it.suite.cipher.is_some());
    let has_ipv6 = |networks: &[IpNet]| networks.iter().any(|it| it.addr().is_ipv6());
    Wrapping {
        carrier: Some(carrier),
        overhead: ipsec.proposals.iter().map(overhead).max().unwrap_or_default(),
        may_hold_ipv6: match ipsec.mode {
            IpsecMode::Transport => ipsec.local.is_ipv6(),
            _ => has_ipv6(&ipsec.local_networks) && has_ipv6(&ipsec.remote_networks),
        },
    }
}
