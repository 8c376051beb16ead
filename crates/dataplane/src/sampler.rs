//! Picks the drops that are reported although no log asks for them. It bounds what a flood costs,
//! and keeps one sender from using up everybody's share.

use ngfwd_wire::Time;

const WINDOW_NANOS: u64 = 100_000_000;
/// In one window: in all, and from the senders that share a slot.
const MOST: u16 = 1000;
const MOST_BY_SLOT: u8 = 50;

pub(crate) struct Sampler {
    window: u64,
    taken: u16,
    taken_by_slot: [u8; 256],
}

impl Sampler {
    pub(crate) fn new() -> Self {
        Self { window: 0, taken: 0, taken_by_slot: [0; 256] }
    }

    pub(crate) fn takes(&mut self, source: u128, now: Time) -> bool {
        let window = now.nanos() / WINDOW_NANOS;
        if window > self.window {
            *self = Self { window, ..Self::new() };
        }
        // Hosts of one /24 never share a slot.
        let slot = source.to_ne_bytes().into_iter().fold(0, |slot, byte| slot ^ byte);
        let own = &mut self.taken_by_slot[usize::from(slot)];
        let takes = *own < MOST_BY_SLOT && self.taken < MOST;
        *own += u8::from(takes);
        self.taken += u16::from(takes);
        takes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_its_own_share_and_many_floods_get_a_bounded_one() {
        let mut sampler = Sampler::new();
        let mut taken = |source, second| {
            (0..500).filter(|_| sampler.takes(source, Time::from_secs(second))).count()
        };
        assert_eq!([taken(1, 1), taken(1, 1), taken(2, 1), taken(1, 2)], [50, 0, 50, 50]);
        assert_eq!((0..200).map(|source| taken(source, 3)).sum::<usize>(), 1000);
    }
}
