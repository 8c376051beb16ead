//! The rules that one buffer, in one direction, can trigger.

use std::collections::HashMap;
use std::sync::Arc;

use super::anchors::Anchors;
use super::cache::Cache;
use super::trigger::Method;
use super::{Gates, HeaderMask, Trigger};
use crate::Error;
use crate::rule::{Rule, Transform};
use ngfwd_hyperscan::{Database, Literal, Mode};

/// With no literal shorter than three bytes, Hyperscan looks at only every other position. That
/// suits compressed data, but in text it stops so often for near misses that it is a quarter
/// slower. This literal, which is not UTF-8 and triggers nothing, makes it look at each.
const EVERY_POSITION: [u8; 2] = [0xf8, 0xc1];
/// Fewer literals have few near misses.
const MANY_LITERALS: usize = 800;

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(crate) transforms: Box<[Transform]>,
    /// Its buffer is a field that [has few values](super::commonplace::recurs) on any one network.
    pub(crate) values_recur: bool,
    pub(crate) scanner: Option<Scanner>,
    pub(crate) anchors: Anchors,
    pub(crate) gates: Gates,
}

impl Group {
    /// `None` when no rule for a flow with this mask has a literal to scan for.
    pub(crate) fn scanner_for(&self, mask: HeaderMask) -> Option<&Scanner> {
        self.scanner.as_ref().filter(|scanner| scanner.headers.meets(mask))
    }
}

#[derive(Debug)]
pub(crate) struct Scanner {
    /// Its place in [`Engine::databases`](super::Engine::databases).
    pub(crate) id: usize,
    pub(crate) database: Arc<Database>,
    pub(crate) headers: HeaderMask,
    /// Where each literal's targets start, and then where the last one's end.
    starts: Box<[u32]>,
    targets: Box<[Target]>,
}

/// A rule, with what is needed to dismiss it without reading it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) rule: u32,
    pub(crate) header_bit: u8,
    /// From the start of the needle to the end of the part that was found.
    pub(crate) reach: u16,
    /// The least and most bytes that a field can have, if it is to match.
    pub(super) sizes: [u16; 2],
}

impl Target {
    /// `size` is that of a whole field, and `None` for other buffers.
    pub(crate) fn concerns(self, mask: HeaderMask, size: Option<u16>) -> bool {
        mask.has(self.header_bit)
            && size.is_none_or(|size| self.sizes[0] <= size && size <= self.sizes[1])
    }
}

impl Scanner {
    pub(crate) fn literals(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn targets(&self, literal: u32) -> &[Target] {
        let literal = literal as usize;
        &self.targets[self.starts[literal] as usize..self.starts[literal + 1] as usize]
    }
}

#[derive(Default)]
pub(super) struct GroupBuilder {
    literals: HashMap<Literal, Vec<Target>, ahash::RandomState>,
    anchors: Anchors,
    gates: Gates,
}

impl GroupBuilder {
    pub(super) fn add(
        &mut self,
        index: u32,
        rule: &Rule,
        trigger: Option<&Trigger>,
        header_bit: u8,
    ) {
        let sizes = trigger.map_or([0, u16::MAX], |trigger| trigger.sizes(rule));
        let target = |reach| Target { rule: index, header_bit, reach, sizes };
        if let Some(trigger) = trigger
            && let Method::Scan(part) = &trigger.method
            && let Some(literal) = trigger.literal(rule, part)
        {
            self.literals.entry(literal).or_default().push(target(part.end));
        } else if let Some(trigger) = trigger
            && let Method::Anchor(offsets) = &trigger.method
            && let Some(content) = trigger.content(rule)
        {
            offsets.clone().for_each(|offset| self.anchors.add(offset, &content.needle, target(0)));
        } else {
            let probe =
                trigger.and_then(|trigger| trigger.content(rule)).map(|content| &content.needle);
            self.gates.add(index, rule, probe, header_bit);
        }
    }

    /// For a buffer that is mostly long runs of text.
    pub(super) fn expect_text(&mut self) {
        if self.literals.len() >= MANY_LITERALS {
            self.literals
                .entry(Literal { bytes: EVERY_POSITION.into(), nocase: false })
                .or_default();
        }
    }

    pub(super) fn build(
        self,
        transforms: Box<[Transform]>,
        mode: Mode,
        cache: &mut Cache<'_>,
    ) -> Result<Group, Error> {
        let mut entries: Vec<_> = self.literals.into_iter().collect();
        entries.sort_unstable_by(|(a, _), (b, _)| (&a.bytes, a.nocase).cmp(&(&b.bytes, b.nocase)));
        let (mut starts, mut targets, mut headers) = (vec![0], Vec::new(), HeaderMask::default());
        let mut literals = Vec::with_capacity(entries.len());
        for (literal, own) in entries {
            own.iter().for_each(|target| headers.add(target.header_bit));
            targets.extend(own);
            starts.push(targets.len() as u32);
            literals.push(literal);
        }
        let compiled =
            (!literals.is_empty()).then(|| cache.database(&literals, mode)).transpose()?;
        let scanner = compiled.map(|(id, database)| Scanner {
            id,
            database,
            headers,
            starts: starts.into(),
            targets: targets.into(),
        });
        Ok(Group {
            transforms,
            values_recur: false,
            scanner,
            anchors: self.anchors,
            gates: self.gates,
        })
    }
}
