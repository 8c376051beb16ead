//! One of replay's workers.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use arrayvec::ArrayVec;
use ngfwd_wire::{BURST, Burst, HeapPacket, Time};

use super::Entry;
use crate::Event;
use crate::event_ring::Tickets;
use crate::member::{Host, Member};
use crate::pipeline::VECTOR;

pub(super) struct Player {
    pub(super) member: Member<HeapPacket>,
    /// Stands in for a port: frames, each with the clock as it stood when it was fed.
    pub(super) frames: VecDeque<(Entry, HeapPacket, Time)>,
    /// With several workers: events, each with the ticket of its batch.
    pub(super) events: Option<(Tickets, Vec<(u64, Event)>)>,
    /// Frames that wait for the rest of their burst.
    burst: Burst<HeapPacket>,
    entry: Entry,
    clocks: ArrayVec<Time, BURST>,
}

impl Player {
    pub(super) fn new(member: Member<HeapPacket>, tickets: Option<Tickets>) -> Self {
        Self {
            member,
            frames: VecDeque::new(),
            events: tickets.map(|tickets| (tickets, Vec::new())),
            burst: Burst::new(),
            entry: Entry::Known(0),
            clocks: ArrayVec::new(),
        }
    }

    #[inline]
    pub(super) fn admit(&mut self, entry: Entry, packet: HeapPacket, clock: Time) {
        if self.burst.is_full() || entry != self.entry {
            self.admit_burst();
        }
        self.entry = entry;
        self.clocks.push(clock);
        self.burst.push(packet);
    }

    /// Whether any packet waits here, or for this worker.
    pub(super) fn has_waiting(&self) -> bool {
        let Member { pipeline, exchange, .. } = &self.member;
        !self.frames.is_empty()
            || pipeline.has_backlog()
            || exchange.is_congested()
            || exchange.depth() > 0
    }

    fn admit_burst(&mut self) {
        let Some(&clock) = self.clocks.last() else { return };
        let origin = self.entry.origin(clock);
        self.member.pipeline.admit_burst(&mut self.burst, origin, |at| self.clocks[at]);
        self.clocks.clear();
    }
}

impl Host<HeapPacket> for Player {
    fn member(&mut self) -> &mut Member<HeapPacket> {
        &mut self.member
    }

    fn attend(&mut self) -> bool {
        let has_room =
            !self.member.pipeline.is_backlog_full() && !self.member.exchange.is_congested();
        let count = if has_room { self.frames.len().min(VECTOR) } else { 0 };
        let has_received = self.member.receive();
        if has_received {
            self.member.pipeline.run();
        }
        for _ in 0..count {
            let Some((entry, packet, clock)) = self.frames.pop_front() else { break };
            self.admit(entry, packet, clock);
        }
        self.admit_burst();
        (count > 0) | has_received | self.settle()
    }

    fn flush(&mut self) {
        self.member.hand_over();
        let new = &mut self.member.pipeline.out.events;
        if let Some((tickets, events)) = self.events.as_mut().filter(|_| !new.is_empty()) {
            let ticket = tickets.draw();
            events.extend(new.drain(..).map(|event| (ticket, event)));
        }
    }
}

/// Keeps workers' threads going until none has anything to do.
pub(super) struct Round {
    busy: AtomicUsize,
    is_over: AtomicBool,
}

pub(super) struct Ender<'a>(&'a AtomicBool);

impl Drop for Ender<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Round {
    pub(super) fn new(players: usize) -> Self {
        Self { busy: AtomicUsize::new(players), is_over: AtomicBool::new(false) }
    }

    /// Ends the round when dropped, so that a panic leaves nobody waiting.
    pub(super) fn ender(&self) -> Ender<'_> {
        Ender(&self.is_over)
    }

    pub(super) fn play(&self, player: &mut Player) {
        let (_ender, mut was_busy) = (self.ender(), true);
        player.member.resume();
        while !self.is_over.load(Relaxed) && self.busy.load(Relaxed) > 0 {
            let worked = player.work();
            player.member.review();
            let is_busy = worked || player.has_waiting();
            match (std::mem::replace(&mut was_busy, is_busy), is_busy) {
                (true, false) => _ = self.busy.fetch_sub(1, Relaxed),
                (false, true) => _ = self.busy.fetch_add(1, Relaxed),
                _ => {}
            }
            if !worked {
                thread::yield_now();
            }
        }
    }
}
