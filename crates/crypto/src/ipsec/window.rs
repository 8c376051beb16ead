//! The anti-replay window, which all workers share without a lock.
//!
//! Sequence numbers come in blocks of 32, and blocks take turns in a ring of words. A word holds a
//! bit for each number, and beside them the lap of the ring that they belong to. So nothing has to
//! be cleared as the window moves, and one compare-and-swap both tests and marks a block.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const BLOCK: u64 = 32;
const WORDS: u64 = 256;

#[repr(C)]
pub struct Window {
    /// One past the newest block. It is raised before that block's word is written.
    end: AtomicU64,
    is_extended: bool,
    words: [AtomicU64; WORDS as usize],
}

impl Window {
    /// A packet may be overtaken by this many and still be accepted. Up to 31 more may be, too.
    pub const SIZE: u64 = (WORDS - 1) * BLOCK;

    pub fn new(is_extended: bool) -> Self {
        Self { end: AtomicU64::new(0), is_extended, words: [const { AtomicU64::new(0) }; _] }
    }

    /// Nothing has been accepted yet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end.load(Relaxed) == 0
    }

    /// Asks for what `guess` and `accept` will need for this packet.
    #[inline]
    pub fn prefetch(&self, low: u32) {
        ngfwd_wire::prefetch(&self.end);
        ngfwd_wire::prefetch(self.word(u64::from(low) / BLOCK));
    }

    /// The whole sequence number of a packet that is not yet authenticated, or None if it is zero
    /// or too old. An extended number is never too old: it is taken for the next one that has this
    /// low half (RFC 4303, appendix A2), and then fails authentication.
    #[inline]
    pub fn guess(&self, low: u32) -> Option<u64> {
        let oldest = self.end.load(Relaxed).saturating_sub(WORDS) * BLOCK;
        let sequence = match self.is_extended {
            true => oldest.checked_add(low.wrapping_sub(oldest as u32).into())?,
            false => low.into(),
        };
        (sequence >= oldest.max(1)).then_some(sequence)
    }

    /// Marks the numbers of authenticated packets, and returns a bit for each that is new, from the
    /// lowest bit up. Any after the first 32 are refused.
    #[inline]
    pub fn accept(&self, sequences: &[u64]) -> u32 {
        let sequences = &sequences[..sequences.len().min(32)];
        let bit = |at: u32| 1u32 << (sequences[at as usize] % BLOCK);
        let mut waiting = ((1u64 << sequences.len()) - 1) as u32;
        let mut accepted = 0;
        while waiting != 0 {
            let block = sequences[waiting.trailing_zeros() as usize] / BLOCK;
            // Number zero is never sent.
            let never = u32::from(block == 0);
            let (mut marks, mut firsts) = (never, 0);
            for at in ones(waiting).filter(|&at| sequences[at as usize] / BLOCK == block) {
                firsts |= u32::from(marks & bit(at) == 0) << at;
                marks |= bit(at);
                waiting &= !(1 << at);
            }
            let seen = if firsts == 0 { 0 } else { self.mark(block, marks) & marks & !never };
            if seen != 0 {
                ones(firsts).filter(|&at| seen & bit(at) != 0).for_each(|at| firsts &= !(1 << at));
            }
            accepted |= firsts;
        }
        accepted
    }

    /// Returns the block's earlier marks: all of them if it is too old.
    #[inline]
    fn mark(&self, block: u64, marks: u32) -> u32 {
        if block >= self.end.load(Acquire) {
            self.end.fetch_max(block + 1, AcqRel);
        }
        // Laps that are 2^32 apart look alike, which can refuse a number but never admit one twice.
        let (word, lap) = (self.word(block), (block / WORDS) << 32);
        let mut old = word.load(Acquire);
        loop {
            // Read after the word: if that is of a later lap, this shows the block to be too old.
            if block + WORDS < self.end.load(Acquire) {
                return u32::MAX;
            }
            let seen = if old >> 32 == lap >> 32 { old as u32 } else { 0 };
            match word.compare_exchange_weak(old, lap | u64::from(seen | marks), AcqRel, Acquire) {
                Ok(_) => return seen,
                Err(newer) => old = newer,
            }
        }
    }

    #[inline]
    fn word(&self, block: u64) -> &AtomicU64 {
        &self.words[(block % WORDS) as usize]
    }
}

/// The places of the bits that are set.
#[inline]
fn ones(mut bits: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(at)
    })
}
