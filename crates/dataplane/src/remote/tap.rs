//! Copies of frames, with what became of them, on their way to the control thread.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ngfwd_wire::{DropReason, Time};
use rtrb::{Consumer, Producer, RingBuffer};

/// For each worker.
const FRAMES: usize = 8192;
const BYTES: usize = 4 << 20;

/// It runs on the workers, for every frame, so it must be quick and take no lock.
pub type FrameFilter = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Forwarded,
    Dropped(DropReason),
    /// It was for the firewall's table of neighbours, or a ping that the firewall answered.
    Consumed,
}

/// A frame as it was judged: before routing and NAT rewrote it. One that is forwarded and then
/// cannot be sent appears again, as dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Captured {
    pub time: Time,
    /// By which it entered or, if it was dropped on its way out, was to leave.
    pub port: usize,
    pub outcome: Outcome,
    pub frame: Vec<u8>,
}

/// All but the frame, and then that frame's length.
type Note = (Captured, usize);

/// A worker's end.
pub(crate) struct Tap {
    filter: FrameFilter,
    drops_only: bool,
    notes: Producer<Note>,
    bytes: Producer<u8>,
    missed: Arc<AtomicU64>,
}

impl Tap {
    pub(crate) fn is_abandoned(&self) -> bool {
        self.notes.is_abandoned()
    }

    pub(crate) fn wants_forwarded(&self, frame: &[u8]) -> bool {
        !self.drops_only && (self.filter)(frame)
    }

    #[cold]
    pub(crate) fn copy(&mut self, frame: &[u8], port: u16, time: Time, outcome: Outcome) {
        if self.drops_only && !matches!(outcome, Outcome::Dropped(_)) || !(self.filter)(frame) {
            return;
        }
        let note = Captured { time, port: port.into(), outcome, frame: Vec::new() };
        let fits = !self.notes.is_full() && self.bytes.slots() >= frame.len();
        if !(fits
            && self.bytes.write_all(frame).is_ok()
            && self.notes.push((note, frame.len())).is_ok())
        {
            self.missed.fetch_add(1, Relaxed);
        }
    }
}

/// The control thread's end. Workers stop copying once it is dropped.
pub struct Capture {
    rings: Vec<(Consumer<Note>, Consumer<u8>)>,
    missed: Arc<AtomicU64>,
}

impl Capture {
    pub(super) fn new(workers: usize, filter: FrameFilter, drops_only: bool) -> (Self, Vec<Tap>) {
        let missed = Arc::<AtomicU64>::default();
        let ends = |_| {
            let (notes, bytes) = (RingBuffer::new(FRAMES), RingBuffer::new(BYTES));
            let (filter, missed) = (filter.clone(), missed.clone());
            ((notes.1, bytes.1), Tap { filter, drops_only, notes: notes.0, bytes: bytes.0, missed })
        };
        let (rings, taps) = (0..workers).map(ends).unzip();
        (Self { rings, missed }, taps)
    }

    /// The frames that are waiting now, in order of arrival.
    pub fn drain(&mut self) -> Vec<Captured> {
        let mut frames = Vec::new();
        for (notes, bytes) in &mut self.rings {
            for (mut captured, length) in (0..notes.slots()).map_while(|_| notes.pop().ok()) {
                captured.frame.resize(length, 0);
                bytes.read_exact(&mut captured.frame).expect("a frame is sent before its note");
                frames.push(captured);
            }
        }
        frames.sort_by_key(|captured| captured.time);
        frames
    }

    /// Frames that the filter picked, and that found no room.
    pub fn missed(&self) -> u64 {
        self.missed.load(Relaxed)
    }
}
