//! Finds the rules that one earlier rule wholly covers.
//!
//! Comparing every pair would be slow. A rule can only be covered by one that accepts a sample of
//! each of its fields, and that is worked out for a batch of rules at a time, a bit for each.

mod extent;

use std::collections::HashMap;
use std::rc::Rc;

use self::extent::{Extent, FIELDS, Part, Point, address_of, covers, extents};
use crate::Selector;
use crate::document::Value;
use crate::error::{Fault, first_few};

const WORDS: usize = 64;
const BATCH: usize = WORDS * 64;
/// The binary searches that exact comparisons may take in all: about a second's worth.
const MOST_WORK: usize = 50_000_000;

/// A bit for each rule of a batch.
type Bits = [u64; WORDS];

#[derive(Default)]
struct Findings {
    /// Each shadowed rule, in order, with the first that covers it.
    shadowed: Vec<(usize, usize)>,
    /// The first rule that was not compared with all before it, for lack of time.
    stopped_at: Option<usize>,
}

/// Each selector comes with whether its rule takes every flow that it matches. `rule` gives the
/// entry, name and line of the one at a place.
pub(crate) fn warnings<'a>(
    all: impl Iterator<Item = (&'a Selector, bool)>,
    zones: usize,
    rule: impl Fn(usize) -> (Value<'a>, &'a str, usize),
) -> Vec<Fault> {
    let Findings { shadowed, stopped_at } = search(all, zones);
    let mut warnings = first_few(shadowed.into_iter().map(|(later, earlier)| {
        let ((entry, own, _), (_, name, line)) = (rule(later), rule(earlier));
        entry.fault(format!(
            "the rule {own:?} never matches: {name:?}, on line {line}, takes all of its flows"
        ))
    }));
    let unsure = "the rules are too alike to find all shadowed ones from here on";
    warnings.extend(stopped_at.map(|at| rule(at).0.fault(unsure)));
    warnings
}

fn search<'a>(all: impl Iterator<Item = (&'a Selector, bool)>, zones: usize) -> Findings {
    let (selectors, takes_all): (Vec<_>, Vec<_>) = all.unzip();
    let rules = extents(selectors.into_iter(), zones);
    let (mut found, mut work) = (Findings::default(), 0);
    for (start, batch) in (0..).step_by(BATCH).zip(rules.chunks(BATCH)) {
        let mut samples = Vec::from_iter((0..FIELDS).map(|field| Samples::new(batch, field)));
        let mut open: Bits = [u64::MAX; WORDS];
        for (earlier, outer) in rules[..start + batch.len()].iter().enumerate() {
            if let Some(own) = earlier.checked_sub(start) {
                open[own / 64] &= !(1 << (own % 64));
            }
            if !takes_all[earlier] {
                continue;
            }
            let mut suspects = open;
            for (samples, parts) in samples.iter_mut().zip(outer) {
                combine(&mut suspects, &samples.within(parts), |a, b| a & b);
            }
            for at in members(suspects) {
                if work > MOST_WORK {
                    found.stopped_at.get_or_insert(start.max(earlier + 1));
                    break;
                }
                if outer.iter().zip(&batch[at]).all(|(a, b)| covers(a, b, &mut work)) {
                    open[at / 64] &= !(1 << (at % 64));
                    found.shadowed.push((start + at, earlier));
                }
            }
        }
    }
    found.shadowed.sort_unstable();
    found
}

/// One value of one field from each rule of a batch.
struct Samples {
    sorted: Vec<Point>,
    /// The rules whose samples come before each place in `sorted`.
    before: Vec<Bits>,
    within_shared: HashMap<*const (Point, Point), Bits>,
}

impl Samples {
    fn new(batch: &[Extent], field: usize) -> Self {
        // The least shared part says most about a rule.
        let sample = |(rule, at): (&Extent, usize)| {
            let part = rule[field].iter().min_by_key(|part| Rc::strong_count(part))?;
            Some((part[at % part.len()].1, at))
        };
        let mut samples = Vec::from_iter(batch.iter().zip(0..).filter_map(sample));
        samples.sort_unstable();
        let mut before = vec![[0; WORDS]; samples.len() + 1];
        for (place, &(_, at)) in samples.iter().enumerate() {
            before[place + 1] = before[place];
            before[place + 1][at / 64] |= 1 << (at % 64);
        }
        let sorted = samples.into_iter().map(|(point, _)| point).collect();
        Self { sorted, before, within_shared: HashMap::new() }
    }

    /// The rules whose samples are in any of `parts`.
    fn within(&mut self, parts: &[Part]) -> Bits {
        let Self { sorted, before, within_shared } = self;
        let search = |part: &Part| {
            let mut bits = [0; WORDS];
            for &(first, last) in part.iter() {
                let start = sorted.partition_point(|&sample| sample < first);
                if sorted.get(start).is_some_and(|&sample| sample <= last) {
                    // The spans do not overlap, so no bit is flipped back by another.
                    for place in [start, sorted.partition_point(|&sample| sample <= last)] {
                        combine(&mut bits, &before[place], |a, b| a ^ b);
                    }
                }
            }
            bits
        };
        let mut bits = [0; WORDS];
        for part in parts {
            let more = match Rc::strong_count(part) {
                1 => &search(part),
                _ => within_shared.entry(address_of(part)).or_insert_with(|| search(part)),
            };
            combine(&mut bits, more, |a, b| a | b);
        }
        bits
    }
}

fn combine(bits: &mut Bits, other: &Bits, operation: impl Fn(u64, u64) -> u64) {
    bits.iter_mut().zip(other).for_each(|(word, &other)| *word = operation(*word, other));
}

fn members(bits: Bits) -> impl Iterator<Item = usize> {
    let words = bits.into_iter().enumerate().filter(|&(_, word)| word != 0);
    words.flat_map(|(at, word)| {
        (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| at * 64 + bit)
    })
}
