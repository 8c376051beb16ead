//! Matches a flow against the rule set's commonest headers all at once, when it begins. After
//! that, asking whether a rule's addresses and ports fit is a test of one bit.

use crate::rule::{Carrier, Ends, Header, RangeSet};

/// Set for every flow, and shared by the headers that have no bit of their own.
const SHARED_BIT: u8 = 127;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeaderMask(u128);

impl HeaderMask {
    pub(super) const BITS: usize = u128::BITS as usize;
    pub(super) const ALL: Self = Self(u128::MAX);

    pub(super) fn add(&mut self, bit: u8) {
        self.0 |= 1 << bit;
    }

    pub(crate) fn has(self, bit: u8) -> bool {
        self.0 >> bit & 1 != 0
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub(super) fn bits(self) -> impl Iterator<Item = usize> {
        // By halves, since each step on 128 bits takes three times the instructions.
        let half = |mut left: u64, first: usize| {
            std::iter::from_fn(move || {
                let bit = (left != 0).then(|| first + left.trailing_zeros() as usize);
                left &= left.wrapping_sub(1);
                bit
            })
        };
        half(self.0 as u64, 0).chain(half((self.0 >> 64) as u64, 64))
    }
}

#[derive(Debug)]
pub(crate) struct HeaderIndex {
    headers: Vec<Header>,
    bits: Vec<u8>,
    addresses: [Axis; 2],
    ports: [Axis; 2],
    carriers: [u128; 4],
    either_way: u128,
}

/// For each stretch of addresses or ports, where it starts and which headers include it.
#[derive(Debug)]
struct Axis {
    starts: Vec<u128>,
    masks: Vec<u128>,
}

impl Axis {
    fn new<'a>(sets: impl Iterator<Item = &'a RangeSet>) -> Self {
        let mut flips: Vec<_> = sets
            .zip(0..)
            .flat_map(|(set, bit)| set.flips().iter().map(move |&at| (at, bit)))
            .collect();
        flips.sort_unstable();
        let (mut axis, mut mask) = (Self { starts: vec![0], masks: vec![0] }, 0);
        for together in flips.chunk_by(|a, b| a.0 == b.0) {
            together.iter().for_each(|(_, bit)| mask ^= 1u128 << bit);
            axis.starts.push(together[0].0);
            axis.masks.push(mask);
        }
        axis
    }

    fn at(&self, point: u128) -> u128 {
        self.masks[self.starts.partition_point(|&start| start <= point) - 1]
    }
}

impl HeaderIndex {
    /// `uses` has each rule's header, with how much that rule gains from a quick test.
    pub(super) fn new(headers: Vec<Header>, uses: &[(u32, u64)]) -> Self {
        let mut ranked: Vec<(u64, usize)> = (0..headers.len()).map(|index| (0, index)).collect();
        uses.iter().for_each(|&(header, weight)| ranked[header as usize].0 += weight);
        ranked.retain(|&(weight, _)| weight != 0);
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        ranked.truncate(SHARED_BIT.into());

        let mut bits = vec![SHARED_BIT; headers.len()];
        (0..).zip(&ranked).for_each(|(bit, &(_, index))| bits[index] = bit);
        let chosen = || ranked.iter().map(|&(_, index)| &headers[index]);
        let mask_of = |test: &dyn Fn(&Header) -> bool| {
            chosen().rev().fold(0, |mask, h| mask << 1 | u128::from(test(h)))
        };
        Self {
            addresses: [0, 1].map(|end| Axis::new(chosen().map(|header| &*header.addresses[end]))),
            ports: [0, 1].map(|end| Axis::new(chosen().map(|header| &*header.ports[end]))),
            carriers: Carrier::ALL
                .map(|carrier| mask_of(&|header| header.carriers[carrier as usize])),
            either_way: mask_of(&|header| header.either_way),
            headers,
            bits,
        }
    }

    pub(super) fn all(&self) -> &[Header] {
        &self.headers
    }

    pub(super) fn bit(&self, header: u32) -> u8 {
        self.bits[header as usize]
    }

    /// The masks of a flow's two directions; `ends` has the client first.
    pub(crate) fn masks(&self, carrier: Carrier, ends: Ends) -> [HeaderMask; 2] {
        let one_way = |ends: Ends| {
            (0..2).fold(self.carriers[carrier as usize], |mask, end| {
                mask & self.addresses[end].at(ends.addresses[end])
                    & self.ports[end].at(ends.ports[end].into())
            })
        };
        let (forward, back) = (one_way(ends), one_way(ends.reversed()));
        [(forward, back), (back, forward)]
            .map(|(own, other)| HeaderMask(own | other & self.either_way | 1 << SHARED_BIT))
    }

    pub(crate) fn matches(
        &self,
        header: u32,
        mask: HeaderMask,
        carrier: Carrier,
        ends: &Ends,
    ) -> bool {
        match self.bit(header) {
            SHARED_BIT => self.headers[header as usize].matches(carrier, *ends),
            bit => mask.has(bit),
        }
    }
}
