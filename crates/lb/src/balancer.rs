//! Measures what each bucket costs, and decides which to offer and which to steal.
//!
//! Loads and costs are shares of one core. Time is in cycles, from any clock of the caller's.

use crossbeam_utils::CachePadded;

use crate::offers::{Offer, Offers, SLOTS};
use crate::sync::{Arc, AtomicU32, Ordering::Relaxed};
use crate::{Buckets, Exchange, Steering, first_owner};

/// A whole core, on the ring.
const UNIT: f32 = 16384.0;
/// How many periods a cost is averaged over.
const MEMORY: f32 = 8.0;
/// A bucket goes back to where its packets arrive if the load there then stays below this.
const COMFORTABLE: f32 = 0.7;

/// How readily buckets move.
#[derive(Clone, Copy, Debug)]
pub struct Temper {
    /// Cycles between two reviews.
    period: u64,
    /// The least that a bucket stays with a new owner, and how long makes a move a lasting one.
    stay: u64,
    lasting: u64,
    /// A worker with more load than this offers buckets.
    behind: f32,
    /// A thief must end up this much below the load that the owner had.
    margin: f32,
    /// A bucket that costs less is not worth a move.
    least_cost: f32,
}

impl Temper {
    pub fn steady(cycles_per_millisecond: u64) -> Self {
        let [period, stay, lasting] = [1, 50, 1000].map(|ms| ms * cycles_per_millisecond);
        Self { period, stay, lasting, behind: 0.9, margin: 0.05, least_cost: 0.002 }
    }

    /// Measures, and moves nothing.
    pub fn fixed(cycles_per_millisecond: u64) -> Self {
        Self { behind: f32::INFINITY, ..Self::steady(cycles_per_millisecond) }
    }

    /// Moves buckets all the time and for no reason, to show that moving is safe.
    pub fn restless() -> Self {
        let any = f32::NEG_INFINITY;
        Self { period: 0, stay: 1, lasting: 0, behind: any, margin: any, least_cost: any }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tenure {
    Coming,
    Here,
    /// It stays until a NIC delivers it here.
    Pinned,
}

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
    /// Each worker's load, as the bits of a float.
    loads: Arc<Vec<CachePadded<AtomicU32>>>,
    steering: std::sync::Arc<Steering>,
    holdings: Vec<Holding>,
    /// The buckets in this worker's slots.
    offered: Vec<usize>,
    /// Since the last review: cycles by bucket, and in all.
    spent: Box<[u64]>,
    busy: u64,
    reviewed: Option<u64>,
    /// The load that belongs to no bucket.
    overhead: f32,
    load: f32,
}

impl Balancer {
    pub fn team(
        workers: usize,
        buckets: usize,
        temper: Temper,
        steering: &std::sync::Arc<Steering>,
    ) -> Vec<Self> {
        let offers = Offers::new(workers);
        let loads = Arc::new(Vec::from_iter((0..workers).map(|_| AtomicU32::new(0).into())));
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
            busy: 0,
            reviewed: None,
            overhead: 0.0,
            load: 0.0,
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
    }

    #[inline]
    pub fn is_due(&self, now: u64) -> bool {
        self.reviewed.is_none_or(|then| now.saturating_sub(then) >= self.temper.period)
    }

    /// Of late, with the buckets that are on their way counted at their new owners.
    pub fn load(&self) -> f32 {
        self.load
    }

    /// The other worker with the least load, and that load.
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
        self.measure(now, elapsed, buckets);
        for (slot, bucket) in self.offered.drain(..).enumerate() {
            if !self.offers.withdraw(self.me, slot) {
                self.holdings.retain(|holding| holding.bucket != bucket);
            }
        }
        self.load = self.overhead + self.holdings.iter().map(|it| it.cost).sum::<f32>();
        self.steal(now, exchange);
        self.offer(now);
        self.loads[self.me].store(self.load.to_bits(), Relaxed);
    }

    /// A bucket that has long been here while its packets arrive elsewhere. It is not offered
    /// again until [`unpin`](Self::unpin).
    pub fn pin_lasting(&mut self, now: u64) -> Option<usize> {
        let lasting = self.holdings.iter_mut().find(|it| {
            it.tenure == Tenure::Here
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
        let weight = elapsed / (elapsed + MEMORY * self.temper.period as f32);
        let blend = |mean: &mut f32, cycles: u64| {
            *mean += weight * ((cycles as f32 / elapsed).min(1.0) - *mean);
        };
        let mut rest = std::mem::take(&mut self.busy);
        for holding in &mut self.holdings {
            if holding.tenure != Tenure::Coming {
                blend(&mut holding.cost, self.spent[holding.bucket]);
            } else if buckets.get(holding.bucket).is_ok() {
                (holding.tenure, holding.since) = (Tenure::Here, now);
            }
        }
        self.spent.iter_mut().for_each(|spent| rest = rest.saturating_sub(std::mem::take(spent)));
        blend(&mut self.overhead, rest);
    }

    fn steal<B, M>(&mut self, now: u64, exchange: &mut Exchange<B, M>) {
        for (owner, slot, offer) in self.offers.round(self.me) {
            let (bucket, cost) = (usize::from(offer.bucket), f32::from(offer.cost) / UNIT);
            let (before, after) = (f32::from(offer.load) / UNIT, self.load + cost);
            let relieves = before > self.temper.behind && after + self.temper.margin <= before;
            let comes_home = self.steering.home(bucket) == self.me && after < COMFORTABLE;
            if (relieves || comes_home) && self.offers.claim(owner, slot, offer) {
                exchange.steal(bucket, owner);
                self.holdings.push(Holding { bucket, tenure: Tenure::Coming, cost, since: now });
                self.load = after;
            }
        }
    }

    /// The dearest first, each at the load that would be left if those before it were taken.
    fn offer(&mut self, now: u64) {
        let Temper { stay, behind, margin, least_cost, .. } = self.temper;
        let idlest = self.idlest().map_or(f32::INFINITY, |(_, load)| load);
        self.holdings.sort_unstable_by(|a, b| b.cost.total_cmp(&a.cost));
        let mut left = self.load;
        for &Holding { bucket, tenure, cost, since } in &self.holdings {
            let home = self.steering.home(bucket);
            // An elephant stays, and its neighbours go.
            let relieves = left > behind
                && cost >= least_cost
                && (cost <= left / 2.0 && idlest + cost + margin <= left || margin.is_infinite());
            let goes_home = home != self.me && self.load_of(home) + cost < COMFORTABLE / 2.0;
            let has_stayed = since == 0 || now.saturating_sub(since) >= stay;
            if (relieves || goes_home) && has_stayed && tenure == Tenure::Here {
                let [cost_units, load] = [cost, left].map(|share| (share * UNIT) as u16);
                let offer = Offer { bucket: bucket as u16, cost: cost_units, load };
                self.offers.post(self.me, self.offered.len(), offer);
                self.offered.push(bucket);
                left -= cost;
                if self.offered.len() == SLOTS {
                    break;
                }
            }
        }
    }
}
