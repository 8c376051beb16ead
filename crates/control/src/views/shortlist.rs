//! The first few of very many, in memory for only twice as many.

use ngfwd_api::Limit;

pub(super) struct Shortlist<T, K> {
    kept: Vec<T>,
    limit: usize,
    offered: u64,
    /// The lowest comes first.
    key: fn(&T) -> K,
}

impl<T, K: Ord> Shortlist<T, K> {
    pub(super) fn new(limit: Limit, key: fn(&T) -> K) -> Self {
        Self { kept: Vec::new(), limit: limit.get(), offered: 0, key }
    }

    pub(super) fn offer(&mut self, item: T) {
        self.offered += 1;
        self.kept.push(item);
        if self.kept.len() >= 2 * self.limit {
            self.kept.select_nth_unstable_by_key(self.limit, self.key);
            self.kept.truncate(self.limit);
        }
    }

    /// How many were offered, and the first of them in order.
    pub(super) fn finish(mut self) -> (u64, Vec<T>) {
        self.kept.sort_unstable_by_key(self.key);
        self.kept.truncate(self.limit);
        (self.offered, self.kept)
    }
}

pub(crate) fn first<T, K: Ord>(
    all: impl Iterator<Item = T>,
    limit: Limit,
    key: fn(&T) -> K,
) -> (u64, Vec<T>) {
    let mut list = Shortlist::new(limit, key);
    all.for_each(|item| list.offer(item));
    list.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_lowest_in_order_and_never_holds_many_more() {
        for limit in [0, 1, 7, 1000, 2000] {
            let mut list = Shortlist::new(limit.try_into().unwrap(), |&number: &usize| number);
            for number in 0..1000 {
                list.offer(number * 617 % 1000);
                assert!(list.kept.len() <= 2 * limit);
            }
            assert_eq!(list.finish(), (1000, Vec::from_iter(0..limit.min(1000))));
        }
    }
}
