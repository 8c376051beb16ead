//! Address and port expressions: lists, ranges, negation and `$VARIABLES`.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::{Parsed, syntax};
use crate::Error;
use crate::rule::{NO_PORT, RangeSet, address_key};

const MAX_NESTING: usize = 32;

const STOCK: &[(&str, &str)] = &[
    ("HOME_NET", "[10.0.0.0/8,172.16.0.0/12,192.168.0.0/16]"),
    ("EXTERNAL_NET", "!$HOME_NET"),
    ("AIM_SERVERS", "$EXTERNAL_NET"),
    ("DC_SERVERS", "$HOME_NET"),
    ("DNP3_CLIENT", "$HOME_NET"),
    ("DNP3_SERVER", "$HOME_NET"),
    ("DNS_SERVERS", "$HOME_NET"),
    ("ENIP_CLIENT", "$HOME_NET"),
    ("ENIP_SERVER", "$HOME_NET"),
    ("FTP_SERVERS", "$HOME_NET"),
    ("HTTP_SERVERS", "$HOME_NET"),
    ("MODBUS_CLIENT", "$HOME_NET"),
    ("MODBUS_SERVER", "$HOME_NET"),
    ("SIP_SERVERS", "$HOME_NET"),
    ("SMTP_SERVERS", "$HOME_NET"),
    ("SQL_SERVERS", "$HOME_NET"),
    ("SSH_SERVERS", "$HOME_NET"),
    ("TELNET_SERVERS", "$HOME_NET"),
    ("DNP3_PORTS", "20000"),
    ("FILE_DATA_PORTS", "[$HTTP_PORTS,110,143]"),
    ("FTP_PORTS", "21"),
    ("GENEVE_PORTS", "6081"),
    ("HTTP_PORTS", "80"),
    ("MAIL_PORTS", "[110,143]"),
    ("MODBUS_PORTS", "502"),
    ("ORACLE_PORTS", "1521"),
    ("SHELLCODE_PORTS", "!80"),
    ("SIP_PORTS", "[5060,5061,5600]"),
    ("SSH_PORTS", "22"),
    ("TEREDO_PORTS", "3544"),
    ("VXLAN_PORTS", "4789"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Addresses,
    Ports,
}

pub(super) struct Variables {
    definitions: HashMap<String, String>,
    /// Expressions already read, by `Kind`, so that equal ones share a set.
    known: [HashMap<String, Arc<RangeSet>>; 2],
}

impl Variables {
    pub(super) fn new(configured: &BTreeMap<String, String>) -> Result<Self, Error> {
        let stock = STOCK.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        let definitions = stock
            .chain(configured.iter().map(|(name, value)| (name.to_uppercase(), value.clone())));
        let mut variables = Self { definitions: definitions.collect(), known: Default::default() };
        // With every address at home none would be external, and most rules could never match.
        if variables.addresses("$HOME_NET").is_ok_and(|home| *home == RangeSet::all())
            && !configured.keys().any(|name| name.eq_ignore_ascii_case("EXTERNAL_NET"))
        {
            variables.definitions.insert("EXTERNAL_NET".into(), "any".into());
        }
        for (name, value) in configured {
            let (addresses, ports) =
                (variables.addresses(value).map(drop), variables.ports(value).map(drop));
            let checked = match name.to_uppercase() {
                name if name.ends_with("_PORTS") => ports,
                name if name.ends_with("_NET") || name.ends_with("_SERVERS") => addresses,
                _ => ports.or(addresses),
            };
            checked.map_err(|problem| Error::Variable { name: name.clone(), problem })?;
        }
        Ok(variables)
    }

    pub(super) fn home(&mut self) -> Result<Arc<RangeSet>, Error> {
        self.addresses("$HOME_NET")
            .map_err(|problem| Error::Variable { name: "HOME_NET".into(), problem })
    }

    pub(super) fn addresses(&mut self, text: &str) -> Parsed<Arc<RangeSet>> {
        self.set(Kind::Addresses, text, 0)
    }

    pub(super) fn ports(&mut self, text: &str) -> Parsed<Arc<RangeSet>> {
        self.set(Kind::Ports, text, 0)
    }

    fn set(&mut self, kind: Kind, text: &str, depth: usize) -> Parsed<Arc<RangeSet>> {
        if let Some(set) = self.known[kind as usize].get(text) {
            return Ok(Arc::clone(set));
        }
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        self.gather(kind, text, depth, &mut included, &mut excluded)?;
        if included.is_empty() && !excluded.is_empty() {
            included.push((0, if kind == Kind::Ports { u16::MAX.into() } else { u128::MAX }));
        }
        let set =
            Arc::new(RangeSet::from_ranges(included).without(&RangeSet::from_ranges(excluded)));
        if set.is_empty() {
            return Err(format!("`{text}` leaves nothing to match"));
        }
        self.known[kind as usize].insert(text.to_owned(), Arc::clone(&set));
        Ok(set)
    }

    /// A list is what its plain items include, less what its negated items do.
    fn gather(
        &mut self,
        kind: Kind,
        text: &str,
        depth: usize,
        included: &mut Vec<(u128, u128)>,
        excluded: &mut Vec<(u128, u128)>,
    ) -> Parsed {
        if depth > MAX_NESTING {
            return Err(
                "lists or variables are nested too deeply, or a variable refers to itself".into()
            );
        }
        for item in items(text)? {
            if let Some(negated) = item.strip_prefix('!') {
                excluded.extend(self.set(kind, negated, depth + 1)?.ranges());
            } else if let Some(list) =
                item.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))
            {
                self.gather(kind, list, depth + 1, included, excluded)?;
            } else if let Some(name) = item.strip_prefix('$') {
                let definition = self.definitions.get(&name.to_uppercase()).cloned();
                let definition =
                    definition.ok_or_else(|| format!("the variable `{item}` is not defined"))?;
                included.extend(self.set(kind, &definition, depth + 1)?.ranges());
            } else if kind == Kind::Ports {
                included.push(
                    port_range(item)
                        .ok_or_else(|| format!("`{item}` is not a port or a range of ports"))?,
                );
            } else {
                included.push(
                    address_range(item)
                        .ok_or_else(|| format!("`{item}` is not an address or a network"))?,
                );
            }
        }
        Ok(())
    }
}

/// Splits at the commas and spaces that are outside brackets.
pub(super) fn items(text: &str) -> Parsed<Vec<&str>> {
    let (mut depth, mut after_negation) = (0i32, false);
    let is_separator = |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        after_negation = c == '!' || after_negation && c.is_whitespace();
        depth == 0 && !after_negation && (c == ',' || c.is_whitespace())
    };
    let items = text.split(is_separator).filter(|item| !item.is_empty()).collect();
    if depth == 0 { Ok(items) } else { Err("square brackets do not pair up".into()) }
}

fn port_range(item: &str) -> Option<(u128, u128)> {
    if item.eq_ignore_ascii_case("any") {
        return Some((0, NO_PORT.into()));
    }
    let (first, last) = item.split_once(':').unwrap_or((item, item));
    let port = |text: &str, open: u16| {
        if text.is_empty() { Some(open) } else { syntax::decimal(text).ok() }
    };
    Some((port(first, 0)?.into(), port(last, u16::MAX)?.into()))
        .filter(|(first, last)| first <= last)
}

fn address_range(item: &str) -> Option<(u128, u128)> {
    let (first, last): (IpAddr, IpAddr) = if let Ok(address) = item.parse() {
        (address, address)
    } else if let Some((address, mask)) = item.split_once('/') {
        let prefix =
            mask.parse().ok().or_else(|| ipnet::ip_mask_to_prefix(mask.parse().ok()?).ok())?;
        let network = IpNet::new(address.parse().ok()?, prefix).ok()?;
        (network.network(), network.broadcast())
    } else if let Some((first, last)) = item.split_once('-') {
        (first.parse().ok()?, last.parse().ok()?)
    } else {
        return item.eq_ignore_ascii_case("any").then_some((0, u128::MAX));
    };
    (first.is_ipv4() == last.is_ipv4() && first <= last)
        .then(|| (address_key(first), address_key(last)))
}
