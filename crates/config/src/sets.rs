//! Addresses and services: written out, or named under `[addresses]` and `[services]`.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::Value;
use crate::error::{Checked, unknown};
use crate::{AddressRange, Service};

/// What a set can hold.
pub(crate) trait Member: Sized {
    const WHAT: &'static str;

    /// `None` when the text is a name and not an attempt at a value.
    fn parse(text: &str) -> Option<Result<Self, String>>;
}

/// Named sets, which may name each other.
pub(crate) struct Sets<'a>(BTreeMap<&'a str, Value<'a>>);

impl<'a> Sets<'a> {
    pub(crate) fn read<T: Member>(table: Option<Value<'a>>) -> Checked<Self> {
        let entries = table.map(Value::entries).transpose()?.unwrap_or_default();
        let sets = Self(entries.iter().map(|&entry| (entry.key, entry)).collect());
        for entry in entries {
            if is_any(entry.key) || T::parse(entry.key).is_some_and(|parsed| parsed.is_ok()) {
                return Err(entry.key_fault(format!(
                    "{:?} already has a meaning, so it cannot name a set",
                    entry.key
                )));
            }
            sets.expand::<T>(entry, Some(entry.key))?;
        }
        Ok(sets)
    }

    /// Every member that `list` holds or names. Meeting the name `within` is a cycle.
    pub(crate) fn expand<T: Member>(
        &self,
        list: Value<'a>,
        within: Option<&str>,
    ) -> Checked<Vec<T>> {
        let mut members = Vec::new();
        let mut seen = HashSet::new();
        let mut lists = vec![list];
        while let Some(list) = lists.pop() {
            for item in list.some_items()? {
                let text = item.text()?;
                if within == Some(text) {
                    return Err(item.fault(format!("the set {text:?} contains itself")));
                } else if let Some(&set) = self.0.get(text) {
                    lists.extend(seen.insert(text).then_some(set));
                } else {
                    let parsed = T::parse(text)
                        .unwrap_or_else(|| Err(unknown(T::WHAT, text, self.0.keys().copied())));
                    members.push(parsed.map_err(|message| item.fault(message))?);
                }
            }
        }
        Ok(members)
    }
}

pub(crate) fn is_any(text: &str) -> bool {
    text.eq_ignore_ascii_case("any")
}

impl Member for AddressRange {
    const WHAT: &'static str = "address set";

    fn parse(text: &str) -> Option<Result<Self, String>> {
        let literal = text.starts_with(|c: char| c.is_ascii_digit()) || text.contains(':');
        literal.then(|| address_range(text))
    }
}

fn address_range(text: &str) -> Result<AddressRange, String> {
    if let Ok(network) = text.parse::<IpNet>() {
        // Either the host or its network could be meant, and a firewall must not guess.
        if network.addr() != network.network() {
            let (whole, host) = (network.trunc(), network.addr());
            return Err(format!("{text:?} has host bits set; write \"{whole}\" or \"{host}\""));
        }
        return Ok(network.network()..=network.broadcast());
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse::<IpAddr>(), last.trim().parse::<IpAddr>()) {
        (Ok(first), Ok(last)) if first.is_ipv4() == last.is_ipv4() && first <= last => {
            Ok(first..=last)
        }
        _ => Err(format!(
            "{text:?} is not an address, a network (\"10.0.0.0/24\") or a rising range \
             (\"10.0.0.5-10.0.0.9\")"
        )),
    }
}

/// Each protocol's name, number, and highest port or type if it has them.
const PROTOCOLS: &[(&str, u8, Option<u16>)] = &[
    ("tcp", 6, Some(u16::MAX)),
    ("udp", 17, Some(u16::MAX)),
    ("icmp", 1, Some(255)),
    ("icmpv6", 58, Some(255)),
    ("igmp", 2, None),
    ("gre", 47, None),
    ("esp", 50, None),
    ("ah", 51, None),
    ("ospf", 89, None),
    ("vrrp", 112, None),
    ("sctp", 132, None),
];

impl Member for Service {
    const WHAT: &'static str = "service";

    fn parse(text: &str) -> Option<Result<Self, String>> {
        let literal = text.starts_with(|c: char| c.is_ascii_digit()) || text.contains('/');
        let parsed = service(&text.to_ascii_lowercase()).ok_or_else(|| {
            format!(
                "{text:?} is not a service such as \"tcp/443\", \"udp/5000-5100\", \"icmp/8\", \
                 \"gre\" or \"ip/115\""
            )
        });
        (literal || parsed.is_ok()).then_some(parsed)
    }
}

fn service(text: &str) -> Option<Service> {
    let every_port = |protocol| Service { protocol, ports: 0..=u16::MAX };
    let named = |name| PROTOCOLS.iter().find(|&&(known, ..)| known == name);
    let Some((name, detail)) = text.split_once('/') else {
        return named(text).map(|&(_, protocol, _)| every_port(protocol));
    };
    if name == "ip" {
        return detail.parse().ok().map(every_port);
    }
    let &(_, protocol, highest) = named(name)?;
    let (first, last) = detail.split_once('-').unwrap_or((detail, detail));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (first <= last && last <= highest?).then_some(Service { protocol, ports: first..=last })
}
