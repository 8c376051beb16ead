//! What has been sent and not yet acknowledged, and which of it is lost (RACK, RFC 8985).

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use ngfwd_wire::Time;

use crate::congestion::Progress;

/// Bounds the work of an acknowledgement, however small a peer wants its segments.
const MOST_SEGMENTS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Flying,
    Lost,
    Sacked,
}

#[derive(Clone, Copy)]
struct Segment {
    start: u64,
    length: u32,
    standing: Standing,
    is_repeat: bool,
    sent: Time,
    /// Of its latest transmission, among all.
    order: u64,
    progress: Progress,
}

impl Segment {
    fn end(&self) -> u64 {
        self.start + u64::from(self.length)
    }
}

/// What one acknowledgement has told.
#[derive(Default)]
pub(crate) struct Delivery {
    pub(crate) bytes: u64,
    pub(crate) round_trip: Option<Duration>,
    /// Of the latest transmission among them: its order, its time, and the progress then.
    pub(crate) newest: Option<(u64, Time, Progress)>,
}

#[derive(Default)]
pub(crate) struct Scoreboard {
    segments: VecDeque<Segment>,
    /// Bytes, by [`Standing`].
    totals: [u64; 3],
    transmissions: u64,
    /// The order of the latest transmission that is known to have arrived, and how long it took.
    arrived: (u64, Duration),
    /// In quarters of the least round trip, beyond the first: how late a segment may be.
    patience: u32,
    /// No lost segment starts before this.
    first_lost: u64,
    /// The last acknowledgement's blocks, which the next mostly repeats.
    known: [Range<u64>; 4],
}

impl Scoreboard {
    pub(crate) fn flying(&self) -> u64 {
        self.totals[Standing::Flying as usize]
    }

    pub(crate) fn len(&self) -> usize {
        self.segments.len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.segments.len() >= MOST_SEGMENTS
    }

    fn place_of(&self, offset: u64) -> usize {
        self.segments.partition_point(|segment| segment.end() <= offset)
    }

    fn restate(&mut self, at: usize, standing: Standing) {
        let segment = &mut self.segments[at];
        self.totals[segment.standing as usize] -= u64::from(segment.length);
        self.totals[standing as usize] += u64::from(segment.length);
        segment.standing = standing;
        if standing == Standing::Lost {
            self.first_lost = self.first_lost.min(segment.start);
        }
    }

    /// `range` is new, or starts a segment that was sent before.
    pub(crate) fn note_sent(&mut self, range: Range<u64>, progress: Progress, now: Time) {
        self.transmissions += 1;
        let is_repeat = self.segments.back().is_some_and(|last| range.start < last.end());
        let sent = Segment {
            start: range.start,
            length: (range.end - range.start) as u32,
            standing: Standing::Flying,
            is_repeat,
            sent: now,
            order: self.transmissions,
            progress,
        };
        self.totals[Standing::Flying as usize] += u64::from(sent.length);
        if !is_repeat {
            return self.segments.push_back(sent);
        }
        let at = self.place_of(range.start);
        let old = std::mem::replace(&mut self.segments[at], sent);
        self.totals[old.standing as usize] -= u64::from(sent.length);
        if old.length > sent.length {
            let rest = Segment { start: range.end, length: old.length - sent.length, ..old };
            self.segments.insert(at + 1, rest);
        }
    }

    fn deliver(&mut self, segment: &Segment, least: Duration, now: Time, all: &mut Delivery) {
        let took = now.since(segment.sent);
        all.bytes += u64::from(segment.length);
        // So soon after a repeat, it is the first copy that has arrived.
        if segment.is_repeat && took < least {
            return;
        }
        if segment.order > self.arrived.0 {
            self.arrived = (segment.order, took);
        }
        if all.newest.is_none_or(|(order, ..)| segment.order > order) {
            all.newest = Some((segment.order, segment.sent, segment.progress));
            all.round_trip = (!segment.is_repeat).then_some(took);
        }
    }

    /// `least` is the least round trip.
    pub(crate) fn acknowledge(
        &mut self,
        offset: u64,
        blocks: &[Range<u64>],
        least: Duration,
        now: Time,
    ) -> Delivery {
        let mut all = Delivery::default();
        while let Some(front) = self.segments.front_mut().filter(|it| it.start < offset) {
            let part = Segment { length: (offset.min(front.end()) - front.start) as u32, ..*front };
            (front.start, front.length) = (part.end(), front.length - part.length);
            self.segments.pop_front_if(|it| it.length == 0);
            self.totals[part.standing as usize] -= u64::from(part.length);
            if part.standing != Standing::Sacked {
                self.deliver(&part, least, now, &mut all);
            }
        }
        for block in blocks {
            let known = self.known.iter().find(|known| known.contains(&block.start));
            let mut at = self.place_of(known.map_or(block.start, |known| known.end));
            while let Some(&segment) = self.segments.get(at).filter(|it| it.end() <= block.end) {
                if segment.standing != Standing::Sacked && segment.start >= block.start {
                    self.restate(at, Standing::Sacked);
                    self.deliver(&segment, least, now, &mut all);
                }
                at += 1;
            }
        }
        self.known = std::array::from_fn(|at| blocks.get(at).cloned().unwrap_or_default());
        all
    }

    /// The peer has had a segment twice, so it was given up too soon.
    pub(crate) fn be_more_patient(&mut self) {
        self.patience = (self.patience + 1).min(7);
    }

    /// Gives up what a later transmission has overtaken by too much. Returns its size, and when to
    /// look again.
    pub(crate) fn find_losses(&mut self, least: Duration, now: Time) -> (u64, Option<Time>) {
        let (order, took) = self.arrived;
        let allowed = took + least / 4 * (1 + self.patience);
        let (mut lost, mut again) = (0, None::<Time>);
        for at in 0..self.segments.len() {
            let segment = self.segments[at];
            // First transmissions are in order, so none after this one has been overtaken.
            if segment.order > order && !segment.is_repeat {
                break;
            } else if segment.order < order && segment.standing == Standing::Flying {
                let due = segment.sent + allowed;
                if due <= now {
                    lost += u64::from(segment.length);
                    self.restate(at, Standing::Lost);
                } else {
                    again = again.max(Some(due));
                }
            }
        }
        (lost, again)
    }

    /// For a peer without SACK.
    pub(crate) fn lose_first(&mut self) -> u64 {
        let first = self.segments.front().filter(|it| it.standing == Standing::Flying);
        first.map(|it| it.length).inspect(|_| self.restate(0, Standing::Lost)).map_or(0, u64::from)
    }

    /// A peer that still asks for what it has reported has thrown its reports' data away.
    pub(crate) fn lose_all(&mut self) {
        let has_reneged = self.segments.front().is_some_and(|it| it.standing == Standing::Sacked);
        self.known = Default::default();
        for at in 0..self.segments.len() {
            if has_reneged || self.segments[at].standing == Standing::Flying {
                self.restate(at, Standing::Lost);
            }
        }
    }

    pub(crate) fn next_lost(&mut self) -> Option<Range<u64>> {
        if self.totals[Standing::Lost as usize] == 0 {
            return None;
        }
        let mut rest = self.segments.range(self.place_of(self.first_lost)..);
        let lost = rest.find(|segment| segment.standing == Standing::Lost)?;
        self.first_lost = lost.start;
        Some(lost.start..lost.end())
    }

    pub(crate) fn last_flying(&self) -> Option<Range<u64>> {
        let last = self.segments.iter().rev().find(|it| it.standing == Standing::Flying)?;
        Some(last.start..last.end())
    }

    pub(crate) fn is_oversized(&self) -> bool {
        self.segments.is_empty() && self.segments.capacity() > 16
    }

    pub(crate) fn shrink(&mut self) {
        self.segments.shrink_to_fit();
    }
}
