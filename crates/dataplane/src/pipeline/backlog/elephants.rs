//! Watches how much of a core each lane takes: finds the elephants, and closes quiet lanes.

use ngfwd_config::{ElephantAction, Elephants};
use ngfwd_inspect::Skip;
use ngfwd_wire::Packet;

use super::MAX_LANES;
use super::lane::LaneId;
use crate::flow::Treatment;
use crate::pipeline::{Pipeline, VECTOR};
use crate::{Counter, Detail};

/// In microseconds: what a share is measured over, and how long a slow packet is remembered.
const WINDOW: u64 = 10_000;
const GRUDGE: u64 = 1_000_000;
/// Below this percentage of a core, a flow needs no lane.
const QUIET: u64 = 4;
/// So many slow packets more than quick ones make a flow slow. One alone may be an interrupt.
const SLOW_STREAK: u8 = 8;

/// Times are readings of the owner's clock.
#[derive(Default)]
pub(super) struct Pace {
    /// Since the window began.
    cycles: u64,
    began: u64,
    /// In the last window.
    percent: u64,
    /// How long, and how many cycles, it has been taking an elephant's share.
    streak: (u64, u64),
    is_elephant: bool,
    pub(super) is_throttled: bool,
    /// The cycles that it may spend in this window if it is.
    allowance: u64,
    slowness: u8,
    last_slow: Option<u64>,
}

impl Pace {
    pub(super) fn restart(&mut self, clock: u64) {
        (self.cycles, self.began, self.last_slow) = (0, clock, self.last_slow.map(|_| clock));
    }

    pub(super) fn add(&mut self, cycles: u64) {
        self.cycles += cycles;
    }

    /// Counts a packet with payload.
    pub(super) fn note(&mut self, cycles: u64, is_slow: bool, clock: u64) {
        self.add(cycles);
        if is_slow {
            (self.slowness, self.last_slow) =
                ((self.slowness + 1).min(2 * SLOW_STREAK), Some(clock));
        } else {
            self.slowness = self.slowness.saturating_sub(1);
        }
    }

    /// Keeps its packets in its lane, where they are measured, until the window ends.
    pub(super) fn suspect(&mut self) {
        self.percent = self.percent.max(QUIET);
    }

    /// Its packets are better off in its lane, even one at a time.
    pub(super) fn is_costly(&self) -> bool {
        self.slowness > 0 || self.percent >= QUIET || self.is_elephant
    }

    pub(super) fn is_slow(&self) -> bool {
        self.slowness >= SLOW_STREAK
    }

    pub(super) fn takes(&self, percent: u8) -> bool {
        self.percent >= percent.into() && !self.is_throttled
    }

    /// A throttled flow earns its allowance evenly over the window.
    pub(super) fn may_run(&self, clock: u64) -> bool {
        !self.is_throttled || self.cycles * 100 <= self.allowance * (clock - self.began)
    }

    /// Gives its share of a core if that has just made it an elephant.
    fn end_window(&mut self, clock: u64, policy: &Elephants, after: u64) -> Option<u8> {
        let elapsed = (clock - std::mem::replace(&mut self.began, clock)).max(1);
        self.allowance = policy.core_percent.into();
        self.percent = 100 * self.cycles / elapsed;
        // The mean counts, so that one lean window is forgiven.
        let (time, cycles) = (self.streak.0 + elapsed, self.streak.1 + self.cycles);
        let mean = 100 * cycles / time;
        self.streak =
            if mean >= self.allowance && !self.is_elephant { (time, cycles) } else { (0, 0) };
        let earned = if self.is_throttled { elapsed * self.allowance / 100 } else { u64::MAX };
        self.cycles = self.cycles.saturating_sub(earned);
        (self.streak.0 >= after.max(1)).then(|| {
            self.is_elephant = true;
            mean.min(u8::MAX.into()) as u8
        })
    }
}

impl<P: Packet> Pipeline<P> {
    /// Call it with no packet in hand.
    pub(crate) fn review_lanes(&mut self, helped_from: Option<u8>) {
        let (clock, window) = (self.meter.clock, self.meter.stopwatch.microseconds(WINDOW));
        self.backlog.helped_from = helped_from;
        if clock - self.backlog.reviewed < window {
            return;
        }
        self.backlog.reviewed = clock;
        if self.backlog.desk.is_some() {
            let percent = u64::from(self.out.snapshot.elephants.core_percent);
            self.backlog.elephants_share = window * percent / 100;
            self.backlog.spent_lately.fill(0);
        }
        for _ in 0..self.backlog.roster.len() {
            let id = self.backlog.roster[0];
            self.review_lane(id, window);
            if self.remove_if_quiet(id) {
                self.backlog.roster.pop_front();
            } else {
                self.end_turn();
            }
        }
    }

    fn review_lane(&mut self, id: LaneId, window: u64) {
        let (policy, meter) = (self.out.snapshot.elephants, &self.meter);
        let Some((lane, flows)) = id.find(&mut self.buckets) else { return };
        let Some(entry) = lane.flow(flows) else { return self.close_lane(id) };
        let after = meter.stopwatch.per_millisecond * policy.after.as_millis() as u64;
        if meter.clock - lane.pace.began < window / 2 {
            return;
        }
        let Some(core_percent) = lane.pace.end_window(meter.clock, &policy, after) else { return };
        // What a capture's flows cost depends on the machine, and its results must not.
        if !self.out.is_live() {
            return;
        }
        self.out.tally[Counter::Elephants] += 1;
        self.out.report_elephant(entry, Detail::Elephant { action: policy.action, core_percent });
        match policy.action {
            ElephantAction::Inspect => {}
            ElephantAction::Throttle => lane.pace.is_throttled = true,
            ElephantAction::Bypass => {
                self.out.treat(&mut self.inspector, entry, Treatment::Bypass(Skip::Elephant));
                self.close_lane(id);
            }
        }
    }

    fn remove_if_quiet(&mut self, id: LaneId) -> bool {
        let Self { backlog, buckets, meter, .. } = self;
        let Some((lane, _)) = id.find(buckets) else { return true };
        let is_recent = |time| meter.clock - time < meter.stopwatch.microseconds(GRUDGE);
        let has_grudge = lane.pace.last_slow.is_some_and(is_recent)
            && lane.pace.slowness > 0
            && backlog.roster.len() < MAX_LANES / 2;
        // A flow that is known for an elephant keeps its lane, and so is reported once.
        let is_needed = has_grudge
            || lane.pace.percent >= QUIET
            || lane.pace.began != meter.clock
            || lane.pace.is_elephant && backlog.roster.len() < MAX_LANES / 2;
        if !lane.queue.is_empty() || lane.has_scout_out() || is_needed && !lane.is_over {
            return false;
        }
        lane.queue.shrink_to(VECTOR);
        backlog.spare_queues.push(std::mem::take(&mut lane.queue));
        backlog.spare_queues.truncate(MAX_LANES);
        if let Ok(bucket) = buckets.get(id.bucket) {
            bucket.lanes.retain(|lane| lane.serial != id.serial);
        }
        true
    }
}
