//! Trials at one load each, and the search for the highest load that loses nothing.

use ngfwd_lb::Temper;

use super::flows::Flows;
use super::machine::{Costs, Machine, Tally};

/// In milliseconds. The load rises to its level in the first half of the warm-up, since the flows
/// would otherwise all start in one instant. A loss counts whenever it happens.
pub(crate) const WARM_UP: u64 = 200;
pub(crate) const TRIAL: u64 = 1000;

pub(crate) struct Setting<'a> {
    pub(crate) workers: usize,
    pub(crate) buckets: usize,
    pub(crate) temper: Temper,
    pub(crate) costs: Costs,
    pub(crate) packets: &'a [u32],
    pub(crate) millisecond: u64,
}

impl Setting<'_> {
    /// Offers a `percent` of all workers' time. Gives up at the first loss.
    fn trial(&self, percent: u32, seed: u64) -> Option<Tally> {
        let cores = self.workers as f64 * f64::from(percent) / 100.0;
        let mut flows = Flows::new(cores, self.buckets, self.packets, seed);
        let mut machine = Machine::new(self.workers, self.buckets, self.temper, self.costs);
        for time in 0..WARM_UP + TRIAL {
            if time == WARM_UP {
                machine.lap();
            }
            let level = ((2 * time + 2) as f64 / WARM_UP as f64).min(1.0);
            let span = time * self.millisecond..(time + 1) * self.millisecond;
            flows.play(span, cores * level, |packet| machine.deliver(packet));
            if machine.tally.lost > 0 {
                return None;
            }
        }
        Some(machine.lap())
    }

    /// The trial of the seed whose highest load is the median.
    pub(crate) fn highest<const N: usize>(&self, seeds: [u64; N]) -> Option<Tally> {
        let mut found = std::thread::scope(|scope| {
            seeds.map(|seed| scope.spawn(move || self.bisect(seed))).map(|it| it.join().unwrap())
        });
        found.sort_by_key(|it| it.0);
        found[N / 2].1.take()
    }

    /// To one percent.
    fn bisect(&self, seed: u64) -> (u32, Option<Tally>) {
        let (mut passed, mut failed, mut best) = (0, 100, None);
        while failed - passed > 1 {
            // A trial that fails ends early, so the search leans towards those.
            let percent = failed - ((failed - passed) / 3).max(1);
            match self.trial(percent, seed) {
                Some(tally) => (passed, best) = (percent, Some(tally)),
                None => failed = percent,
            }
        }
        (passed, best)
    }

    pub(crate) const HEADING: &'static str =
        "  useful   p50 µs   p99 µs p99.9 µs  moves/s RSS writes/s  handed off";

    pub(crate) fn row(&self, tally: &Tally) -> String {
        let useful = 100.0 * tally.utilisation(TRIAL * self.millisecond);
        let handed = 100.0 * tally.handed as f64 / tally.served as f64;
        let [p50, p99, p999] =
            [0.5, 0.99, 0.999].map(|share| tally.latency(share) * 1000 / self.millisecond);
        let [moves, rewrites] =
            [tally.moves.len(), tally.rewrites].map(|count| count as u64 * 1000 / TRIAL);
        format!("{useful:7.1}% {p50:8} {p99:8} {p999:8} {moves:8} {rewrites:12} {handed:10.1}%")
    }
}
