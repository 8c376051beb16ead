//! Hosts, prefixes, port ranges and MAC addresses, as they are written.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use ngfwd_wire::Mac;

use crate::document::Value;
use crate::error::Checked;

pub(crate) fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

pub(crate) fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// The address of one machine.
pub(crate) fn host(text: &str) -> Result<IpAddr, String> {
    let address = text.parse().map_err(|_| {
        format!(r#"{text:?} is not an address such as "192.0.2.1" or "2001:db8::1""#)
    })?;
    unicast(address)
}

pub(crate) fn unicast(address: IpAddr) -> Result<IpAddr, String> {
    let kind = match address {
        _ if address.is_unspecified() => "the unspecified",
        _ if address.is_loopback() => "a loopback",
        _ if address.is_multicast() => "a multicast",
        IpAddr::V4(address) if address.is_broadcast() => "the broadcast",
        IpAddr::V6(address) if address.to_ipv4_mapped().is_some() => "an IPv4-mapped",
        _ => return Ok(address),
    };
    Err(format!("{address} is {kind} address, which no host on a network has"))
}

/// A last label of digits is a mistyped address.
pub(crate) fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'-' | b'_'))
    };
    let labels = || text.strip_suffix('.').unwrap_or(text).rsplit('.');
    let has_word_last = labels().next().is_some_and(|last| last.contains(char::is_alphabetic));
    text.len() <= 254 && has_word_last && labels().all(is_label)
}

/// A unicast address that means the same on every link.
pub(crate) fn routable(address: IpAddr) -> Result<IpAddr, String> {
    if is_link_local(address) {
        return Err(format!("{address} is link-local; use a global or unique local address"));
    }
    unicast(address)
}

/// Refuses the addresses that `network` keeps for itself. Networks of one or two keep none.
pub(crate) fn host_of(network: IpNet, address: IpAddr) -> Result<(), String> {
    let kind = match address {
        _ if network.max_prefix_len() - network.prefix_len() < 2 => return Ok(()),
        _ if address == network.network() => "network",
        IpAddr::V4(_) if address == network.broadcast() => "broadcast",
        _ => return Ok(()),
    };
    Err(format!("{address} is the {kind} address of {}, and not a host's", network.trunc()))
}

/// `ADDRESS/LENGTH`, with any host bits.
pub(crate) fn with_length(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
}

/// A network, or an address that stands for itself.
pub fn prefix(text: &str) -> Result<IpNet, String> {
    const LONGEST_QUOTE: usize = 60;
    let Some(prefix) = with_length(text).or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
    else {
        let text = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
        return Err(format!(
            r#"{text:?} is not a prefix such as "10.8.0.0/16", "0.0.0.0/0" or "::/0""#
        ));
    };
    let (whole, host) = (prefix.trunc(), prefix.addr());
    if prefix != whole {
        return Err(format!("\"{prefix}\" has host bits set; write \"{whole}\" or \"{host}\""));
    }
    Ok(prefix)
}

pub(crate) fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

/// `PORT` or `FIRST-LAST`.
pub(crate) fn port_range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (0 < first && first <= last).then_some(first..=last)
}

/// As Linux, Windows or a switch prints it.
pub(crate) fn mac(value: Value<'_>) -> Checked<Mac> {
    let groups: Vec<&str> = value.text()?.split([':', '-', '.']).collect();
    let digits = groups.concat();
    let is_even = [2, 4].iter().any(|&size| groups.iter().all(|group| group.len() == size));
    let is_hex = digits.len() == 12 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    let number = u64::from_str_radix(&digits, 16).ok().filter(|_| is_even && is_hex);
    let number = number.ok_or_else(|| value.expected(r#"a MAC such as "02:00:00:00:00:01""#))?;
    let [_, _, octets @ ..] = number.to_be_bytes();
    let mac = Mac(octets);
    if number == 0 || mac.is_group() {
        return Err(value.fault(format!(
            "{mac} is not a unicast MAC, which has an even first byte and is not all zeros"
        )));
    }
    Ok(mac)
}
