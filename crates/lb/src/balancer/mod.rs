//! Measures what each bucket costs, and decides which to offer and which to steal.
//!
//! Loads and costs are shares of one core. Time is in cycles, from any clock of the caller's.
//!
//! A load is an average, so it shows a surge late, and it stops at one however much is asked of the
//! worker. So it also matters how long ago a worker last had nothing to do.

mod trade;

use std::mem::take;

use crate::offers::{Offers, SLOTS};
use crate::sync::{Arc, AtomicU32, Ordering::Relaxed};
use crate::{Buckets, Exchange, Steering, Temper, first_owner};

/// A pinned bucket's packets are held until its last home has drained its queue, and must then be
/// caught up with. While any worker is full that may take long, so pinned buckets may cost `PINNED`
/// together, or as much as brings the load to `SPARE`.
const PINNED: f32 = 0.1;
const SPARE: f32 = 0.6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tenure {
    Coming,
    Here,
    /// It stays until a NIC delivers it here.
    Pinned,
}

#[derive(Clone, Copy)]
struct Holding {
    bucket: usize,
    tenure: Tenure,
    cost: f32,
    since: u64,
}

/// One worker's share of the decisions.
pub struct Balancer {
    me: usize,
    temper: Temper,
    offers: Offers,
    /// Each worker's load, as the bits of a float. All are read together, so they share lines.
    loads: Arc<[AtomicU32]>,
    steering: std::sync::Arc<Steering>,
    holdings: Vec<Holding>,
    /// The buckets in this worker's slots.
    offered: Vec<usize>,
    /// Since the last review: cycles by bucket, for all buckets, and in all.
    spent: Box<[u64]>,
    charged: u64,
    busy: u64,
    reviewed: Option<u64>,
    /// The load that belongs to no bucket.
    overhead: f32,
    load: f32,
    /// When the worker last had time to spare, and when it last lost a bucket.
    rested: u64,
    shed: u64,
    /// When the averages will have caught up with what it last stole.
    settled: u64,
    /// Until when its idle time says nothing, because it has had to wait for other workers.
    wary: u64,
}

impl Balancer {
    pub fn team(
        workers: usize,
        buckets: usize,
        temper: Temper,
        steering: &std::sync::Arc<Steering>,
    ) -> Vec<Self> {
        let offers = Offers::new(workers);
        let loads = Arc::from_iter((0..workers).map(|_| AtomicU32::new(0)));
        let holding = |bucket| Holding { bucket, tenure: Tenure::Here, cost: 0.0, since: 0 };
        let member = |me| Self {
            me,
            temper,
            offers: offers.clone(),
            loads: Arc::clone(&loads),
            steering: steering.clone(),
            holdings: (0..buckets)
                .filter(|&it| first_owner(it, workers) == me)
                .map(holding)
                .collect(),
            offered: Vec::with_capacity(SLOTS),
            spent: vec![0; buckets].into(),
            charged: 0,
            busy: 0,
            reviewed: None,
            overhead: 0.0,
            load: 0.0,
            rested: 0,
            shed: 0,
            settled: 0,
            wary: 0,
        };
        (0..workers).map(member).collect()
    }

    /// Counts cycles that the worker has spent on its own work, for a bucket or not.
    #[inline]
    pub fn add_busy(&mut self, cycles: u64) {
        self.busy += cycles;
    }

    /// Puts some of those down to a bucket.
    #[inline]
    pub fn charge(&mut self, bucket: usize, cycles: u64) {
        self.spent[bucket] += cycles;
        self.charged += cycles;
    }

    #[inline]
    pub fn is_due(&self, now: u64) -> bool {
        self.reviewed.is_none_or(|then| now.saturating_sub(then) >= self.temper.period)
    }

    /// Of late, with the buckets that are on their way counted at their new owners.
    pub fn load(&self) -> f32 {
        self.load
    }

    /// The other worker with the least load, and that load. One with no time to spare shows as full.
    pub fn idlest(&self) -> Option<(usize, f32)> {
        let others = (self.me + 1..self.loads.len()).chain(0..self.me);
        others.map(|worker| (worker, self.load_of(worker))).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Ends a period: renews this worker's offers, or takes up those of others.
    pub fn review<B, M>(
        &mut self,
        now: u64,
        buckets: &mut Buckets<B>,
        exchange: &mut Exchange<B, M>,
    ) {
        let elapsed = self.reviewed.replace(now).map_or(0, |then| now.saturating_sub(then));
        // What passes between two polls is not counted as busy, and is no rest either.
        if self.busy <= elapsed - elapsed / 12 {
            self.rested = now;
        }
        if exchange.is_blocked() {
            self.wary = now + self.temper.wariness;
        }
        self.measure(now, elapsed, buckets);
        for (slot, bucket) in self.offered.drain(..).enumerate() {
            if !self.offers.withdraw(self.me, slot) {
                self.holdings.retain(|holding| holding.bucket != bucket);
                self.shed = now;
            }
        }
        self.load = self.overhead + self.holdings.iter().map(|it| it.cost).sum::<f32>();

        let Temper { calm, patience, behind, ceiling, .. } = self.temper;
        let is_waiting = self.holdings.iter().any(|it| it.tenure == Tenure::Coming);
        let has_time = now.saturating_sub(self.rested) <= calm && now >= self.settled;
        if has_time && !is_waiting {
            self.steal(now, exchange);
        }
        // A bucket that has been taken needs a while to go, so patience starts again.
        let is_swamped = now.saturating_sub(self.rested.max(self.shed)) > patience;
        let is_free = has_time && now >= self.wary;
        let shown = if is_free { self.load } else { self.load.max(ceiling.min(1.0)) };
        self.loads[self.me].store(shown.to_bits(), Relaxed);
        if is_swamped || self.load > behind {
            self.offer_relief(now, is_swamped);
        }
        self.offer_homecomings(now);
    }

    /// A bucket that has long been here while its packets arrive elsewhere. It is not offered
    /// again until [`unpin`](Self::unpin).
    pub fn pin_lasting(&mut self, now: u64) -> Option<usize> {
        let pinned = self.holdings.iter().filter(|it| it.tenure == Tenure::Pinned);
        let is_quick = (0..self.loads.len()).all(|it| self.load_of(it) < self.temper.ceiling);
        let allowed = if is_quick { 1.0 } else { PINNED.max(SPARE - self.load) };
        let room = allowed - pinned.map(|it| it.cost).sum::<f32>();
        let lasting = self.holdings.iter_mut().find(|it| {
            it.tenure == Tenure::Here
                && it.cost <= room
                && now.saturating_sub(it.since) >= self.temper.lasting
                && self.steering.home(it.bucket) != self.me
                && !self.offered.contains(&it.bucket)
        })?;
        lasting.tenure = Tenure::Pinned;
        Some(lasting.bucket)
    }

    pub fn unpin(&mut self, bucket: usize) {
        let pinned = self.holdings.iter_mut().filter(|it| it.bucket == bucket);
        pinned.for_each(|it| it.tenure = Tenure::Here);
    }

    fn load_of(&self, worker: usize) -> f32 {
        f32::from_bits(self.loads[worker].load(Relaxed))
    }

    fn measure<B>(&mut self, now: u64, elapsed: u64, buckets: &mut Buckets<B>) {
        let elapsed = elapsed.max(1) as f32;
        let weight = elapsed / (elapsed + self.temper.memory as f32);
        let blend = |mean: &mut f32, cycles: u64| {
            *mean += weight * ((cycles as f32 / elapsed).min(1.0) - *mean);
        };
        for holding in &mut self.holdings {
            let spent = take(&mut self.spent[holding.bucket]);
            if holding.tenure != Tenure::Coming {
                let before = holding.cost;
                blend(&mut holding.cost, spent);
                // What is held for a pinned bucket has yet to be paid for.
                if holding.tenure == Tenure::Pinned && self.steering.home(holding.bucket) == self.me
                {
                    holding.cost = holding.cost.max(before);
                }
            } else if buckets.get(holding.bucket).is_ok() {
                (holding.tenure, holding.since) = (Tenure::Here, now);
            }
        }
        blend(&mut self.overhead, take(&mut self.busy).saturating_sub(take(&mut self.charged)));
    }
}
