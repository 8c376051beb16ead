//! A timer wheel of one-second slots, threaded through the table's entries.
//!
//! An entry is filed no later than its deadline; one that comes round early is filed again.
//! Evictable entries have slots of their own, so that the oldest is found at once.

use super::{Entry, Pages, Second};

const SLOTS: u32 = u64::BITS;

/// An entry's place in a circular list.
#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    previous: u32,
    next: u32,
    /// Its second modulo `SLOTS`, plus `SLOTS` if it is evictable.
    slot: u8,
}

impl Links {
    #[inline]
    pub(super) fn next(&self) -> usize {
        self.next as usize
    }

    #[inline]
    pub(super) fn is_evictable(&self) -> bool {
        u32::from(self.slot) >= SLOTS
    }
}

pub(super) struct Wheel {
    /// The oldest entry of each occupied slot.
    heads: [u32; 2 * SLOTS as usize],
    /// A bit for each slot.
    occupied: u128,
    /// The second whose slots are emptied next.
    hand: Second,
}

impl Default for Wheel {
    fn default() -> Self {
        Self { heads: [0; 2 * SLOTS as usize], occupied: 0, hand: 0 }
    }
}

impl Wheel {
    #[inline]
    fn head(&self, slot: u32) -> Option<usize> {
        (self.occupied >> slot & 1 == 1).then(|| self.heads[slot as usize] as usize)
    }

    pub(super) fn file<T>(&mut self, entries: &mut Pages<Entry<T>>, at: usize, evictable: bool) {
        let second = entries[at].deadline.clamp(self.hand, self.hand + SLOTS - 1);
        let slot = second % SLOTS + if evictable { SLOTS } else { 0 };
        let (previous, next) = match self.head(slot) {
            Some(head) => (entries[head].links.previous, head as u32),
            None => {
                self.heads[slot as usize] = at as u32;
                self.occupied |= 1 << slot;
                (at as u32, at as u32)
            }
        };
        entries[at].links = Links { previous, next, slot: slot as u8 };
        entries[previous as usize].links.next = at as u32;
        entries[next as usize].links.previous = at as u32;
    }

    pub(super) fn unfile<T>(&mut self, entries: &mut Pages<Entry<T>>, at: usize) {
        let Links { previous, next, slot } = entries[at].links;
        entries[previous as usize].links.next = next;
        entries[next as usize].links.previous = previous;
        if next as usize == at {
            self.occupied &= !(1 << slot);
        } else if self.head(slot.into()) == Some(at) {
            self.heads[usize::from(slot)] = next;
        }
    }

    /// Follows a filed entry that has moved.
    pub(super) fn repoint<T>(&mut self, entries: &mut Pages<Entry<T>>, from: usize, to: usize) {
        let Links { previous, next, slot } = entries[to].links;
        let moved = |at: u32| if at as usize == from { to } else { at as usize };
        entries[moved(previous)].links.next = to as u32;
        entries[moved(next)].links.previous = to as u32;
        if self.head(slot.into()) == Some(from) {
            self.heads[usize::from(slot)] = to as u32;
        }
    }

    /// Turns the hand until it meets an entry, which the caller must remove or file again.
    #[inline]
    pub(super) fn due(&mut self, now: Second) -> Option<usize> {
        // After a leap in time, one turn visits everything.
        self.hand = self.hand.max(now.saturating_sub(SLOTS - 1));
        while self.hand <= now {
            let slot = self.hand % SLOTS;
            if let Some(at) = self.head(slot).or(self.head(slot + SLOTS)) {
                return Some(at);
            }
            self.hand += 1;
        }
        None
    }

    pub(super) fn first_evictable(&self) -> Option<usize> {
        let ahead = ((self.occupied >> SLOTS) as u64).rotate_right(self.hand).trailing_zeros();
        self.head(SLOTS + (self.hand + ahead) % SLOTS)
    }
}
