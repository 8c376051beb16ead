//! The keys of a routed port.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::{Table, Value};
use crate::error::Checked;
use crate::{Port, ReversePath, Routed, literals};

pub(crate) const KEYS: &[&str] =
    &["addresses", "shared", "host", "mac", "reverse_path", "clamp_mss"];
pub(crate) const MIN_IPV6_MTU: u16 = 1280;

const REVERSE_PATHS: &[(&str, ReversePath)] =
    &[("strict", ReversePath::Strict), ("loose", ReversePath::Loose), ("off", ReversePath::Off)];

/// `parent` is a VLAN's, and `mtu` the port's own.
pub(crate) fn read<'a>(
    name: &'a str,
    table: &Table<'a>,
    mtu: Option<u16>,
    parent: Option<&Port>,
    own: &mut OwnAddresses<'a>,
) -> Checked<Routed> {
    let mut routed = Routed { clamp_mss: true, ..Routed::default() };
    let mtu = mtu.or(parent.and_then(|parent| parent.mtu));
    let [shared, fixed] = ["shared", "addresses"].map(|key| table.optional(key, Value::some_items));
    let (shared, fixed) = (shared?.unwrap_or_default(), fixed?.unwrap_or_default());
    // Shared ones come first, and so are the ones to masquerade as.
    for &item in shared.iter().chain(&fixed) {
        let address = item.parsed(own_address)?;
        if let Some(mtu) = mtu.filter(|&mtu| address.addr().is_ipv6() && mtu < MIN_IPV6_MTU) {
            return Err(item.fault(too_narrow(name, mtu)));
        }
        own.add(address, name, item)?;
        routed.addresses.push(address);
    }
    routed.shared = routed.addresses[..shared.len()].into();
    routed.twin = table.optional("host", |value| own.add_twin(value))?;
    let inherited = parent.and_then(Port::routed).and_then(|parent| parent.mac);
    routed.mac = table.optional("mac", literals::mac)?.or(inherited);
    table.set("reverse_path", &mut routed.reverse_path, |check| {
        check.word("check", REVERSE_PATHS)
    })?;
    if let Some(clamp) = table.get("clamp_mss") {
        match (clamp.flag(), clamp.number(536..=15_960)) {
            (Ok(flag), _) => routed.clamp_mss = flag,
            (_, Ok(mss)) => routed.max_mss = Some(mss),
            _ => return Err(clamp.expected("true, false, or an MSS from 536 to 15960")),
        }
    }
    Ok(routed)
}

pub(crate) fn too_narrow(port: &str, mtu: u16) -> String {
    format!("IPv6 needs an \"mtu\" of at least {MIN_IPV6_MTU}, and port {port:?} has {mtu}")
}

fn own_address(text: &str) -> Result<IpNet, String> {
    let Some(own) = literals::with_length(text).filter(|own| own.prefix_len() > 0) else {
        return Err(format!(
            "{text:?} is not an address with the length of its network, such as \"10.0.0.1/24\" \
             or \"2001:db8::1/64\""
        ));
    };
    if literals::is_link_local(own.addr()) {
        return Err("leave link-local addresses out: a port makes its own from its MAC".into());
    }
    literals::host_of(own, literals::unicast(own.addr())?)?;
    Ok(own)
}

/// The addresses of all ports.
#[derive(Default)]
pub(crate) struct OwnAddresses<'a> {
    owners: HashMap<IpAddr, &'a str>,
    networks: Vec<Network<'a>>,
    twins: HashSet<&'a str>,
}

struct Network<'a> {
    prefix: IpNet,
    port: &'a str,
    place: Value<'a>,
}

impl<'a> OwnAddresses<'a> {
    fn add(&mut self, own: IpNet, port: &'a str, place: Value<'a>) -> Checked<()> {
        if let Some(owner) = self.owners.insert(own.addr(), port) {
            return Err(place.fault(format!("port {owner:?} already has {}", own.addr())));
        }
        self.networks.push(Network { prefix: own.trunc(), port, place });
        Ok(())
    }

    fn add_twin(&mut self, value: Value<'a>) -> Checked<String> {
        let name = value.text()?;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        if !(1..16).contains(&name.len()) || !name.chars().all(is_plain) || name.starts_with('.') {
            return Err(value.expected(
                r#"a new interface's name of up to 15 letters and digits, such as "fw-wan""#,
            ));
        } else if !self.twins.insert(name) {
            return Err(value.fault(format!("another port's twin is {name:?}")));
        }
        Ok(name.into())
    }

    pub(crate) fn check_overlaps(mut self) -> Checked<()> {
        // In this order, a network is followed by all those within it.
        self.networks.sort_by_key(|network| (network.prefix.addr(), network.prefix.prefix_len()));
        let mut widest: Option<&Network> = None;
        for inner in &self.networks {
            match widest.filter(|outer| outer.prefix.contains(&inner.prefix)) {
                Some(outer) if outer.port != inner.port => {
                    let mut pair = [outer, inner];
                    pair.sort_by_key(|network| network.place.offset());
                    let [first, second] = pair;
                    return Err(second.place.fault(format!(
                        "{} overlaps {} on port {:?}; each port needs networks of its own",
                        second.prefix, first.prefix, first.port
                    )));
                }
                Some(_) => {}
                None => widest = Some(inner),
            }
        }
        Ok(())
    }
}
