//! Chooses the one content of a rule whose appearance makes the rule worth trying.

use std::ops::{Range, RangeInclusive};

use ngfwd_protocols::{Field, Protocol, Shape};
use ngfwd_wire::Direction;

use super::anchors::MAX_OFFSET;
use super::commonplace::{holds_heads, is_commonplace, takes_few_values, without_usual_ending};
use crate::rule::{Content, Op, Rule, Section, Source, Test, Transform, rarity};
use ngfwd_hyperscan::Literal;

/// Longer literals find hardly fewer candidates, and make each stream's state larger.
const MAX_STREAM_LITERAL: usize = 24;
const MAX_FIELD_LITERAL: usize = 48;
/// Anything shorter or commoner slows the scan of every byte several times over.
const MIN_STREAM_LITERAL: usize = 3;
const MIN_STREAM_SCORE: u32 = 11;
const MIN_ANCHOR_SCORE: u32 = 4;
/// Scores past which a literal, and its last four bytes, gain nothing by being rarer.
const ENOUGH_SCORE: u32 = 80;
const ENOUGH_TAIL_SCORE: u32 = 24;
/// A literal is chosen from this many of a content's first bytes.
const MAX_APPRAISED: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    section: u8,
    op: u8,
    pub(super) method: Method,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Hyperscan looks for this part of the needle.
    Scan(Range<u16>),
    /// The needle can start only at these offsets, which are looked at directly.
    Anchor(RangeInclusive<u8>),
    /// The needle is searched for by itself, and only while the rule's other conditions hold.
    Probe,
}

impl Trigger {
    pub(crate) fn section(&self) -> usize {
        self.section.into()
    }

    pub(crate) fn op(&self) -> usize {
        self.op.into()
    }

    pub(crate) fn content<'a>(&self, rule: &'a Rule) -> Option<&'a Content> {
        match &rule.sections[self.section()].ops[self.op()] {
            Op::Content(content) => Some(content),
            _ => None,
        }
    }

    /// The least and most bytes that the rule allows the trigger's buffer, as far as is plain.
    pub(super) fn sizes(&self, rule: &Rule) -> [u16; 2] {
        let own = &rule.sections[self.section()];
        let is_same_value = |other: &&Section| {
            let is_single = own.source.field().is_some_and(|field| field.shape() == Shape::Once);
            other.source == own.source
                && other.transforms.is_empty()
                && (is_single || std::ptr::eq(*other, own))
        };
        let ops = rule.sections.iter().filter(is_same_value).flat_map(|section| {
            section.ops.iter().take_while(|op| !matches!(op, Op::Base64 { .. }))
        });
        let limits = ops.filter_map(|op| match op {
            Op::Size { bounds, relative: false } if !bounds.negated => {
                Some((bounds.min, bounds.max))
            }
            Op::Content(content) if content.at_end && !content.relative && !content.negated => {
                Some((
                    0,
                    u64::try_from(
                        i64::from(content.skip.fixed()?) + i64::from(content.span?.fixed()?),
                    )
                    .ok()?,
                ))
            }
            _ => None,
        });
        let (min, max) =
            limits.fold((0, u64::MAX), |all, one| (all.0.max(one.0), all.1.min(one.1)));
        let unbounded = !self.transforms(rule).is_empty();
        if unbounded { [0, u16::MAX] } else { [min, max].map(super::short) }
    }

    pub(super) fn is_probed(&self) -> bool {
        self.method == Method::Probe
    }

    /// What the buffer goes through before it is scanned.
    pub(super) fn transforms<'a>(&self, rule: &'a Rule) -> &'a [Transform] {
        let section = &rule.sections[self.section()];
        if shows_through(section) { &[] } else { &section.transforms }
    }

    pub(super) fn literal(&self, rule: &Rule, part: &Range<u16>) -> Option<Literal> {
        let needle = &self.content(rule)?.needle;
        let recased =
            |transform| matches!(transform, &Transform::Lowercase | &Transform::Uppercase);
        let section = &rule.sections[self.section()];
        let nocase =
            needle.nocase() || shows_through(section) && section.transforms.iter().any(recased);
        Some(Literal { bytes: needle.bytes()[part.start.into()..part.end.into()].into(), nocase })
    }
}

pub(super) fn choose(rule: &Rule) -> Option<Trigger> {
    let is_gated = rule
        .tests
        .iter()
        .any(|test| matches!(test, Test::StreamSize { .. } | Test::FlowBits { set: true, .. }));
    let can_trigger = |source: Source| match source {
        Source::Field(field) => field.direction().is_none_or(|own| rule.directions[own.index()]),
        Source::Payload => true,
        Source::Packet(_) => false,
    };
    let sections = (0..).zip(&rule.sections).filter(|(_, section)| can_trigger(section.source));
    let candidates = sections.flat_map(|(section_index, section)| {
        let undecoded =
            (0..63).zip(&section.ops).take_while(|(_, op)| !matches!(op, Op::Base64 { .. }));
        undecoded.filter_map(move |(op, step)| match step {
            Op::Content(content) if !content.negated => {
                let (score, method) = appraise(section, content, is_gated)?;
                Some((score, Trigger { section: section_index, op, method }))
            }
            _ => None,
        })
    });
    candidates.max_by_key(|(score, _)| *score).map(|(_, trigger)| trigger)
}

/// For a rule without a trigger: the buffer at whose every change it is tried.
pub(super) fn fallback_source(rule: &Rule, direction: Direction) -> Option<Source> {
    let mut sources = rule.sections.iter().map(|section| section.source);
    if !rule.reads_fields() {
        return sources.find(|&source| source == Source::Payload);
    }
    let own = sources
        .filter_map(Source::field)
        .filter(|field| field.direction().is_none_or(|own| own == direction));
    // A rule on a response that reads only its request is tried when the status comes.
    Some(Source::Field(own.min_by_key(|field| !field.is_stream()).unwrap_or(Field::HttpStatCode)))
}

/// `is_gated` when cheap tests dismiss the rule for most packets.
fn appraise(section: &Section, content: &Content, is_gated: bool) -> Option<(u32, Method)> {
    let bytes = content.needle.bytes();
    let bytes = &bytes[..bytes.len().min(MAX_APPRAISED)];
    let dotted = shows_through(section) && section.transforms.contains(&Transform::DotPrefix);
    let first = usize::from(dotted && bytes[0] == b'.');
    let streamed = section.source.grows() && section.transforms.is_empty();
    let nocase = content.needle.nocase();
    let telling =
        if holds_heads(section.source) { without_usual_ending(bytes, nocase) } else { bytes };
    let part = best_part(telling, first, section.source.grows())?;
    let (len, score) = (part.len(), score(&bytes[part.clone()]));

    let weak = streamed && (len < MIN_STREAM_LITERAL || score < MIN_STREAM_SCORE);
    let short = weak || len < 4;
    let is_direct = streamed || section.transforms.is_empty() && len <= 8;
    let anchor = offsets(content).filter(|offsets| {
        is_direct && usize::from(*offsets.end()) <= if weak { MAX_OFFSET } else { 15 }
    });
    let opening = &bytes[..bytes.len().min(8)];
    let opens_commonly = || bytes.len() > 8 && is_commonplace(opening, nocase);
    let (score, method) = match anchor {
        // Zeros at some offset are in many packets, and a closed gate costs nothing.
        Some(_) if is_gated && weak && score < MIN_ANCHOR_SCORE => (score / 4, Method::Probe),
        // One position in place of a whole packet's.
        Some(offsets) if short || offsets.len() == 1 && !opens_commonly() => {
            (self::score(opening) + 10, Method::Anchor(offsets))
        }
        _ if weak || short && streamed && is_gated => (score / 4, Method::Probe),
        _ => (score, Method::Scan(part.start as u16..part.end as u16)),
    };
    let can_hold_head = section
        .source
        .field()
        .is_none_or(|field| !field.is_stream() && field.protocols().contains(&Protocol::Http));
    let is_everywhere = can_hold_head && is_commonplace(&bytes[part], nocase);
    Some(match section.source.field() {
        Some(_) if is_everywhere && is_gated => (score / 8, Method::Probe),
        _ if is_everywhere => (score / 8, method),
        _ if content.preferred && !short => (1000 + score, method),
        Some(field) if takes_few_values(field) => (score / 4, method),
        _ => (score, method),
    })
}

/// The rarest stretch of `bytes` from `first` on. Hyperscan filters on a literal's last few bytes
/// and has to confirm each time they occur, so in a stream a rare ending is worth a shorter literal.
fn best_part(bytes: &[u8], first: usize, in_stream: bool) -> Option<Range<usize>> {
    let (longest, tail_weight) =
        if in_stream { (MAX_STREAM_LITERAL, 6) } else { (MAX_FIELD_LITERAL, 0) };
    let part = |end: usize| end.saturating_sub(longest).max(first)..end;
    if !in_stream && bytes.len() - first <= longest {
        return Some(part(bytes.len())).filter(|part| !part.is_empty());
    }
    let mut sums = [0; MAX_APPRAISED + 1];
    surprises(bytes).enumerate().for_each(|(at, bits)| sums[at + 1] = sums[at] + bits);
    let worth = |&end: &usize| {
        let (whole, tail) =
            (sums[end] - sums[part(end).start], sums[end] - sums[end.saturating_sub(4)]);
        (whole.min(ENOUGH_SCORE) + tail_weight * tail.min(ENOUGH_TAIL_SCORE), whole)
    };
    // Shorter than eight bytes is better only than ending in padding, which any run of it confirms.
    let mut shortest = bytes.len().min(first + 8);
    while in_stream
        && shortest > first + MIN_STREAM_LITERAL
        && sums[shortest] - sums[shortest - 1] <= u32::from(sums[shortest - 1] >= MIN_STREAM_SCORE)
    {
        shortest -= 1;
    }
    (shortest..=bytes.len()).rev().max_by_key(worth).map(part).filter(|part| !part.is_empty())
}

/// Roughly the bits of surprise in finding `bytes` at a given place.
fn score(bytes: &[u8]) -> u32 {
    surprises(bytes).sum()
}

/// The same for each byte in turn. Repeats add little, and padding nothing.
fn surprises(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.iter().scan([None; 2], |recent, &byte| {
        Some(match std::mem::replace(recent, [Some(byte), recent[0]]) {
            [Some(last), _] if last == byte && !byte.is_ascii_punctuation() => 0,
            recent if recent.contains(&Some(byte)) => rarity(byte) / 3,
            _ => rarity(byte),
        })
    })
}

/// The few offsets at which a content can start, if there are few.
fn offsets(content: &Content) -> Option<RangeInclusive<u8>> {
    let first = u8::try_from(content.skip.fixed()?).ok().filter(|_| !content.relative)?;
    let slack =
        u8::try_from(i64::from(content.span?.fixed()?) - content.needle.len() as i64).ok()?;
    (slack <= 8).then_some(first..=first.checked_add(slack)?)
}

/// The section's contents can be scanned for in the untransformed buffer.
fn shows_through(section: &Section) -> bool {
    use Transform::*;
    let gentle =
        |transform| matches!(transform, &(DotPrefix | Lowercase | Uppercase | UriPath | UriQuery));
    section.transforms.iter().all(gentle)
        && section.transforms.iter().filter(|t| **t == DotPrefix).count() <= 1
}
