//! `[[nat]]`.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::{Table, Value};
use crate::error::{Checked, Fault};
use crate::literals::{self, family};
use crate::names::Names;
use crate::policy::Objects;
use crate::zones::LOCAL_ZONE;
use crate::{AddressRange, Nat, NatRule, Port, Selector, Sharing, forward};

const MAX_POOL: u128 = 1 << 16;
const MATCH_KEYS: &[&str] = &["name", "from", "to", "source", "destination", "service"];
const ACTION_KEYS: &[&str] = &["masquerade", "pool", "forward_to", "one_to_one", "nptv6", "exempt"];
const SHARING_KEYS: &[&str] = &["ports", "endpoint_independent"];
const FAMILIES: &[(&str, (bool, bool))] =
    &[("ipv4", (true, false)), ("ipv6", (false, true)), ("both", (true, true))];

pub(crate) fn read<'a>(
    root: &Table<'a>,
    objects: &Objects<'a>,
    ports: &[Port],
    warnings: &mut Vec<Fault>,
) -> Checked<Vec<NatRule>> {
    let keys = [MATCH_KEYS, ACTION_KEYS, SHARING_KEYS].concat();
    let mut rules = Vec::new();
    let mut names = Names::default();
    for entry in root.get("nat").map(Value::items).unwrap_or_default() {
        let table = entry.table(&keys, &["app"])?;
        let line = objects.line(entry);
        let name = names.read(entry, &table, line)?;
        refuse_local(&table)?;
        let selector = objects.selector(&table)?;
        let value = table.only(ACTION_KEYS).ok_or_else(|| {
            entry.fault(format!("a NAT rule needs exactly one of {}", ACTION_KEYS.join(", ")))
        })?;
        if !matches!(value.key, "masquerade" | "pool") {
            table.refuse(SHARING_KEYS, "is only for masquerade and pool")?;
        }
        let action = match value.key {
            "masquerade" => masquerade(value, &table, &selector)?,
            "pool" => pool(value, objects.addresses.expand(value, None)?, &table, &selector)?,
            "forward_to" => forward::read(value, &table, &selector)?,
            "exempt" if value.flag()? => Nat::Exempt,
            "exempt" => return Err(value.expected("only true")),
            _ => mapping(value, &table, &rules)?,
        };
        warnings.extend(only_wires(&table, &selector, ports));
        rules.push(NatRule { name, line, selector, action });
    }
    Ok(rules)
}

fn refuse_local(rule: &Table<'_>) -> Checked<()> {
    let mut zones =
        ["from", "to"].into_iter().filter_map(|key| rule.get(key)).flat_map(Value::items);
    match zones.find(|zone| zone.text().is_ok_and(|name| name == LOCAL_ZONE)) {
        Some(zone) => Err(zone.fault(
            "NAT does not apply to the zone \"local\"; to match the firewall's own address, use \
             \"destination\"",
        )),
        None => Ok(()),
    }
}

fn only_wires(rule: &Table<'_>, selector: &Selector, ports: &[Port]) -> Option<Fault> {
    [("from", &selector.from), ("to", &selector.to)].into_iter().find_map(|(key, zones)| {
        let zones = zones.as_ref()?;
        let routed = ports.iter().any(|port| port.routed().is_some() && zones.contains(&port.zone));
        let place = rule.get(key).filter(|_| !routed)?;
        Some(place.fault("this rule has no effect: no routed port is here, and wires have no NAT"))
    })
}

fn masquerade(value: Value<'_>, rule: &Table<'_>, selector: &Selector) -> Checked<Nat> {
    let (ipv4, ipv6) = match value.flag() {
        Ok(true) => (true, false),
        Ok(false) => return Err(value.fault("to keep flows from NAT, write exempt = true")),
        Err(_) if value.is_text() => value.word("family", FAMILIES)?,
        Err(_) => return Err(value.expected(r#"true, "ipv4", "ipv6" or "both""#)),
    };
    if ipv4 != ipv6
        && let Some(key) = lacks_family(selector, ipv4)
    {
        let (has, other) = if ipv4 { ("IPv4", "ipv6") } else { ("IPv6", "ipv4") };
        return Err(value.fault(format!(
            "this masquerades {has}, and {key:?} holds none; write masquerade = {other:?}"
        )));
    }
    Ok(Nat::Masquerade { ipv4, ipv6, sharing: sharing(rule)? })
}

/// The key that keeps `selector` from matching any flow of a family.
fn lacks_family(selector: &Selector, ipv4: bool) -> Option<&'static str> {
    let sets = [("source", &selector.source), ("destination", &selector.destination)];
    sets.into_iter().find_map(|(key, set)| {
        let mut ranges = set.as_ref()?.iter().flat_map(|part| part.iter());
        ranges.all(|range| range.start().is_ipv4() != ipv4).then_some(key)
    })
}

fn pool(
    value: Value<'_>,
    mut addresses: Vec<AddressRange>,
    rule: &Table<'_>,
    selector: &Selector,
) -> Checked<Nat> {
    addresses.sort_by_key(|range| *range.start());
    check_pool(&addresses, selector).map_err(|why| value.fault(why))?;
    Ok(Nat::Pool { addresses, sharing: sharing(rule)? })
}

fn check_pool(sorted: &[AddressRange], selector: &Selector) -> Result<(), String> {
    let number = |address: &IpAddr| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    let mut size: u128 = 0;
    let mut previous: Option<IpAddr> = None;
    for range in sorted {
        let (first, last) = (*range.start(), *range.end());
        size = size.saturating_add(number(&last) - number(&first)).saturating_add(1);
        if previous.is_some_and(|previous| previous.is_ipv4() != first.is_ipv4()) {
            return Err("a pool is of one family; give each a rule of its own".into());
        } else if previous >= Some(first) {
            return Err(format!("the pool holds {first} twice"));
        } else if size > MAX_POOL {
            return Err(format!("a pool can hold at most {MAX_POOL} addresses"));
        }
        literals::routable(first)?;
        previous = Some(literals::routable(last)?);
    }
    match previous.and_then(|any| Some((family(any), lacks_family(selector, any.is_ipv4())?))) {
        Some((family, key)) => Err(format!("the pool is {family}, and {key:?} holds none")),
        None => Ok(()),
    }
}

fn sharing(rule: &Table<'_>) -> Checked<Sharing> {
    let mut sharing = Sharing { ports: 1024..=u16::MAX, endpoint_independent: false };
    rule.set("ports", &mut sharing.ports, |value| {
        let range = value.text().ok().and_then(literals::port_range);
        range.ok_or_else(|| value.expected(r#"a rising range of ports such as "1024-65535""#))
    })?;
    rule.set("endpoint_independent", &mut sharing.endpoint_independent, Value::flag)?;
    Ok(sharing)
}

/// `one_to_one` or `nptv6`.
fn mapping(value: Value<'_>, rule: &Table<'_>, earlier: &[NatRule]) -> Checked<Nat> {
    let why = format!("cannot limit {}, which works both ways; only \"to\" can", value.key);
    rule.refuse(&["from", "source", "destination", "service"], &why)?;
    if !value.is_table() {
        return Err(value.expected(r#"{ inside = "PREFIX", outside = "PREFIX" }"#));
    }
    let table = value.table(&["inside", "outside"], &[])?;
    let side = |key| {
        table.required(key)?.parsed(|text| {
            let prefix = literals::prefix(text)?;
            literals::routable(prefix.addr()).map(|_| prefix)
        })
    };
    let (inside, outside) = (side("inside")?, side("outside")?);
    let is_taken = |rule: &&NatRule| {
        outside_of(&rule.action).is_some_and(|taken| literals::overlap(taken, outside))
    };
    let why = if inside.addr().is_ipv4() != outside.addr().is_ipv4() {
        "inside and outside must be of one family".into()
    } else if inside.prefix_len() != outside.prefix_len() {
        format!("{inside} and {outside} must be of one length")
    } else if inside == outside {
        "inside and outside are the same; to keep flows from NAT, write exempt = true".into()
    } else if let Some(other) = earlier.iter().find(is_taken) {
        format!("{outside} overlaps the outside of the rule on line {}", other.line)
    } else {
        match (value.key, inside, outside) {
            ("one_to_one", ..) => return Ok(Nat::OneToOne { inside, outside }),
            (_, IpNet::V6(inside), IpNet::V6(outside)) if inside.prefix_len() <= 64 => {
                return Ok(Nat::Nptv6 { inside, outside });
            }
            _ => "nptv6 is for IPv6 prefixes of /64 or shorter; use one_to_one".into(),
        }
    };
    Err(value.fault(why))
}

fn outside_of(action: &Nat) -> Option<IpNet> {
    match *action {
        Nat::OneToOne { outside, .. } => Some(outside),
        Nat::Nptv6 { outside, .. } => Some(outside.into()),
        _ => None,
    }
}
