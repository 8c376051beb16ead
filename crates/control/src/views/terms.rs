//! The words of a filter. One that names nothing is refused, since it would silently match nothing.

use anyhow::{Error, Result, anyhow};
use ipnet::IpNet;
use ngfwd_config::{Config, ZoneId};

/// Dual-stack servers log an IPv4 client as `::ffff:192.0.2.1`, which no packet carries.
pub(crate) fn network(text: &str) -> Result<IpNet> {
    const MAPPED_BITS: u8 = 96;
    let network = ngfwd_config::prefix(text).map_err(Error::msg)?;
    Ok(match network.addr().to_canonical() {
        address if address == network.addr() => network,
        address => IpNet::new(address, network.prefix_len() - MAPPED_BITS)?,
    })
}

pub(crate) fn any_network(text: &Option<String>) -> Result<Option<IpNet>> {
    text.as_deref().map(network).transpose()
}

pub(crate) fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

pub(super) fn protocol(text: &Option<String>) -> Result<Option<u8>> {
    text.as_deref().map(ngfwd_config::protocol_number).transpose().map_err(Error::msg)
}

pub(super) fn zone(name: &Option<String>, config: &Config) -> Result<Option<ZoneId>> {
    let place = place("zone", name, config.zones.iter().map(String::as_str))?;
    Ok(place.map(|place| ZoneId(place as u16)))
}

pub(super) fn port(name: &Option<String>, config: &Config) -> Result<Option<usize>> {
    place("port", name, config.ports.iter().map(|port| &*port.name))
}

pub(super) fn policy_rule(name: &Option<String>, config: &Config) -> Result<Option<usize>> {
    place("policy rule", name, config.policy.iter().map(|rule| &*rule.name))
}

pub(super) fn place<'a>(
    what: &str,
    name: &Option<String>,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<Option<usize>> {
    const MOST_OFFERED: usize = 24;
    let Some(name) = name else { return Ok(None) };
    // What is blank only keeps the place of a removed tunnel.
    let is_real = |it: &&str| !it.trim().is_empty();
    known.clone().position(|it| it == name && is_real(&it)).map(Some).ok_or_else(|| {
        let known = Vec::from_iter(known.filter(is_real).take(MOST_OFFERED + 1));
        match known.len() {
            1..=MOST_OFFERED => anyhow!("there is no {what} {name:?}, only {}", known.join(", ")),
            _ => anyhow!("there is no {what} {name:?}"),
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mapped_address_stands_for_its_ipv4_one() {
        let read = ["::ffff:192.0.2.1", "::ffff:192.0.2.0/120", "::1"].map(super::network);
        assert_eq!(
            read.map(|it| it.unwrap().to_string()),
            ["192.0.2.1/32", "192.0.2.0/24", "::1/128"]
        );
    }
}
