//! Block lists: rules that read no buffer and name a few addresses each, looked up by address.

use crate::rule::{Header, RangeSet, Rule};

/// A lookup passes over every entry inside the widest range that covers its address.
const MAX_IPV4_RANGE: u128 = 1 << 22;
const MAX_IPV6_RANGE: u128 = 1 << 108;
const IPV4: std::ops::RangeInclusive<u128> = 0xffff << 32..=(1 << 48) - 1;

#[derive(Debug)]
pub(crate) struct AddressIndex {
    firsts: Vec<u128>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    last: u128,
    /// How many entries back the earliest one is that could still cover an address after `first`.
    back: u32,
    rule: u32,
}

fn narrow_side<'a>(rule: &Rule, headers: &'a [Header]) -> Option<&'a RangeSet> {
    let is_narrow = |set: &&RangeSet| {
        set.ranges().all(|(first, last)| {
            let touches_ipv4 = first <= *IPV4.end() && last >= *IPV4.start();
            last - first < if touches_ipv4 { MAX_IPV4_RANGE } else { MAX_IPV6_RANGE }
        })
    };
    let sides = headers[rule.header as usize].addresses.iter().map(|set| &**set);
    // The longer list is the rule's own, rather than a small home network that all rules share.
    rule.sections.is_empty().then(|| sides.filter(is_narrow).max_by_key(|set| set.flips().len()))?
}

impl AddressIndex {
    pub(super) fn takes(rule: &Rule, headers: &[Header]) -> bool {
        narrow_side(rule, headers).is_some()
    }

    pub(super) fn new(rules: &[Rule], headers: &[Header]) -> Self {
        let sets =
            (0..).zip(rules).filter_map(|(index, rule)| Some((index, narrow_side(rule, headers)?)));
        let mut ranges: Vec<_> =
            sets.flat_map(|(rule, set)| set.ranges().map(move |range| (range, rule))).collect();
        ranges.sort_unstable();
        let mut earliest = 0;
        let entries = ranges.iter().enumerate().map(|(at, &((first, last), rule))| {
            while ranges[earliest].0.1 < first {
                earliest += 1;
            }
            Entry { last, back: (at - earliest) as u32, rule }
        });
        Self {
            entries: entries.collect(),
            firsts: ranges.iter().map(|((first, _), _)| *first).collect(),
        }
    }

    /// The rules that list `address`, on either side.
    pub(crate) fn rules(&self, address: u128) -> impl Iterator<Item = u32> {
        let before = &self.entries[..self.firsts.partition_point(|&first| first <= address)];
        let near = before.last().map_or(0, |entry| entry.back as usize + 1);
        before[before.len() - near..]
            .iter()
            .filter(move |entry| entry.last >= address)
            .map(|entry| entry.rule)
    }
}
