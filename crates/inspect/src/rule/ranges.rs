/// A set of addresses or ports, as the sorted points at which membership flips.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RangeSet(Vec<u128>);

impl RangeSet {
    pub(crate) fn all() -> Self {
        Self(vec![0])
    }

    /// The union of inclusive ranges, in any order.
    pub(crate) fn from_ranges(mut ranges: Vec<(u128, u128)>) -> Self {
        ranges.sort_unstable();
        let mut flips = Vec::with_capacity(ranges.len() * 2);
        for (first, last) in ranges {
            let mut after = last.checked_add(1);
            match flips.last() {
                Some(&end) if first <= end => {
                    flips.pop();
                    after = after.map(|after| after.max(end));
                }
                _ => flips.push(first),
            }
            match after {
                Some(after) => flips.push(after),
                None => break,
            }
        }
        Self(flips)
    }

    pub(crate) fn contains(&self, point: u128) -> bool {
        self.0.partition_point(|&flip| flip <= point) % 2 == 1
    }

    /// Some points from `first` to `last` are members, and some are not.
    pub(crate) fn changes_within(&self, first: u128, last: u128) -> bool {
        self.0.get(self.0.partition_point(|&flip| flip <= first)).is_some_and(|&flip| flip <= last)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn flips(&self) -> &[u128] {
        &self.0
    }

    /// Inclusive, in order.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (u128, u128)> {
        self.0.chunks(2).map(|pair| (pair[0], pair.get(1).map_or(u128::MAX, |after| after - 1)))
    }

    pub(crate) fn complement(mut self) -> Self {
        if self.0.first() == Some(&0) {
            self.0.remove(0);
        } else {
            self.0.insert(0, 0);
        }
        self
    }

    pub(crate) fn without(self, other: &Self) -> Self {
        if other.is_empty() {
            return self;
        }
        Self::from_ranges(self.complement().ranges().chain(other.ranges()).collect()).complement()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_ranges_it_was_made_from() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut some = || -> Vec<(u128, u128)> {
            let range = |first: u128, len| (first, if len == 9 { u128::MAX } else { first + len });
            (0..random.usize(..5)).map(|_| range(random.u128(..30), random.u128(..10))).collect()
        };
        for _ in 0..500 {
            let (kept, removed) = (some(), some());
            let set = RangeSet::from_ranges(kept.clone())
                .without(&RangeSet::from_ranges(removed.clone()));
            for point in (0..45).chain([u128::MAX]) {
                let within =
                    |ranges: &[(u128, u128)]| ranges.iter().any(|r| (r.0..=r.1).contains(&point));
                assert_eq!(set.contains(point), within(&kept) && !within(&removed));
            }
        }
    }
}
