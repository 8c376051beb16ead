use crate::matching::{View, is_space};
use crate::rule::{Needle, Op, Section, Transform};

/// Holds the longest literal that is scanned for, with each of its bytes escaped twice.
const TRANSFORM_OVERLAP: usize = 256;

/// A buffer that may grow, and the offset at which its new bytes start.
#[derive(Clone, Copy)]
pub(super) struct Growth<'a> {
    pub(super) view: View<'a>,
    pub(super) fresh: u64,
}

impl<'a> Growth<'a> {
    pub(super) fn whole(bytes: &'a [u8]) -> Self {
        Self { view: View::whole(bytes), fresh: 0 }
    }

    pub(super) fn new_bytes(self) -> View<'a> {
        View { bytes: self.view.from(self.fresh), origin: self.fresh, ..self.view }
    }

    pub(super) fn new_len(self) -> usize {
        self.view.end().saturating_sub(self.fresh) as usize
    }

    /// The bytes that give, once transformed, every literal that ends in the new ones.
    pub(super) fn to_transform(self, transforms: &[Transform]) -> &'a [u8] {
        let (drops_spaces, others) = match transforms {
            [Transform::StripWhitespace | Transform::CompressWhitespace, rest @ ..] => (true, rest),
            all => (false, all),
        };
        let bytes = self.view.bytes;
        if !others.iter().all(Transform::is_local) {
            return bytes;
        }
        let old = &bytes[..bytes.len() - self.new_bytes().bytes.len()];
        let start = if drops_spaces {
            let mut kept = old.iter().enumerate().rev().filter(|(_, byte)| !is_space(**byte));
            kept.nth(TRANSFORM_OVERLAP - 1).map_or(0, |(at, _)| at)
        } else {
            old.len().saturating_sub(TRANSFORM_OVERLAP)
        };
        &bytes[start..]
    }

    /// The offset of the first occurrence of `needle` that ends in the new bytes.
    pub(super) fn find(self, needle: &Needle, work: &mut u64) -> Option<u64> {
        let from = (self.fresh + 1).saturating_sub(needle.len() as u64).max(self.view.origin);
        needle.find(self.view.from(from), work).map(|at| from + at as u64)
    }

    /// `Some` when the new bytes matter to one of the steps in `mask`. If that is the last of
    /// them, its earlier matches all failed for good, and this gives it and where to resume it.
    pub(super) fn news(
        self,
        section: &Section,
        mask: u64,
        work: &mut u64,
    ) -> Option<Option<(u8, u64)>> {
        let steps = section
            .ops
            .iter()
            .enumerate()
            .rev()
            .filter(|(index, _)| mask >> index.min(&63) & 1 != 0);
        steps.enumerate().find_map(|(later, (index, op))| match op {
            Op::Content(content) if !content.negated && section.transforms.is_empty() => {
                let offset = self.find(&content.needle, work)?;
                Some((later == 0 && index < 63).then_some((index as u8, offset)))
            }
            _ => Some(None),
        })
    }
}
