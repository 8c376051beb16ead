//! Joins a pipeline to its ports and rings. The caller owns the thread, the clock and idling.

use std::sync::Arc;
use std::time::Duration;

use ngfwd_inspect::Error;
use ngfwd_lb::Handoff;
use ngfwd_wire::{BURST, Burst, DropReason, Packet, Port, Time};

use crate::event_ring::{self, Events};
use crate::pipeline::{Arrival, Origin, Pipeline, Traffic, VECTOR};
use crate::{Counter, Counters, Snapshot};

/// How many packets may be on their way to one worker, over all of its rings.
pub const HANDOFF_PACKETS: usize = 2048;
/// Timers looked at in one poll, which bounds the delay that a mass timeout adds.
const TIMERS_PER_POLL: usize = 2 * BURST;
const PUBLISH_EVERY: Duration = Duration::from_millis(10);

struct Attachment<T: Port> {
    queues: T,
    /// Packets that the device had no room for wait here for the next try.
    waiting: Burst<T::Packet>,
}

impl<T: Port> Attachment<T> {
    /// Returns how many packets the device took.
    #[inline]
    fn transmit(&mut self) -> u64 {
        let before = self.waiting.len();
        if before > 0 {
            self.queues.transmit(&mut self.waiting);
        }
        (before - self.waiting.len()) as u64
    }
}

/// The workers, and the control thread's view of them.
pub struct Team<T: Port> {
    pub workers: Vec<Worker<T>>,
    pub events: Events,
    pub counters: Counters,
}

impl<T: Port> Team<T> {
    /// `queues[worker][port]` is that worker's end of that device. Every worker can transmit on every
    /// port; one that has no receive queue there is given an end that never receives.
    pub fn new(snapshot: &Arc<Snapshot>, queues: Vec<Vec<T>>) -> Result<Self, Error> {
        let count = queues.len();
        let (pipelines, counters) = Pipeline::team(snapshot, count, Traffic::Live)?;
        let ring = (HANDOFF_PACKETS / count.saturating_sub(1).max(1)).max(VECTOR);
        let (mut workers, mut rings) = (Vec::new(), Vec::new());
        let parts = pipelines.into_iter().zip(Handoff::mesh(count, ring)).zip(queues);
        for ((pipeline, handoff), queues) in parts {
            let attach = |queues| Attachment { queues, waiting: Burst::new() };
            let ports = queues.into_iter().map(attach).collect();
            let (events, consumer) = event_ring::ring();
            rings.push(consumer);
            let publish_at = Time::default();
            workers.push(Worker { pipeline, ports, handoff, events, publish_at, was_busy: false });
        }
        Ok(Self { workers, events: Events(rings), counters })
    }
}

pub struct Worker<T: Port> {
    pipeline: Pipeline<T::Packet>,
    ports: Vec<Attachment<T>>,
    handoff: Handoff<Arrival<T::Packet>>,
    events: event_ring::Sender,
    publish_at: Time,
    was_busy: bool,
}

impl<T: Port> Worker<T> {
    /// Takes what waits at each port and ring to completion, up to a vector of it,
    /// and runs timers. `now` must not step
    /// back. Returns false if there was nothing to do.
    pub fn poll(&mut self, now: Time) -> bool {
        let (mut burst, appetite, mut busy) = (Burst::new(), self.pipeline.appetite(), false);
        for port in 0..self.ports.len() {
            let origin = Origin { port: port as u16, is_guess: false, clock: now };
            for _ in 0..appetite / BURST {
                self.ports[port].queues.receive(&mut burst);
                if burst.is_empty() {
                    break;
                }
                let has_more = burst.is_full();
                busy = true;
                burst.iter().for_each(Packet::prefetch);
                self.pipeline.admit_burst(&mut burst, origin, |_| now);
                if self.pipeline.out.sent.len() >= BURST {
                    self.flush();
                }
                if !has_more {
                    break;
                }
            }
        }
        let pipeline = &mut self.pipeline;
        busy |= 0 < self.handoff.receive(appetite, |arrival| {
            arrival.prefetch();
            pipeline.accept(arrival);
        });
        pipeline.run();
        pipeline.tend_neighbours(now);
        busy |= !pipeline.expire(now, TIMERS_PER_POLL);
        self.flush();

        if now >= self.publish_at || self.was_busy && !busy {
            self.pipeline.publish();
            self.publish_at = now + PUBLISH_EVERY;
        }
        self.was_busy = busy;
        busy
    }

    /// Ends some flows, no more than the event ring has room to report, and drops what is held.
    /// Call it in place of `poll`, with the events being drained, until it returns true.
    pub fn shut_down(&mut self, now: Time) -> bool {
        // Ending a flow can raise alerts as well as its own event.
        let done = self.pipeline.end_all(now, self.events.room() / 4);
        self.pipeline.abandon_neighbours();
        self.flush();
        let mut abandoned = 0;
        self.handoff.receive(usize::MAX, |arrival| abandoned += arrival.packets());
        for attachment in &mut self.ports {
            abandoned += attachment.waiting.drain(..).count() as u64;
        }
        self.pipeline.out.tally[DropReason::Shutdown] += abandoned;
        self.pipeline.publish();
        done
    }

    /// Moves to a later epoch, under which each flow is judged again at its next packet.
    /// Returns the old snapshot, so that it can be freed off the worker.
    pub fn adopt(&mut self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        std::mem::replace(&mut self.pipeline.out.snapshot, snapshot)
    }

    /// This worker's end of `port`.
    pub fn port(&mut self, port: usize) -> Option<&mut T> {
        self.ports.get_mut(port).map(|attachment| &mut attachment.queues)
    }

    fn flush(&mut self) {
        let out = &mut self.pipeline.out;
        for (owner, arrival) in out.handed.drain(..) {
            if let Err(arrival) = self.handoff.send(owner, arrival) {
                out.tally[DropReason::HandoffFull] += arrival.packets();
            }
        }
        for (device, frame) in std::mem::take(&mut out.made) {
            let port = self.ports.get_mut(usize::from(device));
            out.inject(device, port.and_then(|port| port.queues.allocate(&frame)));
        }
        for (port, packet) in out.sent.drain(..) {
            let Some(attachment) = self.ports.get_mut(usize::from(port)) else {
                out.tally[DropReason::NoRoute] += 1;
                continue;
            };
            if attachment.waiting.is_full() {
                out.tally[Counter::Sent] += attachment.transmit();
            }
            if attachment.waiting.try_push(packet).is_err() {
                out.tally[DropReason::TransmitFull] += 1;
            }
        }
        for attachment in &mut self.ports {
            out.tally[Counter::Sent] += attachment.transmit();
        }
        for event in out.events.drain(..) {
            let sent = self.events.send(event, &mut out.findings.spares);
            out.tally[Counter::EventsLost] += u64::from(!sent);
        }
    }
}
