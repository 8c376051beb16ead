//! A packet and a port in ordinary memory, for replay, tests and benchmarks.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::{Burst, Packet, Port, RxChecksum, Time};

/// Bounds what a thread keeps of the buffers it has freed.
const SPARE_BUFFERS: usize = 16 << 10;

thread_local! {
    /// Last in, first out, so that the next frame is copied into memory that is still cached.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A frame in a recycled buffer: a steady stream of them allocates nothing.
#[derive(Debug)]
pub struct HeapPacket {
    bytes: Vec<u8>,
    timestamp: Time,
    /// Zero for a packet that is not from a capture.
    number: u64,
    checksum: RxChecksum,
}

impl HeapPacket {
    #[inline(always)]
    pub fn new(frame: &[u8]) -> Self {
        Self::from_parts(&[], frame)
    }

    /// Joins a made-up link header to a frame that was captured without one, in a single copy.
    #[inline(always)]
    pub fn from_parts(header: &[u8], rest: &[u8]) -> Self {
        let mut bytes = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        bytes.clear();
        bytes.reserve(header.len() + rest.len());
        if !header.is_empty() {
            bytes.extend_from_slice(header);
        }
        bytes.extend_from_slice(rest);
        Self { bytes, timestamp: Time::default(), number: 0, checksum: RxChecksum::Unknown }
    }

    /// Marks this as frame `number` of a capture, counting from 1. Its offspring inherit the mark.
    #[inline]
    pub fn captured(mut self, number: u64, timestamp: Time) -> Self {
        self.number = number;
        self.timestamp = timestamp;
        self
    }

    /// Marks its checksums as a NIC does that has found them right.
    pub fn verified(mut self) -> Self {
        self.checksum = RxChecksum::Good;
        self
    }

    pub fn number(&self) -> u64 {
        self.number
    }
}

impl Packet for HeapPacket {
    #[inline]
    fn frame(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn frame_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    fn resize_front(&mut self, count: isize) -> bool {
        let (removed, added) = (count.min(0).unsigned_abs(), count.max(0).unsigned_abs());
        let fits = removed <= self.bytes.len();
        if fits {
            self.bytes.splice(..removed, std::iter::repeat_n(0, added));
        }
        fits
    }

    fn reframe(&mut self, front: isize, back: isize) -> bool {
        let length = self.bytes.len().checked_add_signed(back);
        let Some(length) = length.filter(|it| it.checked_add_signed(front).is_some()) else {
            return false;
        };
        self.bytes.resize(length, 0);
        self.checksum = RxChecksum::Unknown;
        self.resize_front(front)
    }

    fn vouch_for_checksums(&mut self) {
        self.checksum = RxChecksum::Good;
    }

    #[inline]
    fn rx_checksum(&self) -> RxChecksum {
        self.checksum
    }

    fn allocate(&self, frame: &[u8]) -> Option<Self> {
        let mut packet = Self::new(frame);
        (packet.number, packet.timestamp) = (self.number, self.timestamp);
        Some(packet)
    }

    #[inline]
    fn timestamp(&self) -> Option<Time> {
        (self.number != 0).then_some(self.timestamp)
    }
}

impl Drop for HeapPacket {
    #[inline]
    fn drop(&mut self) {
        crate::fault::note_freed_packet();
        // The pool is gone while its thread exits; the buffer is then simply freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < SPARE_BUFFERS {
                spare.push(std::mem::take(&mut self.bytes));
            }
        });
    }
}

/// A port whose far side is two queues.
#[derive(Debug)]
pub struct MemoryPort {
    /// Waiting to be received.
    pub incoming: VecDeque<HeapPacket>,
    /// Transmitted.
    pub outgoing: VecDeque<HeapPacket>,
    /// The length at which `outgoing` refuses more.
    pub room: usize,
}

impl Default for MemoryPort {
    fn default() -> Self {
        Self { incoming: VecDeque::new(), outgoing: VecDeque::new(), room: usize::MAX }
    }
}

impl Port for MemoryPort {
    type Packet = HeapPacket;

    #[inline]
    fn receive(&mut self, burst: &mut Burst<HeapPacket>) {
        let count = burst.remaining_capacity().min(self.incoming.len());
        burst.extend(self.incoming.drain(..count));
    }

    #[inline]
    fn transmit(&mut self, burst: &mut Burst<HeapPacket>) {
        let count = self.room.saturating_sub(self.outgoing.len()).min(burst.len());
        self.outgoing.extend(burst.drain(..count));
    }

    fn allocate(&mut self, frame: &[u8]) -> Option<HeapPacket> {
        Some(HeapPacket::new(frame))
    }
}
