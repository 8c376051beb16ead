//! The work-stealing ring. Each worker has a few slots on it, and thieves go round from their own.

use crossbeam_utils::CachePadded;

use crate::sync::{Arc, AtomicU64, Ordering};

/// How many buckets a worker can offer at once. Its slots share a cache line.
pub(crate) const SLOTS: usize = 8;
const EMPTY: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub(crate) bucket: u16,
    /// What the bucket costs, and its owner's load, in the balancer's unit.
    pub(crate) cost: u16,
    pub(crate) load: u16,
}

impl Offer {
    fn word(self) -> u64 {
        1 << 48 | u64::from(self.bucket) << 32 | u64::from(self.cost) << 16 | u64::from(self.load)
    }

    fn of(word: u64) -> Option<Self> {
        let [bucket, cost, load] = [32, 16, 0].map(|shift| (word >> shift) as u16);
        (word != EMPTY).then_some(Self { bucket, cost, load })
    }
}

/// An offer binds its owner until it is withdrawn, and goes to exactly one of owner and thief.
#[derive(Clone)]
pub(crate) struct Offers(Arc<Vec<CachePadded<[AtomicU64; SLOTS]>>>);

impl Offers {
    pub(crate) fn new(workers: usize) -> Self {
        let slots = |_| CachePadded::new(std::array::from_fn(|_| AtomicU64::new(EMPTY)));
        Self(Arc::new((0..workers).map(slots).collect()))
    }

    /// The slot must have been withdrawn.
    pub(crate) fn post(&self, owner: usize, slot: usize, offer: Offer) {
        self.0[owner][slot].store(offer.word(), Ordering::Release);
    }

    /// False if a thief was first.
    pub(crate) fn withdraw(&self, owner: usize, slot: usize) -> bool {
        self.0[owner][slot].swap(EMPTY, Ordering::AcqRel) != EMPTY
    }

    /// Every other worker's offers, each with its owner and slot.
    pub(crate) fn round(&self, thief: usize) -> impl Iterator<Item = (usize, usize, Offer)> {
        (thief + 1..self.0.len()).chain(0..thief).flat_map(move |owner| {
            self.0[owner].iter().enumerate().filter_map(move |(slot, word)| {
                Some((owner, slot, Offer::of(word.load(Ordering::Relaxed))?))
            })
        })
    }

    pub(crate) fn claim(&self, owner: usize, slot: usize, offer: Offer) -> bool {
        let word = &self.0[owner][slot];
        word.compare_exchange(offer.word(), EMPTY, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }
}
