//! Maps hashes to positions by linear probing. It is never more than three quarters full, so probes
//! are short and always end.

use std::hint::select_unpredictable;

use ngfwd_wire::prefetch_bytes;

const SMALLEST: usize = 64;
const GLANCE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot {
    hash: u32,
    at: u32,
}

const EMPTY: Slot = Slot { hash: 0, at: u32::MAX };

pub(super) struct Index {
    /// A power of two in length.
    slots: Box<[Slot]>,
    used: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self { slots: Box::new([EMPTY; SMALLEST]), used: 0 }
    }
}

impl Index {
    #[inline(always)]
    fn wrap(&self, place: usize) -> usize {
        place & (self.slots.len() - 1)
    }

    /// The first place on `hash`'s path that is empty or `wanted`.
    #[inline(always)]
    fn probe(&self, hash: u32, wanted: impl Fn(Slot) -> bool) -> usize {
        let mut place = self.wrap(hash as usize);
        while self.slots[place].at != EMPTY.at && !wanted(self.slots[place]) {
            place = self.wrap(place + 1);
        }
        place
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, hash: u32) {
        let first = self.slots.as_ptr().wrapping_add(self.wrap(hash as usize));
        prefetch_bytes(first.cast(), GLANCE * size_of::<Slot>());
    }

    /// The position in some slot that has `hash`. How far a probe goes cannot be predicted, so
    /// the first few slots are compared without a branch.
    #[inline(always)]
    pub(super) fn guess(&self, hash: u32) -> Option<usize> {
        let near = self.slots[self.wrap(hash as usize)..].first_chunk::<GLANCE>();
        let pick = |at, slot: &Slot| select_unpredictable(slot.hash == hash, slot.at, at);
        match near.map(|slots| slots.iter().fold(EMPTY.at, pick)) {
            Some(at) if at != EMPTY.at => Some(at as usize),
            _ => self.find(hash, |_| true),
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u32, matches: impl Fn(usize) -> bool) -> Option<usize> {
        let place = self.probe(hash, |slot| slot.hash == hash && matches(slot.at as usize));
        let at = self.slots[place].at;
        (at != EMPTY.at).then_some(at as usize)
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: u32, at: usize) {
        self.used += 1;
        if 4 * self.used > 3 * self.slots.len() {
            self.resize(2 * self.slots.len());
        }
        self.place(Slot { hash, at: at as u32 });
    }

    #[inline]
    pub(super) fn repoint(&mut self, hash: u32, from: usize, to: usize) {
        self.slots[self.probe(hash, |slot| slot == Slot { hash, at: from as u32 })].at = to as u32;
    }

    /// Shifts later slots back over the hole, so that there are no tombstones to pile up.
    pub(super) fn remove(&mut self, hash: u32, at: usize) {
        let mut hole = self.probe(hash, |slot| slot == Slot { hash, at: at as u32 });
        let mut place = self.wrap(hole + 1);
        while self.slots[place] != EMPTY {
            let from_home = self.wrap(place.wrapping_sub(self.slots[place].hash as usize));
            if from_home >= self.wrap(place.wrapping_sub(hole)) {
                self.slots[hole] = self.slots[place];
                hole = place;
            }
            place = self.wrap(place + 1);
        }
        self.slots[hole] = EMPTY;
        self.used -= 1;
        if self.slots.len() > SMALLEST.max(16 * self.used) {
            self.resize(self.slots.len() / 2);
        }
    }

    #[inline]
    fn place(&mut self, slot: Slot) {
        self.slots[self.probe(slot.hash, |_| false)] = slot;
    }

    #[cold]
    fn resize(&mut self, length: usize) {
        let old = std::mem::replace(&mut self.slots, vec![EMPTY; length].into());
        old.iter().filter(|&&slot| slot != EMPTY).for_each(|&slot| self.place(slot));
    }
}
