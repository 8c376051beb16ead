//! Longest-prefix match. The prefixes are flattened into the ranges between their edges, so a
//! lookup is one step by the address's first bits and a short binary search.

/// For the addresses of one family: `u32` or `u128`.
#[derive(Debug)]
pub(crate) struct Prefixes<A> {
    /// Rising, from zero.
    starts: Vec<A>,
    values: Vec<u32>,
    /// By an address's first bits: the range that holds the lowest such address.
    shortcuts: Vec<u32>,
    shift: u32,
}

impl<A: Copy + Ord + Into<u128> + TryFrom<u128>> Prefixes<A> {
    const BITS: u32 = 8 * size_of::<A>() as u32;

    /// `prefixes` are first addresses and lengths, sorted and distinct. `value` is given each one's
    /// place, and the value of the prefix around it. Outside all of them the value is zero.
    pub(crate) fn new(
        prefixes: impl Iterator<Item = (u128, u8)>,
        mut value: impl FnMut(usize, u32) -> u32,
    ) -> Self {
        let mut table =
            Self { starts: Vec::new(), values: Vec::new(), shortcuts: Vec::new(), shift: 0 };
        table.begin(0, 0);
        // The last address and the value of each prefix that is open, innermost last.
        let mut open: Vec<(u128, u32)> = Vec::new();
        for (place, (first, length)) in prefixes.enumerate() {
            table.close(&mut open, |last| last < first);
            let own = value(place, open.last().map_or(0, |outer| outer.1));
            let hosts = u128::MAX.unbounded_shr(128 - Self::BITS + u32::from(length));
            open.push((first | hosts, own));
            table.begin(first, own);
        }
        table.close(&mut open, |_| true);
        let bits = table.starts.len().ilog2().clamp(1, 20);
        table.shift = Self::BITS - bits;
        let holder =
            |top: u128| table.starts.partition_point(|&start| start.into() <= top << table.shift);
        let shortcuts = (0..1 << bits).map(holder).chain([table.starts.len()]);
        table.shortcuts = shortcuts.map(|after| after as u32 - 1).collect();
        table
    }

    fn close(&mut self, open: &mut Vec<(u128, u32)>, is_over: impl Fn(u128) -> bool) {
        while let Some((last, _)) = open.pop_if(|inner| is_over(inner.0)) {
            if let Some(next) = last.checked_add(1) {
                self.begin(next, open.last().map_or(0, |outer| outer.1));
            }
        }
    }

    fn begin(&mut self, start: u128, value: u32) {
        let Ok(start) = A::try_from(start) else { return };
        if self.starts.pop_if(|last| *last == start).is_some() {
            self.values.pop();
        }
        if self.values.last() != Some(&value) {
            self.starts.push(start);
            self.values.push(value);
        }
    }

    #[inline]
    pub(crate) fn get(&self, address: A) -> u32 {
        let top = (address.into() >> self.shift) as usize;
        let (first, last) = (self.shortcuts[top] as usize, self.shortcuts[top + 1] as usize);
        self.values
            [first + self.starts[first + 1..=last].partition_point(|&start| start <= address)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees_with_a_plain_search<A: Copy + Ord + Into<u128> + TryFrom<u128>>() {
        let (mut random, bits) = (fastrand::Rng::with_seed(1), Prefixes::<A>::BITS);
        let top = u128::MAX >> (128 - bits);
        let hosts = |length: u8| top.unbounded_shr(length.into());
        for count in [0, 1, 2, 5, 40, 400] {
            let seeds = [0, top, random.u128(..=top), random.u128(..=top)];
            let mut near = || {
                (
                    seeds[random.usize(..4)] ^ random.u128(..=top) >> random.u32(..bits),
                    random.u8(..=bits as u8),
                )
            };
            let mut all =
                Vec::from_iter((0..count).map(|_| near()).map(|(it, n)| (it & !hosts(n), n)));
            all.sort_unstable();
            all.dedup();
            let longest = |address: u128, most: u8| {
                let covers = |&(first, n): &(u128, u8)| n < most && address & !hosts(n) == first;
                all.iter().rposition(covers).map_or(0, |place| place as u32 + 1)
            };
            let table = Prefixes::<A>::new(all.iter().copied(), |place, outer| {
                assert_eq!(outer, longest(all[place].0, all[place].1));
                place as u32 + 1
            });
            let edges = all.iter().flat_map(|&(first, n)| [first, first | hosts(n)]).chain(seeds);
            for address in
                edges.flat_map(|it| [it.wrapping_sub(1) & top, it, it.wrapping_add(1) & top])
            {
                assert_eq!(
                    table.get(A::try_from(address).ok().unwrap()),
                    longest(address, u8::MAX)
                );
            }
        }
    }

    #[test]
    fn finds_the_longest_prefix_in_both_families() {
        agrees_with_a_plain_search::<u32>();
        agrees_with_a_plain_search::<u128>();
    }
}
