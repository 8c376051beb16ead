//! Runs captured frames through the pipeline on the capture's clock, losing nothing.
//!
//! The first worker receives every frame, as if from a NIC with one queue, and hands off to the
//! others, which steal buckets and help with elephants as the daemon's do. No queue has a limit
//! but the batch. Each flow's results are those of a single worker.

mod player;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ngfwd_inspect::Error;
use ngfwd_lb::Room;
use ngfwd_wire::{BURST, HeapPacket, Packet, Time};

use crate::event_ring::Tickets;
use crate::member::{Host, Member, Members, Tuning};
use crate::meter::Stopwatch;
use crate::pipeline::{Origin, Pipeline, Traffic};
use crate::{Counter, Counters, Event, Snapshot, Totals};
use player::{Player, Round};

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

impl Entry {
    #[inline]
    pub(crate) fn origin(self, clock: Time) -> Origin {
        let (Self::Known(port) | Self::Guessed(port)) = self;
        let port = u16::try_from(port).unwrap_or(u16::MAX);
        Origin { port, is_guess: matches!(self, Self::Guessed(_)), clock }
    }
}

pub struct Replay {
    players: Vec<Player>,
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
        let alone = Tuning { stopwatch: Stopwatch::STOPPED, is_restless: false };
        Self::tuned(snapshot, workers, if workers > 1 { Tuning::default() } else { alone })
    }

    pub fn tuned(snapshot: &Arc<Snapshot>, workers: usize, tuning: Tuning) -> Result<Self, Error> {
        let ring = (BATCH / workers.max(1).pow(2)).max(BURST);
        let room = Room { ring, outbox: usize::MAX, hold: usize::MAX };
        let Members { members, counters, .. } =
            Member::team(snapshot, workers, Traffic::Captured, room, tuning)?;
        let (clock, tickets) = (Time::default(), Tickets::default());
        let player = |member| Player::new(member, (workers > 1).then(|| tickets.clone()));
        Ok(Self {
            players: members.into_iter().map(player).collect(),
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
        if let [only] = &mut self.players[..] {
            let (count, since) = self.gathered;
            if count >= only.member.pipeline.appetite() || self.clock.since(since) > LONGEST_VECTOR
            {
                self.settle(sink);
            }
            self.gathered.0 += 1;
            return self.players[0].admit(entry, packet, self.clock);
        }
        // What would race with other frames goes alone.
        let alone = Pipeline::<HeapPacket>::may_race(
            packet.frame(),
            &self.players[0].member.pipeline.out.snapshot,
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
        self.players[0].frames.extend(self.batch.drain(..));
        while self.players.iter_mut().fold(false, |busy, player| player.work() | busy)
            || self.players.iter().any(|it| it.has_waiting() || !it.member.exchange.is_at_rest())
        {
        }
        // Only now, when no packet waits that is older than the clock.
        for player in &mut self.players {
            while !player.member.pipeline.expire(self.clock, usize::MAX) {}
        }
        self.gathered = (0, self.clock);
        self.deliver(sink);
    }

    /// Ends every flow, and returns the final counts.
    pub fn finish(mut self, sink: &mut impl Sink) -> Totals {
        self.settle(sink);
        for player in 0..self.players.len() {
            self.players[player].member.pipeline.abandon_backlog();
            while !self.players[player].member.pipeline.end_all(self.clock, ENDINGS) {
                self.deliver(sink);
            }
        }
        self.deliver(sink);
        self.totals()
    }

    /// The counts so far.
    pub fn totals(&mut self) -> Totals {
        self.players.iter_mut().for_each(|player| player.member.publish());
        self.counters.totals()
    }

    /// Reads each worker's counts, as of the last call of [`totals`](Self::totals) or the finish.
    pub fn counters(&self) -> Counters {
        self.counters.clone()
    }

    /// Gets most of the batch done. It may stop early, since the rest can be done in turns.
    fn run_in_parallel(&mut self) {
        let Some((first, others)) = self.players.split_first_mut() else { return };
        let round = Round::new(1 + others.len());
        thread::scope(|scope| {
            let _end_if_spawning_fails = round.ender();
            for player in others {
                scope.spawn(|| round.play(player));
            }
            first.frames.extend(self.batch.drain(..));
            round.play(first);
        });
    }

    fn deliver(&mut self, sink: &mut impl Sink) {
        let mut events = Vec::new();
        for player in &mut self.players {
            player.flush();
            let out = &mut player.member.pipeline.out;
            out.tally[Counter::Sent] += out.sent.len() as u64;
            if sink.wants_frames() {
                self.sent.append(&mut out.sent);
            }
            out.sent.clear();
            out.events.drain(..).for_each(|event| sink.event(event));
            player.events.iter_mut().for_each(|(_, own)| events.append(own));
        }
        events.sort_by_key(|&(ticket, _)| ticket);
        events.into_iter().for_each(|(_, event)| sink.event(event));
        if !self.sent.is_sorted_by_key(|(_, packet)| packet.number()) {
            self.sent.sort_by_key(|(_, packet)| packet.number());
        }
        self.sent.drain(..).for_each(|(port, packet)| sink.frame(port.into(), &packet));
    }
}
