//! A pipeline as one of a team: it hands packets off, trades buckets, and helps with elephants.
//! The daemon's workers and replay's are both built on it.

use std::sync::Arc;

use ngfwd_config::Balance;
use ngfwd_inspect::Error;
use ngfwd_lb::{Balancer, Exchange, Mover, Room, Steering, Temper};
use ngfwd_wire::{DropReason, Packet};

use crate::meter::Stopwatch;
use crate::pipeline::{Addressee, Arrival, Bucket, Pipeline, Traffic, Turn};
use crate::{Counter, Counters, Snapshot};

/// In microseconds: the longest that lanes and errands keep a worker from its ports, unless what
/// came from the ports took longer.
const SLICE: u64 = 30;
/// In nanoseconds: about what it costs to hand a packet off, which moving its bucket cannot save.
const HANDOFF: u64 = 200;
/// In microseconds: how long another worker must have time to spare before that is overlooked.
const LOPSIDED: u64 = 100_000;
/// A worker with less load than this has time to help.
const SPARE: f32 = 0.6;
/// A flow that takes this percentage of a core gets that help, before it is called an elephant.
const HEAVY: u8 = 40;

/// How a team measures and moves its work.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub stopwatch: Stopwatch,
    /// For stress tests: buckets move all the time, and every flow that yields is spread.
    pub is_restless: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { stopwatch: Stopwatch::of_processor(), is_restless: false }
    }
}

pub(crate) struct Member<P> {
    pub(crate) pipeline: Pipeline<P>,
    pub(crate) exchange: Exchange<Bucket<P>, Arrival<P>>,
    pub(crate) balancer: Balancer,
    tuning: Tuning,
    slice: u64,
    /// Moves can be written to an RSS table; and when no other worker last had time to spare.
    pub(crate) can_steer: bool,
    even_at: u64,
    /// An event device lends it buckets, and it owns none.
    pub(crate) only_borrows: bool,
    /// The stopwatch as the last poll ended, if time has run on since.
    mark: Option<u64>,
}

/// A team, and what others may see of it.
pub(crate) struct Members<P> {
    pub(crate) members: Vec<Member<P>>,
    pub(crate) counters: Counters,
    pub(crate) steering: Arc<Steering>,
}

impl<P: Packet> Member<P> {
    pub(crate) fn team(
        snapshot: &Arc<Snapshot>,
        workers: usize,
        traffic: Traffic,
        room: Room,
        tuning: Tuning,
    ) -> Result<Members<P>, Error> {
        let (pipelines, counters) = Pipeline::team(snapshot, workers, traffic, tuning.stopwatch)?;
        let (workers, buckets) = (pipelines.len(), snapshot.buckets.get());
        let temper = match snapshot.balance {
            _ if tuning.is_restless => Temper::restless(),
            Balance::Steal => Temper::steady(tuning.stopwatch.per_millisecond),
            Balance::Static | Balance::Eventdev => Temper::fixed(tuning.stopwatch.per_millisecond),
        };
        let (steering, slice) =
            (Arc::new(Steering::new(buckets, workers)), tuning.stopwatch.microseconds(SLICE));
        let ends = Exchange::team(workers, buckets, room).into_iter();
        let parts = pipelines
            .into_iter()
            .zip(ends.zip(Balancer::team(workers, buckets, temper, &steering)));
        let member = |(pipeline, (exchange, balancer))| Self {
            pipeline,
            exchange,
            balancer,
            tuning,
            slice,
            can_steer: false,
            even_at: 0,
            only_borrows: false,
            mark: None,
        };
        Ok(Members { members: parts.map(member).collect(), counters, steering })
    }

    /// Takes what other workers have sent, unless there is no room for it. False if none had.
    /// Call it before receiving from ports, which could leave no room time after time.
    #[inline]
    pub(crate) fn receive(&mut self) -> bool {
        let Self { pipeline, exchange, .. } = self;
        let limit = if pipeline.is_backlog_full() { 0 } else { pipeline.appetite() };
        let count = exchange.receive(limit, |arrival| {
            arrival.prefetch();
            pipeline.accept(arrival);
        });
        exchange.follow(pipeline.buckets());
        count > 0
    }

    #[inline]
    pub(crate) fn hand_over(&mut self) {
        let Self { pipeline, exchange, .. } = self;
        while let Some((addressee, arrival)) = pipeline.out.handed.pop_front() {
            let sent = match addressee {
                Addressee::Bucket(bucket) => {
                    exchange.send(pipeline.buckets(), bucket.into(), arrival)
                }
                Addressee::Worker(worker) => exchange.send_to(worker.into(), arrival),
            };
            if let Err(arrival) = sent {
                pipeline.out.count_drop(&arrival, DropReason::HandoffFull);
            }
        }
    }

    /// Time that has passed since the last poll is not to count.
    pub(crate) fn resume(&mut self) {
        self.mark = None;
    }

    /// Ends a period of measurement if one is over. True if so.
    #[inline]
    pub(crate) fn review(&mut self) -> bool {
        let Self { pipeline, exchange, balancer, .. } = self;
        let clock = pipeline.meter.clock;
        if !balancer.is_due(clock) {
            return false;
        }
        let has_help = balancer.idlest().is_some_and(|(_, load)| load < SPARE);
        if !(has_help && self.can_steer) {
            self.even_at = clock;
        }
        if pipeline.out.snapshot.balance == Balance::Steal {
            // Only a NIC can move cheap packets at a profit, and that takes a lasting need.
            let stopwatch = self.tuning.stopwatch;
            let is_lasting = clock - self.even_at > stopwatch.microseconds(LOPSIDED);
            let toll = if is_lasting { 0 } else { stopwatch.microseconds(HANDOFF) / 1000 };
            pipeline.meter.collect(toll, |bucket, cycles| balancer.charge(bucket, cycles));
        }
        balancer.review(clock, pipeline.buckets(), exchange);
        let heavy = has_help.then_some(HEAVY.min(pipeline.out.snapshot.elephants.core_percent));
        pipeline.review_lanes(if self.tuning.is_restless { Some(0) } else { heavy });
        true
    }

    pub(crate) fn publish(&mut self) {
        let buckets = if self.only_borrows { 0 } else { self.pipeline.buckets().owned() as u64 };
        let (clock, tally) = (self.pipeline.meter.clock, &mut self.pipeline.out.tally);
        tally[Counter::Steals] = self.exchange.stolen();
        tally[Counter::Buckets] = buckets;
        tally[Counter::Cycles] = clock;
        tally[Counter::LoadPercent] = (100.0 * self.balancer.load().min(1.0)).round() as u64;
        tally[Counter::QueueDepth] = self.exchange.depth() as u64 + tally[Counter::Backlog];
        self.pipeline.publish();
    }
}

/// What joins a member to the outside.
pub(crate) trait Host<P: Packet>: Sized {
    fn member(&mut self) -> &mut Member<P>;

    /// Takes in what waits, and [settles](Self::settle) it. False if there was nothing to do.
    fn attend(&mut self) -> bool;

    /// Passes on all that the pipeline has put out.
    fn flush(&mut self);

    /// Runs what is staged, and lets buckets come and go. True if any did.
    #[inline]
    fn settle(&mut self) -> bool {
        let mut any_moved = false;
        loop {
            self.member().pipeline.run();
            self.flush();
            let Member { pipeline, exchange, .. } = self.member();
            if !pipeline.catch_up() || !exchange.tend(pipeline) {
                return any_moved;
            }
            any_moved = true;
        }
    }

    /// One poll: new packets first, then a slice for lanes and one for errands.
    #[inline]
    fn work(&mut self) -> bool {
        let Member { tuning: Tuning { stopwatch, .. }, slice, .. } = *self.member();
        let start = stopwatch.now();
        let mut is_busy = self.attend() | self.member().pipeline.welcome_scouts();
        if self.member().pipeline.has_backlog() {
            is_busy |= self.serve_lanes(slice.max(stopwatch.since(start)));
        }
        let member = self.member();
        let mut end = if is_busy { stopwatch.now() } else { start };
        let mut own = end.saturating_sub(start);
        if let Some(helped) = member.pipeline.run_errand(!is_busy, slice) {
            (is_busy, end) = (true, stopwatch.now());
            // Help for another is spare time well used, and no reason to shed load.
            if helped == member.pipeline.out.worker {
                own = end.saturating_sub(start);
            }
        }
        member.balancer.add_busy(own);
        member.pipeline.meter.end_poll(own);
        member.pipeline.meter.clock +=
            end.saturating_sub(member.mark.replace(end).unwrap_or(start));
        member.pipeline.out.tally[Counter::BusyCycles] += end.saturating_sub(start);
        is_busy
    }

    /// Gives lanes about `time` cycles. A slow packet overruns that, and then looks to the ports
    /// whenever a slice has passed.
    #[inline(never)]
    fn serve_lanes(&mut self, time: u64) -> bool {
        let Member { tuning: Tuning { stopwatch, .. }, slice, .. } = *self.member();
        let (start, mut any_served) = (stopwatch.now(), false);
        let (mut mark, mut due) = (start, start + time);
        while mark < start + time {
            match self.member().pipeline.take_turn() {
                Turn::Idle => break,
                Turn::Done => {}
                Turn::Detached(mut detached) => {
                    // A packet that is not slow is left to finish.
                    let mut away = 0;
                    due = due.max(mark + slice);
                    let verdict = detached.inspect(&mut || {
                        let paused = stopwatch.now();
                        if paused >= due {
                            self.attend();
                            let spent = stopwatch.since(paused);
                            (away, due) = (away + spent, paused + spent + slice.max(spent));
                        }
                    });
                    let cycles = stopwatch.since(mark).saturating_sub(away);
                    self.member().pipeline.conclude(detached, verdict, cycles);
                }
            }
            self.member().pipeline.welcome_scouts();
            (mark, any_served) = (stopwatch.now(), true);
        }
        self.member().pipeline.end_turn();
        self.flush();
        any_served
    }
}
