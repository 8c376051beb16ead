//! Addresses and services: written out, or named under `[addresses]` and `[services]`.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::Value;
use crate::error::{Checked, unknown};
use crate::{AddressRange, Service};

/// What a set can hold.
pub(crate) trait Member: Clone {
    const WHAT: &'static str;

    /// `None` when the text is a name and not an attempt at a value.
    fn parse(text: &str) -> Option<Result<Self, String>>;
}

/// One entry of a list.
pub(crate) enum Item<T> {
    Member(T),
    /// By its number, which is its place in the file.
    Set(usize),
}

/// Named sets, which may name each other.
pub(crate) struct Sets<'a> {
    lists: Vec<Value<'a>>,
    numbers: BTreeMap<&'a str, usize>,
    /// The sets that each names.
    nested: Vec<Vec<usize>>,
    /// Each set comes after all that it names.
    order: Vec<usize>,
    /// Whether a rule or setting depends on each.
    used: Vec<Cell<bool>>,
}

impl<'a> Sets<'a> {
    pub(crate) fn read<T: Member>(table: Option<Value<'a>>) -> Checked<Self> {
        let lists = table.map(Value::entries).transpose()?.unwrap_or_default();
        let mut sets = Self {
            numbers: lists.iter().map(|list| list.key).zip(0..).collect(),
            nested: Vec::new(),
            order: Vec::new(),
            used: vec![Cell::new(false); lists.len()],
            lists,
        };
        for &list in &sets.lists {
            if is_any(list.key) || T::parse(list.key).is_some_and(|parsed| parsed.is_ok()) {
                return Err(list.key_fault(format!(
                    "{:?} already has a meaning, so it cannot name a set",
                    list.key
                )));
            }
            let mut nested = Vec::new();
            for item in list.some_items()? {
                if let Item::Set(set) = sets.item::<T>(item)? {
                    nested.push(set);
                }
            }
            sets.nested.push(nested);
        }
        sets.sort::<T>()?;
        Ok(sets)
    }

    /// Depth first, on a stack of its own since sets may nest to any depth.
    fn sort<T: Member>(&mut self) -> Checked<()> {
        let (mut entered, mut sorted) =
            (vec![false; self.lists.len()], vec![false; self.lists.len()]);
        let mut stack = Vec::from_iter((0..self.lists.len()).rev().map(|set| (set, false)));
        while let Some((set, leaving)) = stack.pop() {
            if leaving {
                sorted[set] = true;
                self.order.push(set);
            } else if !entered[set] {
                entered[set] = true;
                stack.push((set, true));
                stack.extend(self.nested[set].iter().map(|&inner| (inner, false)));
            } else if !sorted[set] {
                // It is on a cycle, so this fails, at the place where the cycle closes.
                self.expand::<T>(self.lists[set], Some(self.lists[set].key))?;
            }
        }
        Ok(())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.numbers.contains_key(name)
    }

    pub(crate) fn item<T: Member>(&self, item: Value<'_>) -> Checked<Item<T>> {
        let text = item.text()?;
        if let Some(&set) = self.numbers.get(text) {
            return Ok(Item::Set(set));
        }
        T::parse(text)
            .unwrap_or_else(|| Err(unknown(T::WHAT, text, self.numbers.keys().copied())))
            .map(Item::Member)
            .map_err(|message| item.fault(message))
    }

    /// Every set with its number, each after all that it names.
    pub(crate) fn innermost_first(&self) -> impl ExactSizeIterator<Item = (usize, Value<'a>)> {
        self.order.iter().map(|&set| (set, self.lists[set]))
    }

    /// A copy of every member that `list` holds or names. Meeting the name `within` is a cycle.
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
                match self.item(item)? {
                    Item::Member(member) => members.push(member),
                    Item::Set(set) => {
                        let named = self.lists[set];
                        if within == Some(named.key) {
                            let message = format!("the set {:?} contains itself", named.key);
                            return Err(item.fault(message));
                        }
                        self.note_use(set);
                        lists.extend(seen.insert(set).then_some(named));
                    }
                }
            }
        }
        Ok(members)
    }

    pub(crate) fn note_use(&self, set: usize) {
        self.used[set].set(true);
    }

    /// The sets on which nothing depends, even through other sets, in the file's order.
    pub(crate) fn unused(&self) -> impl Iterator<Item = Value<'a>> {
        for &set in self.order.iter().rev().filter(|&&set| self.used[set].get()) {
            self.nested[set].iter().for_each(|&inner| self.note_use(inner));
        }
        self.lists.iter().zip(&self.used).filter(|(_, used)| !used.get()).map(|(&list, _)| list)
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
pub(crate) const PROTOCOLS: &[(&str, u8, Option<u16>)] = &[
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
