//! Buffers with room at both ends, as a NIC's have, and ports that are loaded beforehand.

use std::collections::VecDeque;
use std::hint::black_box;

use ngfwd_wire::{Burst, Packet, Port, RxChecksum};

const HEADROOM: usize = 128;
/// Not a power of two, so that headers do not crowd a few of the cache's sets.
const SIZE: usize = 1728;

#[repr(C, align(64))]
struct Memory {
    start: usize,
    end: usize,
    is_verified: bool,
    /// The worker that owns its flow at first.
    home: usize,
    _rest_of_line: [u64; 4],
    bytes: [u8; SIZE],
}

pub(crate) struct Buffer(Box<Memory>);

impl Buffer {
    pub(crate) fn new() -> Self {
        let (_rest_of_line, bytes) = ([0; _], [0; _]);
        Self(Box::new(Memory {
            start: 0,
            end: 0,
            is_verified: false,
            home: 0,
            _rest_of_line,
            bytes,
        }))
    }

    /// As from a NIC that has verified its checksums.
    pub(crate) fn fill(&mut self, frame: &[u8], home: usize) {
        let memory = &mut *self.0;
        (memory.start, memory.end) = (HEADROOM, HEADROOM + frame.len());
        (memory.is_verified, memory.home) = (true, home);
        self.frame_mut().copy_from_slice(frame);
    }

    /// Makes this core the last to have written it, and the room around its frame.
    pub(crate) fn touch(&mut self) {
        let memory = &mut *self.0;
        memory.home = black_box(memory.home);
        let near = memory.start.saturating_sub(64)..SIZE.min(memory.end + 64);
        memory.bytes[near].iter_mut().step_by(64).for_each(|byte| *byte = black_box(*byte));
    }

    pub(crate) fn home(&self) -> usize {
        self.0.home
    }
}

impl Packet for Buffer {
    fn frame(&self) -> &[u8] {
        &self.0.bytes[self.0.start..self.0.end]
    }

    fn frame_mut(&mut self) -> &mut [u8] {
        &mut self.0.bytes[self.0.start..self.0.end]
    }

    fn resize_front(&mut self, count: isize) -> bool {
        self.reframe(count, 0)
    }

    fn reframe(&mut self, front: isize, back: isize) -> bool {
        let memory = &mut *self.0;
        let (start, end) =
            (memory.start.wrapping_add_signed(-front), memory.end.wrapping_add_signed(back));
        let fits = start <= end && end <= SIZE;
        if fits {
            (memory.start, memory.end, memory.is_verified) = (start, end, false);
        }
        fits
    }

    fn vouch_for_checksums(&mut self) {
        self.0.is_verified = true;
    }

    fn allocate(&self, _: &[u8]) -> Option<Self> {
        None
    }

    fn rx_checksum(&self) -> RxChecksum {
        if self.0.is_verified { RxChecksum::Good } else { RxChecksum::Unknown }
    }
}

pub(crate) struct Queues {
    pub(crate) incoming: VecDeque<Buffer>,
    pub(crate) outgoing: Vec<Buffer>,
}

impl Queues {
    pub(crate) fn new(room: usize) -> Self {
        Self { incoming: VecDeque::new(), outgoing: Vec::with_capacity(room) }
    }
}

impl Port for Queues {
    type Packet = Buffer;

    fn receive(&mut self, burst: &mut Burst<Buffer>) {
        let count = self.incoming.len().min(burst.remaining_capacity());
        burst.extend(self.incoming.drain(..count));
    }

    fn transmit(&mut self, burst: &mut Burst<Buffer>) {
        self.outgoing.extend(burst.drain(..));
    }

    /// The gateway's own announcements go nowhere.
    fn allocate(&mut self, _: &[u8]) -> Option<Buffer> {
        None
    }
}
