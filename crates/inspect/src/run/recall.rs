//! Remembers what scans found in the values that recur from one message to the next, such as a
//! browser's name and the order of its headers. Those are full of near misses, and dear to scan.

use arrayvec::ArrayVec;

const SLOTS: usize = 1024;
const MAX_VALUE: usize = 320;
const MAX_HITS: usize = 12;

/// In this order, a short value lies in the cache line after its hits.
#[derive(Clone, Debug, Default)]
#[repr(C, align(64))]
struct Slot {
    scanner: Option<u32>,
    /// Each literal, and where it ends.
    hits: ArrayVec<(u16, u16), MAX_HITS>,
    value: ArrayVec<u8, MAX_VALUE>,
}

/// A value takes its slot from the one before, so a sender can only make others cost their scan.
#[derive(Debug)]
pub(super) struct Recall {
    slots: Box<[Slot]>,
    hasher: ahash::RandomState,
}

impl Recall {
    pub(super) fn new() -> Self {
        Self { slots: vec![Slot::default(); SLOTS].into(), hasher: ahash::RandomState::new() }
    }

    fn place(&self, scanner: u32, value: &[u8]) -> usize {
        self.hasher.hash_one((scanner, value)) as usize % SLOTS
    }

    pub(super) fn get(&self, scanner: u32, value: &[u8]) -> Option<&[(u16, u16)]> {
        let slot = &self.slots[self.place(scanner, value)];
        (slot.scanner == Some(scanner) && *slot.value == *value).then_some(&slot.hits)
    }

    /// Does nothing if either the value or its hits do not fit.
    pub(super) fn put(
        &mut self,
        scanner: u32,
        value: &[u8],
        hits: impl Iterator<Item = (u32, u64)>,
    ) {
        let Ok(kept) = value.try_into() else { return };
        let mut slot = Slot { scanner: Some(scanner), hits: ArrayVec::new(), value: kept };
        for (literal, end) in hits {
            let Ok(literal) = literal.try_into() else { return };
            let Ok(()) = slot.hits.try_push((literal, end as u16)) else { return };
        }
        self.slots[self.place(scanner, value)] = slot;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_all_that_was_found_in_that_very_value_or_nothing() {
        let (mut recall, mut recalled) = (Recall::new(), 0);
        let hits = |scanner: u32, number: u32| {
            (0..number % 20).map(move |hit| (number * 20 + hit + scanner, u64::from(hit)))
        };
        let value = |number: u32| format!("{number:0width$}", width = number as usize % 400);
        let cases = || (0..4000).flat_map(|number| [(0, number), (1, number)]);
        for (scanner, number) in cases().rev() {
            recall.put(scanner, value(number).as_bytes(), hits(scanner, number));
        }
        for (scanner, number) in cases() {
            if let Some(found) = recall.get(scanner, value(number).as_bytes()) {
                let found = found.iter().map(|&(literal, end)| (literal.into(), end.into()));
                assert!(found.eq(hits(scanner, number)), "{number}");
                recalled += 1;
            }
        }
        assert!(recalled > SLOTS / 2);
    }
}
