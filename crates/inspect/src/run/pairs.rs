//! Which pairs of bytes a buffer may hold, so that one pass over it dismisses most of the many
//! short needles that would each need their own.

use crate::rule::Needle;

const SLOTS: usize = 1 << 13;

pub(super) struct Pairs([bool; SLOTS]);

impl Pairs {
    /// With fewer needles, searching for each is quicker.
    pub(super) const WORTHWHILE: usize = 16;

    #[inline]
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut pairs = Self([false; SLOTS]);
        bytes.array_windows().for_each(|&pair| pairs.0[slot(pair)] = true);
        pairs
    }

    /// False only if no occurrence of `needle` has its last two bytes in the buffer.
    pub(super) fn may_end(&self, needle: &Needle) -> bool {
        needle.bytes().last_chunk().is_none_or(|&pair| self.0[slot(pair)])
    }
}

/// The same for either case of a letter.
#[inline]
fn slot(pair: [u8; 2]) -> usize {
    usize::from(
        (u16::from_le_bytes(pair) | 0x2020).wrapping_mul(0x9e37) >> (u16::BITS - SLOTS.ilog2()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dismisses_most_absent_needles_and_none_that_is_there() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes = Vec::from_iter((0..500).map(|_| random.u8(..)));
        let pairs = Pairs::of(&bytes);
        for there in (1..4).flat_map(|length| bytes.windows(length)) {
            let mut needle = Needle::new(there.into()).unwrap();
            assert!(pairs.may_end(&needle));
            needle.ignore_case();
            assert!(pairs.may_end(&needle));
        }
        let other = |_| Needle::new(vec![random.u8(..), random.u8(..)]).unwrap();
        assert!((0..1000).map(other).filter(|needle| pairs.may_end(needle)).count() < 150);
    }
}
