//! Finds the first of an ordered list of selectors that a flow matches.
//!
//! Each field has an [`Index`] from a value to the rules that accept it, as a row of bits. The
//! answer is the lowest bit that all rows share. A tiny list is just scanned.
//! `docs/policy.md` gives the costs.

mod build;
mod index;
mod rows;
mod scan;
#[cfg(test)]
mod tests;

use std::array::from_fn;
use std::net::IpAddr;

use ngfwd_config::{AddressRange, Selector, Service, Set, ZoneId};
use ngfwd_wire::Tuple;

use self::index::{Found, Index, Key};
use self::rows::{BLOCK_RULES, Block};

/// The most rules indexed together. It bounds a row, and so the memory that one range can cost.
const BAND: usize = 16_384;

/// A flow as its client opens it.
pub(crate) struct Question<'a> {
    pub(crate) from: ZoneId,
    pub(crate) to: ZoneId,
    pub(crate) tuple: &'a Tuple,
    pub(crate) icmp_type: Option<u8>,
}

impl Question<'_> {
    /// What a service's ports are compared with.
    fn port(&self) -> u16 {
        self.icmp_type.map_or(self.tuple.ports[1], u16::from)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Classifier(Method);

#[derive(Clone, Debug)]
enum Method {
    Scan(Vec<Selector>),
    Index(Vec<Band>),
}

/// A field that no rule restricts has no index.
#[derive(Clone, Debug)]
struct Band {
    all: Vec<u64>,
    /// The rules that name [`ZoneId::LOCAL`], which no others match.
    local: Vec<u64>,
    from: Option<Index<u32>>,
    to: Option<Index<u32>>,
    service: Option<Index<u32>>,
    /// Source and destination.
    ipv4: [Option<Index<u32>>; 2],
    ipv6: [Option<Index<u128>>; 2],
}

impl Classifier {
    pub(crate) fn new<'a>(selectors: impl IntoIterator<Item = &'a Selector>) -> Self {
        let rules = Vec::from_iter(selectors);
        match scan::is_quick(&rules) {
            true => Self(Method::Scan(rules.into_iter().cloned().collect())),
            false => Self::indexed(&rules),
        }
    }

    fn indexed(rules: &[&Selector]) -> Self {
        Self(Method::Index(rules.chunks(BAND).map(Band::new).collect()))
    }

    #[inline(always)]
    pub(crate) fn first(&self, question: &Question<'_>) -> Option<usize> {
        self.find(question, |_| true)
    }

    /// Shows `is_final` each selector that matches, in order, until it takes one.
    #[inline(always)]
    pub(crate) fn find(
        &self,
        question: &Question<'_>,
        mut is_final: impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        match &self.0 {
            Method::Scan(rules) => {
                (0..rules.len()).find(|&at| scan::matches(&rules[at], question) && is_final(at))
            }
            Method::Index(bands) => {
                let mut bands = bands.iter().enumerate();
                bands.find_map(|(number, band)| {
                    let first = number * BAND;
                    Some(first + band.find(question, |at| is_final(first + at))?)
                })
            }
        }
    }
}

impl Band {
    fn new(rules: &[&Selector]) -> Self {
        let zone = |zone: &ZoneId| Some((zone.0.into(), zone.0.into()));
        let zones = |field: fn(&Selector) -> &Option<Vec<ZoneId>>| {
            build::index(rules.iter().map(|rule| Some([field(rule).as_deref()?])), zone)
        };
        let names_local = |rule: &Selector| rule.to.iter().flatten().any(|&to| to == ZoneId::LOCAL);
        let service = |Service { protocol, ports }: &Service| {
            Some((service_key(*protocol, *ports.start()), service_key(*protocol, *ports.end())))
        };
        let ipv4 = |range: &AddressRange| match (range.start(), range.end()) {
            (IpAddr::V4(first), IpAddr::V4(last)) => Some((first.to_bits(), last.to_bits())),
            _ => None,
        };
        let ipv6 = |range: &AddressRange| match (range.start(), range.end()) {
            (IpAddr::V6(first), IpAddr::V6(last)) => Some((first.to_bits(), last.to_bits())),
            _ => None,
        };
        let sources = || rules.iter().map(|rule| parts(&rule.source));
        let destinations = || rules.iter().map(|rule| parts(&rule.destination));
        Self {
            all: rows::row(rules.len(), 0..rules.len()),
            local: rows::row(rules.len(), (0..rules.len()).filter(|&at| names_local(rules[at]))),
            from: zones(|rule| &rule.from),
            to: zones(|rule| &rule.to),
            service: build::index(rules.iter().map(|rule| parts(&rule.service)), service),
            ipv4: [build::index(sources(), ipv4), build::index(destinations(), ipv4)],
            ipv6: [build::index(sources(), ipv6), build::index(destinations(), ipv6)],
        }
    }

    fn find(
        &self,
        question: &Question<'_>,
        mut is_final: impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        let &Question { from, to, tuple, .. } = question;
        let [service] = find([&self.service], [service_key(tuple.protocol, question.port())]);
        let [from, to_zone] = find([&self.from, &self.to], [from.0.into(), to.0.into()]);
        let [source, destination] = if tuple.ipv6 {
            find(self.ipv6.each_ref(), tuple.addresses)
        } else {
            find(self.ipv4.each_ref(), tuple.addresses.map(|address| address as u32))
        };

        let eligible = if to == ZoneId::LOCAL { &self.local } else { &self.all };
        // The rows of addresses are the least likely to be cached, so they are read only where
        // the service leaves a rule, and then together.
        for (block, &(mut left)) in eligible.as_chunks().0.iter().enumerate() {
            if any_left([&service], block, &mut left)
                && any_left([&source, &destination], block, &mut left)
                && any_left([&from, &to_zone], block, &mut left)
            {
                while let Some(word) = left.iter().position(|&bits| bits != 0) {
                    let at = block * BLOCK_RULES + word * 64 + left[word].trailing_zeros() as usize;
                    if is_final(at) {
                        return Some(at);
                    }
                    left[word] &= left[word] - 1;
                }
            }
        }
        None
    }
}

#[inline(always)]
fn any_left<const N: usize>(fields: [&Option<Found>; N], block: usize, left: &mut Block) -> bool {
    for found in fields.into_iter().flatten() {
        found.narrow(block, left);
    }
    left.iter().fold(0, |any, bits| any | bits) != 0
}

/// Takes each step in all indexes before the next, so that their cache misses overlap.
#[inline]
fn find<K: Key, const N: usize>(
    indexes: [&Option<Index<K>>; N],
    keys: [K; N],
) -> [Option<Found<'_>>; N] {
    let cells: [_; N] =
        from_fn(|at| indexes[at].as_ref().map(|index| (index, index.cell(keys[at]))));
    from_fn(|at| cells[at].map(|(index, cell)| index.search(cell, keys[at])))
}

fn service_key(protocol: u8, port: u16) -> u32 {
    u32::from(protocol) << 16 | u32::from(port)
}

fn parts<T>(set: &Option<Set<T>>) -> Option<impl Iterator<Item = &[T]>> {
    Some(set.as_ref()?.iter().map(|part| &**part))
}
