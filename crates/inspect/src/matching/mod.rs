//! Runs one section of a rule over one buffer, and says what a failure is waiting for.

mod ber;
mod bytes;
pub(crate) mod packet;
pub(crate) mod snort;
mod steps;
mod transform;

use ngfwd_wire::Time;

pub(crate) use self::transform::is_space;
use crate::ffi::pcre::MatchState;
use crate::pause::Pause;
use crate::rule::{MAX_VARIABLES, Section, Transform};
use crate::shared::Table;

/// The part of a buffer that is at hand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct View<'a> {
    pub(crate) bytes: &'a [u8],
    /// How many bytes of the buffer come before these.
    pub(crate) origin: u64,
    /// No bytes will follow.
    pub(crate) complete: bool,
}

impl<'a> View<'a> {
    pub(crate) fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, origin: 0, complete: true }
    }

    pub(crate) fn end(&self) -> u64 {
        self.origin + self.bytes.len() as u64
    }

    /// The bytes at `offset` of the buffer and after.
    pub(crate) fn from(&self, offset: u64) -> &'a [u8] {
        self.bytes.get(offset.saturating_sub(self.origin) as usize..).unwrap_or_default()
    }
}

/// Where the scan found a step's literal: its earlier occurrences are known to lead nowhere.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Floor {
    pub(crate) op: usize,
    pub(crate) offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Matched,
    /// The mask has the steps that ran into the end of the view: the outcome can change only if
    /// one of theirs does. Bit 63 stands for all later steps too.
    Failed(u64),
    GaveUp,
}

/// What steps may need to know besides their buffer.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub(crate) now: Time,
    pub(crate) source: u128,
    pub(crate) dce_big_endian: bool,
    pub(crate) learned: &'a Table,
    pub(crate) lists: Option<&'a dyn crate::Lists>,
    pub(crate) pause: Pause<'a>,
}

/// One worker's state for matching.
#[derive(Debug)]
pub(crate) struct Matcher {
    regex: MatchState,
    variables: [u64; MAX_VARIABLES],
    /// Space for transformed and decoded bytes, taken and put back.
    spare: Vec<Vec<u8>>,
    /// Nanoseconds spent, by estimate. The caller takes them from the flow's allowance.
    pub(crate) work: u64,
}

impl Matcher {
    pub(crate) fn new() -> Self {
        Self { regex: MatchState::new(), variables: [0; MAX_VARIABLES], spare: Vec::new(), work: 0 }
    }

    pub(crate) fn section(
        &mut self,
        section: &Section,
        view: View<'_>,
        floor: Option<Floor>,
        around: &Surroundings<'_>,
    ) -> Outcome {
        if section.transforms.is_empty() {
            return steps::run(self, &section.ops, view, floor, around);
        }
        let outcome = self.transformed(&section.transforms, view.bytes, |matcher, bytes| {
            around.pause.offer_after(view.bytes.len());
            steps::run(matcher, &section.ops, View { bytes, ..view }, None, around)
        });
        match outcome {
            // New bytes cannot be searched for a step's literal before they are transformed.
            None | Some(Outcome::Failed(_)) => Outcome::Failed(u64::MAX),
            Some(settled) => settled,
        }
    }

    /// Calls `with` on the transformed bytes, unless a transform finds nothing to give.
    pub(crate) fn transformed<R>(
        &mut self,
        transforms: &[Transform],
        bytes: &[u8],
        with: impl FnOnce(&mut Self, &[u8]) -> R,
    ) -> Option<R> {
        let Some((first, rest)) = transforms.split_first() else { return Some(with(self, bytes)) };
        let mut output = self.take_space();
        self.work += bytes.len() as u64;
        let applied = transform::apply(first, bytes, &mut output, self);
        let result = applied.and_then(|()| self.transformed(rest, &output, with));
        self.spare.push(output);
        result
    }

    fn take_space(&mut self) -> Vec<u8> {
        let mut space = self.spare.pop().unwrap_or_default();
        space.clear();
        space
    }
}
