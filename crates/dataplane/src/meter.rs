//! Where a worker's cycles go: to which buckets, and how many to each packet.
//!
//! Reading the counter costs a fifth of what a plain packet does, so only packets with payload to
//! inspect are timed singly. The rest of a poll is shared equally among its other packets.

use ngfwd_wire::cycles;

/// Cell `i` counts packets of up to `FIRST_BOUND << i` cycles, and the last all dearer ones.
pub(crate) const CELLS: usize = 20;
pub(crate) const FIRST_BOUND: u64 = 64;

/// Counts cycles. It decides when work is done and by whom, and never what comes of it.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    pub read: fn() -> u64,
    pub per_millisecond: u64,
}

impl Stopwatch {
    /// By this, nothing is ever slow and nobody is behind.
    pub const STOPPED: Self = Self { read: || 0, per_millisecond: 1_000_000 };

    pub fn of_processor() -> Self {
        Self { read: cycles::now, per_millisecond: cycles::per_millisecond() }
    }

    #[inline]
    pub(crate) fn now(self) -> u64 {
        (self.read)()
    }

    #[inline]
    pub(crate) fn since(self, mark: u64) -> u64 {
        self.now().saturating_sub(mark)
    }

    #[inline]
    pub(crate) fn microseconds(self, count: u64) -> u64 {
        count * self.per_millisecond / 1000
    }
}

#[derive(Clone, Copy, Default)]
struct Use {
    cycles: u64,
    untimed_packets: u64,
}

pub(crate) struct Meter {
    pub(crate) stopwatch: Stopwatch,
    /// The cycles that the worker has been running for, as its last poll ended.
    pub(crate) clock: u64,
    pub(crate) histogram: [u64; CELLS],
    /// Since the last collection: by bucket, and in all.
    buckets: Box<[Use]>,
    untimed: (u64, u64),
    /// In this poll.
    poll: Use,
}

impl Meter {
    pub(crate) fn new(stopwatch: Stopwatch, buckets: usize) -> Self {
        Self {
            stopwatch,
            clock: 0,
            histogram: [0; CELLS],
            buckets: vec![Use::default(); buckets].into(),
            untimed: (0, 0),
            poll: Use::default(),
        }
    }

    /// Counts a packet that is not timed. It must be among those given to [`add`](Self::add).
    #[inline(always)]
    pub(crate) fn count(&mut self, bucket: usize) {
        if let Some(used) = self.buckets.get_mut(bucket) {
            used.untimed_packets += 1;
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, untimed_packets: u64) {
        self.poll.untimed_packets += untimed_packets;
    }

    #[inline]
    pub(crate) fn charge(&mut self, bucket: usize, cycles: u64) {
        self.charge_turn(bucket, cycles);
        self.histogram[cell(cycles)] += 1;
    }

    /// For work that is no one packet's.
    #[inline]
    pub(crate) fn charge_turn(&mut self, bucket: usize, cycles: u64) {
        self.buckets[bucket].cycles += cycles;
        self.poll.cycles += cycles;
    }

    /// Ends a poll in which the worker's own work took `cycles`.
    #[inline]
    pub(crate) fn end_poll(&mut self, cycles: u64) {
        let Use { cycles: timed, untimed_packets } = std::mem::take(&mut self.poll);
        let rest = cycles.saturating_sub(timed);
        if let Some(each) = rest.checked_div(untimed_packets) {
            self.histogram[cell(each)] += untimed_packets;
            self.untimed = (self.untimed.0 + rest, self.untimed.1 + untimed_packets);
        }
    }

    /// Gives each bucket's cycles since the last call, less `toll` for each untimed packet.
    pub(crate) fn collect(&mut self, toll: u64, mut take: impl FnMut(usize, u64)) {
        let (cycles, packets) = std::mem::take(&mut self.untimed);
        let each = cycles.checked_div(packets).unwrap_or(0).saturating_sub(toll);
        for (bucket, used) in self.buckets.iter_mut().enumerate() {
            if used.cycles | used.untimed_packets != 0 {
                take(bucket, used.cycles + each * used.untimed_packets);
                *used = Use::default();
            }
        }
    }
}

#[inline]
fn cell(cycles: u64) -> usize {
    let doublings = u64::BITS - (cycles.saturating_sub(1) / FIRST_BOUND).leading_zeros();
    (doublings as usize).min(CELLS - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timed_packets_pay_their_own_way_and_the_others_share_the_rest() {
        let mut meter = Meter::new(Stopwatch::STOPPED, 4);
        meter.charge(1, 5000);
        [1, 2, 2].into_iter().for_each(|bucket| meter.count(bucket));
        // The fourth was handed off.
        meter.add(4);
        meter.end_poll(5400);
        let mut costs = Vec::new();
        (0..2).for_each(|_| meter.collect(10, |bucket, cycles| costs.push((bucket, cycles))));
        assert_eq!(costs, [(1, 5090), (2, 180)]);
        assert_eq!(meter.histogram[..8], [0, 4, 0, 0, 0, 0, 0, 1]);
        assert_eq!([0, 64, 65, 128, 129, u64::MAX].map(cell), [0, 0, 1, 1, 2, CELLS - 1]);
    }
}
