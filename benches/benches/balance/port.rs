//! A preloaded port that costs next to nothing: packets are pointers, as a NIC's are, and go back
//! to their place in the script once sent.
//!
//! The port is both ends of its wire. Two preloaded ports would let one direction of a connection
//! run ahead of the other, or else have to cut a burst short at each change of direction.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ngfwd_wire::{Burst, Packet, Port, RxChecksum};
use rtrb::{Consumer, Producer, RingBuffer};

pub(crate) const WORKERS: usize = 2;

/// What the benchmark knows about a packet.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    /// The worker that RSS gives it to.
    pub(crate) home: usize,
    /// One direction of one flow, numbered within its home.
    pub(crate) lane: usize,
    /// From the start of the round. Unless the script is paced, this only sets the order.
    pub(crate) due: Duration,
    pub(crate) is_slow: bool,
}

struct Memory {
    frame: Box<[u8]>,
    label: Label,
    slot: usize,
    /// How many packets its port had handed out, this one included.
    position: u64,
}

pub(crate) struct Buffer(Box<Memory>);

impl Buffer {
    pub(crate) fn new(frame: &[u8], label: Label, slot: usize) -> Self {
        Self(Box::new(Memory { frame: frame.into(), label, slot, position: 0 }))
    }
}

impl Packet for Buffer {
    fn frame(&self) -> &[u8] {
        &self.0.frame
    }

    fn frame_mut(&mut self) -> &mut [u8] {
        &mut self.0.frame
    }

    fn resize_front(&mut self, _: isize) -> bool {
        false
    }

    fn allocate(&self, _: &[u8]) -> Option<Self> {
        None
    }

    fn rx_checksum(&self) -> RxChecksum {
        RxChecksum::Good
    }
}

/// The packets of a load, in the order in which each worker receives them.
pub(crate) struct Script {
    pub(crate) slots: [Vec<Option<Buffer>>; WORKERS],
    pub(crate) lanes: [usize; WORKERS],
    /// How many times a round plays it.
    pub(crate) laps: u64,
    /// A packet is not received before it is due, and its latency is taken.
    pub(crate) is_paced: bool,
}

impl Script {
    pub(crate) fn packets(&self) -> u64 {
        self.laps * self.slots.iter().map(|slots| slots.len() as u64).sum::<u64>()
    }

    /// Lends the packets to a port for each worker.
    pub(crate) fn preload(&mut self) -> [Queues; WORKERS] {
        let latest = Arc::new(self.lanes.map(|lanes| (0..lanes).map(|_| 0.into()).collect()));
        let [first, second] = self.slots.each_ref().map(|slots| RingBuffer::new(slots.len()));
        let timed = if self.is_paced { self.packets() as usize } else { 0 };
        [(0, second.0, first.1), (1, first.0, second.1)].map(|(worker, to_other, from_other)| {
            let slots = std::mem::take(&mut self.slots[worker]);
            Queues {
                worker,
                total: self.laps * slots.len() as u64,
                slots,
                next: 0,
                received: 0,
                to_other,
                from_other,
                latest: Arc::clone(&latest),
                is_paced: self.is_paced,
                start: Instant::now(),
                sent: 0,
                out_of_order: 0,
                latencies: [(); 2].map(|()| Vec::with_capacity(timed)),
            }
        })
    }

    /// Takes the packets back after a round.
    pub(crate) fn recover(&mut self, queues: &mut Queues) {
        queues.collect_returns();
        self.slots[queues.worker] = std::mem::take(&mut queues.slots);
    }
}

/// One worker's end of the port.
#[repr(align(128))]
pub(crate) struct Queues {
    worker: usize,
    slots: Vec<Option<Buffer>>,
    next: usize,
    received: u64,
    total: u64,
    /// For packets that were sent by another worker than received them.
    to_other: Producer<Buffer>,
    from_other: Consumer<Buffer>,
    /// By home and lane, the position of the last packet sent. Only a flow's owner touches it.
    latest: Arc<[Box<[AtomicU64]>; WORKERS]>,
    is_paced: bool,
    pub(crate) start: Instant,
    pub(crate) sent: u64,
    pub(crate) out_of_order: u64,
    /// Of the light flows' packets, and of the slow ones'.
    pub(crate) latencies: [Vec<Duration>; 2],
}

impl Queues {
    pub(crate) fn is_exhausted(&self) -> bool {
        self.received == self.total
    }

    fn collect_returns(&mut self) {
        while let Ok(buffer) = self.from_other.pop() {
            self.put_back(buffer);
        }
    }

    fn put_back(&mut self, buffer: Buffer) {
        let slot = buffer.0.slot;
        self.slots[slot] = Some(buffer);
    }

    fn clock(&self) -> Option<Duration> {
        self.is_paced.then(|| self.start.elapsed())
    }
}

impl Port for Queues {
    type Packet = Buffer;

    fn receive(&mut self, burst: &mut Burst<Buffer>) {
        let now = self.clock();
        let is_due = |buffer: &mut Buffer| now.is_none_or(|now| buffer.0.label.due <= now);
        while !burst.is_full() && !self.is_exhausted() {
            if self.slots[self.next].is_none() {
                self.collect_returns();
            }
            let Some(mut buffer) = self.slots[self.next].take_if(is_due) else { break };
            self.received += 1;
            buffer.0.position = self.received;
            self.next = if self.next + 1 == self.slots.len() { 0 } else { self.next + 1 };
            burst.push(buffer);
        }
    }

    fn transmit(&mut self, burst: &mut Burst<Buffer>) {
        let now = self.clock();
        self.sent += burst.len() as u64;
        for buffer in burst.drain(..) {
            let Memory { label, position, .. } = *buffer.0;
            let latest = &self.latest[label.home][label.lane];
            self.out_of_order += u64::from(position <= latest.load(Relaxed));
            latest.store(position, Relaxed);
            if let Some(now) = now {
                self.latencies[usize::from(label.is_slow)].push(now - label.due);
            }
            if label.home == self.worker {
                self.put_back(buffer);
            } else {
                assert!(self.to_other.push(buffer).is_ok(), "the ring holds a whole script");
            }
        }
    }

    fn allocate(&mut self, _: &[u8]) -> Option<Buffer> {
        None
    }
}
