//! Runs captured frames through the pipeline on the capture's clock, losing nothing.
//!
//! The first worker receives every frame, as if from a NIC with one queue, and hands off to the
//! others. A full ring makes it wait. Each flow's results are those of a single worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use arrayvec::ArrayVec;
use ngfwd_inspect::Error;
use ngfwd_lb::Handoff;
use ngfwd_wire::{BURST, Burst, HeapPacket, Packet, Time};

use crate::pipeline::{Arrival, Origin, Pipeline, Traffic, VECTOR};
use crate::{Counter, Counters, Event, Snapshot, Totals};

/// Frames that several workers get through between two meetings.
const BATCH: usize = 8192;
/// A smaller batch is not worth starting threads for.
const LEAST_PARALLEL_BATCH: usize = 256;
/// Packets further apart than this would not wait in a port's queue together, and one may be the
/// cause of the other, so they never share a vector.
const LONGEST_VECTOR: Duration = Duration::from_millis(5);
/// Flows ended between two deliveries of their events.
const ENDINGS: usize = 1024;

/// Takes a replay's results, on the thread that feeds it.
pub trait Sink {
    /// A frame that would be sent out of `port`. Its timestamp is that of the frame behind it.
    fn frame(&mut self, port: usize, packet: &HeapPacket);
    fn event(&mut self, event: Event);

    /// False saves putting frames back in their order.
    fn wants_frames(&self) -> bool {
        true
    }
}

/// The port by which a frame enters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// The capture names it, or there is only one.
    Known(usize),
    /// Inferred from the source address. Both ends of a flow may get the same guess, so such a
    /// frame is never dropped for coming in by the wrong port.
    Guessed(usize),
}

struct Member {
    pipeline: Pipeline<HeapPacket>,
    handoff: Handoff<Arrival<HeapPacket>>,
    /// Frames that wait for the rest of their burst.
    burst: Burst<HeapPacket>,
    entry: Entry,
    clocks: ArrayVec<Time, BURST>,
    /// That of the latest frame to reach this worker.
    clock: Time,
}

pub struct Replay {
    members: Vec<Member>,
    /// Frames for several workers, each with the clock as it then stood.
    batch: Vec<(Entry, HeapPacket, Time)>,
    sent: Vec<(u16, HeapPacket)>,
    counters: Counters,
    frames: u64,
    /// How many frames have come since all were last settled, and when that was.
    gathered: (usize, Time),
    /// The latest timestamp so far: captures step backwards, and timers must not.
    clock: Time,
}

impl Replay {
    pub fn new(snapshot: &Arc<Snapshot>, workers: usize) -> Result<Self, Error> {
        let (pipelines, counters) = Pipeline::team(snapshot, workers, Traffic::Captured)?;
        let rings = Handoff::mesh(pipelines.len(), (BATCH / pipelines.len()).max(VECTOR));
        let clock = Time::default();
        let member = |(pipeline, handoff)| Member {
            pipeline,
            handoff,
            burst: Burst::new(),
            entry: Entry::Known(0),
            clocks: ArrayVec::new(),
            clock,
        };
        let members = pipelines.into_iter().zip(rings).map(member).collect();
        Ok(Self {
            members,
            batch: Vec::new(),
            sent: Vec::new(),
            counters,
            frames: 0,
            gathered: (0, clock),
            clock,
        })
    }

    /// Takes the next frame. Results reach `sink` a vector or a batch later.
    #[inline]
    pub fn feed(&mut self, entry: Entry, packet: HeapPacket, time: Time, sink: &mut impl Sink) {
        self.frames += 1;
        self.clock = self.clock.max(time);
        let packet = packet.captured(self.frames, time);
        if let [only] = &mut self.members[..] {
            let (count, since) = self.gathered;
            if count >= only.pipeline.appetite() || self.clock.since(since) > LONGEST_VECTOR {
                self.settle(sink);
            }
            self.gathered.0 += 1;
            return self.members[0].admit(entry, packet, self.clock);
        }
        // What would race with other frames goes alone.
        let alone = Pipeline::<HeapPacket>::may_race(
            packet.frame(),
            &self.members[0].pipeline.out.snapshot,
        );
        if alone {
            self.settle(sink);
        }
        self.batch.push((entry, packet, self.clock));
        if alone || self.batch.len() == BATCH {
            self.settle(sink);
        }
    }

    /// Takes every frame fed so far to its verdict, and delivers the results.
    pub fn settle(&mut self, sink: &mut impl Sink) {
        if self.batch.len() >= LEAST_PARALLEL_BATCH {
            self.run_in_parallel();
        }
        for (entry, packet, clock) in self.batch.drain(..) {
            self.members[0].admit(entry, packet, clock);
        }
        while self.members.iter_mut().fold(false, |busy, member| member.step() | busy) {}
        self.gathered = (0, self.clock);
        self.deliver(sink);
    }

    /// Ends every flow, and returns the final counts.
    pub fn finish(mut self, sink: &mut impl Sink) -> Totals {
        self.settle(sink);
        for member in 0..self.members.len() {
            while !self.members[member].pipeline.end_all(self.clock, ENDINGS) {
                self.deliver(sink);
            }
        }
        self.deliver(sink);
        self.totals()
    }

    /// The counts so far.
    pub fn totals(&self) -> Totals {
        self.members.iter().for_each(|member| member.pipeline.publish());
        self.counters.totals()
    }

    fn run_in_parallel(&mut self) {
        let Some((first, others)) = self.members.split_first_mut() else { return };
        let fed = AtomicBool::new(false);
        thread::scope(|scope| {
            // Set on a panic too, which would otherwise leave the others waiting for ever.
            let _fed_on_exit = SetOnDrop(&fed);
            let others = others.iter_mut().map(|member| scope.spawn(|| member.work_until(&fed)));
            let others: Vec<_> = others.collect();
            for (number, (entry, packet, clock)) in self.batch.drain(..).enumerate() {
                first.admit(entry, packet, clock);
                if number.is_multiple_of(VECTOR) {
                    first.step();
                }
            }
            while first.step() && !others.iter().any(|thread| thread.is_finished()) {
                thread::yield_now();
            }
        });
    }

    fn deliver(&mut self, sink: &mut impl Sink) {
        for member in &mut self.members {
            let out = &mut member.pipeline.out;
            out.tally[Counter::Sent] += out.sent.len() as u64;
            if sink.wants_frames() {
                self.sent.append(&mut out.sent);
            }
            out.sent.clear();
            out.events.drain(..).for_each(|event| sink.event(event));
        }
        if !self.sent.is_sorted_by_key(|(_, packet)| packet.number()) {
            self.sent.sort_by_key(|(_, packet)| packet.number());
        }
        self.sent.drain(..).for_each(|(port, packet)| sink.frame(port.into(), &packet));
    }
}

impl Member {
    #[inline]
    fn admit(&mut self, entry: Entry, packet: HeapPacket, clock: Time) {
        if self.burst.is_full() || entry != self.entry && !self.burst.is_empty() {
            self.admit_burst();
        }
        (self.entry, self.clock) = (entry, clock);
        self.clocks.push(clock);
        self.burst.push(packet);
    }

    fn admit_burst(&mut self) {
        let (Entry::Known(port) | Entry::Guessed(port)) = self.entry;
        let (port, is_guess) =
            (u16::try_from(port).unwrap_or(u16::MAX), matches!(self.entry, Entry::Guessed(_)));
        let origin = Origin { port, is_guess, clock: self.clock };
        self.pipeline.admit_burst(&mut self.burst, origin, |at| self.clocks[at]);
        self.clocks.clear();
    }

    fn work_until(&mut self, fed: &AtomicBool) {
        loop {
            let last_turn = fed.load(Ordering::Acquire);
            match self.step() {
                true => {}
                false if last_turn => return,
                false => thread::yield_now(),
            }
        }
    }

    /// Returns false if there was nothing to receive and nothing is left to hand off.
    fn step(&mut self) -> bool {
        if !self.burst.is_empty() {
            self.admit_burst();
        }
        let received = self.handoff.receive(VECTOR, |arrival| {
            self.clock = self.clock.max(arrival.clock);
            self.pipeline.accept(arrival);
        });
        self.pipeline.run();
        while !self.pipeline.expire(self.clock, usize::MAX) {}
        let handed = &mut self.pipeline.out.handed;
        let busy = received > 0 || !handed.is_empty();
        while let Some((owner, arrival)) = handed.pop_front() {
            if let Err(arrival) = self.handoff.send(owner, arrival) {
                handed.push_front((owner, arrival));
                break;
            }
        }
        busy
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}
