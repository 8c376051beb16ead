/// The worker that owns `bucket` at start. A NIC's RSS table should say the same.
pub const fn first_owner(bucket: usize, workers: usize) -> usize {
    bucket % workers
}

/// A bucket is boxed so that all of its state can change hands as one pointer.
enum Place<B> {
    Here(Box<B>),
    With(usize),
}

/// One worker's view of all buckets: the state of its own, and the owners of the rest.
pub struct Buckets<B> {
    places: Box<[Place<B>]>,
    owned: usize,
}

impl<B: Default> Buckets<B> {
    /// The share of `count` empty buckets that falls to `worker`.
    pub fn new(count: usize, worker: usize, workers: usize) -> Self {
        let place = |bucket| match first_owner(bucket, workers) {
            owner if owner == worker => Place::Here(Box::default()),
            owner => Place::With(owner),
        };
        let owned = (0..count).filter(|&bucket| first_owner(bucket, workers) == worker).count();
        Self { places: (0..count).map(place).collect(), owned }
    }
}

impl<B> Buckets<B> {
    /// The bucket's state, or the worker that has it. `bucket` must be below the count.
    #[inline(always)]
    pub fn get(&mut self, bucket: usize) -> Result<&mut B, usize> {
        match &mut self.places[bucket] {
            Place::Here(state) => Ok(state),
            Place::With(owner) => Err(*owner),
        }
    }

    /// How many are here.
    #[inline]
    pub fn owned(&self) -> usize {
        self.owned
    }

    pub fn put(&mut self, bucket: usize, state: Box<B>) {
        self.owned += 1;
        let before = std::mem::replace(&mut self.places[bucket], Place::Here(state));
        debug_assert!(matches!(before, Place::With(_)), "a bucket has one state");
    }

    /// Notes that `owner` has the bucket, and returns its state if that was here.
    pub fn cede(&mut self, bucket: usize, owner: usize) -> Option<Box<B>> {
        let Place::Here(state) = std::mem::replace(&mut self.places[bucket], Place::With(owner))
        else {
            return None;
        };
        self.owned -= 1;
        Some(state)
    }

    /// This worker's buckets, from `first` round to the one before it.
    pub fn owned_from(&mut self, first: usize) -> impl Iterator<Item = &mut B> {
        let (before, after) = self.places.split_at_mut(first);
        after.iter_mut().chain(before).filter_map(|place| match place {
            Place::Here(state) => Some(&mut **state),
            Place::With(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bucket_has_one_owner_that_all_agree_on() {
        let mut views: Vec<Buckets<u8>> = (0..3).map(|me| Buckets::new(8, me, 3)).collect();
        for bucket in 0..8 {
            for (me, view) in views.iter_mut().enumerate() {
                assert_eq!(view.get(bucket).map_or_else(|owner| owner, |_| me), bucket % 3);
            }
        }
        *views[1].get(7).unwrap() = 1;
        assert_eq!(views[1].owned_from(5).map(|state| *state).collect::<Vec<_>>(), [1, 0, 0]);
    }
}
