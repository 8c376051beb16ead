//! Which buckets a worker offers, and which offers it takes.

use super::{Balancer, Holding, Tenure};
use crate::offers::{Offer, SLOTS};
use crate::{Exchange, Temper};

/// A whole core, on the ring.
const UNIT: f32 = 16384.0;
/// A bucket goes back to where its packets arrive if the load there then stays below this.
const COMFORTABLE: f32 = 0.7;
/// What a swamped worker is taken to need, beyond a whole core.
const CATCHING_UP: f32 = 0.05;
/// A thief may pass the ceiling if it stays this far below the owner.
const GAP: f32 = 0.2;
/// For each core's worth that a thief takes, it takes no more for this many times the memory.
const SETTLING: f32 = 4.0;
/// A bucket that costs less can find room on a busy machine.
const SMALL: f32 = 0.1;
/// In place of an offer's load: its owner has only large buckets, and no thief has room for one.
/// A thief with enough small buckets takes it all the same, and sheds those.
const STUCK: u16 = u16::MAX;

impl Balancer {
    pub(super) fn steal<B, M>(&mut self, now: u64, exchange: &mut Exchange<B, M>) {
        let Temper { margin, ceiling, .. } = self.temper;
        for (owner, slot, offer) in self.offers.round(self.me) {
            let (bucket, cost) = (usize::from(offer.bucket), f32::from(offer.cost) / UNIT);
            let (before, after) = (f32::from(offer.load) / UNIT, self.load + cost);
            let is_wanted = if offer.load == STUCK {
                let small = self.holdings.iter().map(|it| it.cost).filter(|&it| it < SMALL);
                self.load <= ceiling && after - small.sum::<f32>() < COMFORTABLE
            } else {
                after + margin <= before && after <= ceiling.max(before - GAP)
                    || self.steering.home(bucket) == self.me && after < COMFORTABLE
            };
            // A worker that waits for others has idle time, but none that it could count on.
            let may_take = now >= self.wary || self.steering.home(bucket) == self.me;
            if is_wanted && may_take && self.offers.claim(owner, slot, offer) {
                exchange.steal(bucket, owner);
                let cost = cost.min(1.0);
                self.holdings.push(Holding { bucket, tenure: Tenure::Coming, cost, since: now });
                self.load = after;
                // A swamped owner cannot know what a bucket would cost if all of it were served.
                let doubt = (SETTLING * cost * self.temper.memory as f32) as u64;
                self.settled = self.settled.max(now) + doubt;
            }
        }
    }

    /// The dearest first, each at the load that would be left if those before it were taken, until
    /// that is the mean of all workers.
    pub(super) fn offer_relief(&mut self, now: u64, is_swamped: bool) {
        let Temper { margin, ceiling, least_cost, .. } = self.temper;
        let Some((_, idlest)) = self.idlest() else { return };
        // Averages lag, and what a swamped worker has not got round to is in none of them.
        let busy = if is_swamped { self.load.max(1.0) } else { self.load };
        let scale = busy / self.load.max(f32::MIN_POSITIVE);
        let load = busy + if is_swamped { CATCHING_UP } else { 0.0 };
        let workers = self.loads.len();
        let others = (0..workers).filter(|&it| it != self.me).map(|it| self.load_of(it));
        let mean = (load + others.sum::<f32>()) / workers as f32;

        self.holdings.sort_unstable_by(|a, b| b.cost.total_cmp(&a.cost));
        let (mut left, mut cheapest) = (load, None);
        for at in 0..self.holdings.len() {
            let (holding, cost) = (self.holdings[at], self.holdings[at].cost * scale);
            // An elephant stays, and its neighbours go.
            let is_fit = (least_cost..=left.min(busy) / 2.0).contains(&cost);
            let helps = left > mean && idlest + cost <= ceiling.max(left - GAP).min(left - margin);
            if (is_fit && helps || margin.is_infinite()) && self.offer(now, holding, cost, left) {
                left -= cost;
            }
            cheapest = is_fit.then_some((holding, cost)).or(cheapest);
        }
        if let Some((holding, cost)) = cheapest.filter(|it| it.1 >= SMALL)
            && is_swamped
            && self.offered.is_empty()
        {
            self.offer(now, holding, cost, f32::INFINITY);
        }
    }

    pub(super) fn offer_homecomings(&mut self, now: u64) {
        for at in 0..self.holdings.len() {
            let holding @ Holding { bucket, cost, .. } = self.holdings[at];
            let home = self.steering.home(bucket);
            if home != self.me && self.load_of(home) + cost < COMFORTABLE / 2.0 {
                self.offer(now, holding, cost, 0.0);
            }
        }
    }

    /// False if the bucket may not go yet, or if there is no slot for it.
    fn offer(&mut self, now: u64, holding: Holding, cost: f32, load: f32) -> bool {
        let Holding { bucket, tenure, since, .. } = holding;
        let may_go = tenure == Tenure::Here
            && (since == 0 || now.saturating_sub(since) >= self.temper.stay)
            && self.offered.len() < SLOTS
            && !self.offered.contains(&bucket);
        if may_go {
            let [cost, load] = [cost, load].map(|share| (share * UNIT) as u16);
            let offer = Offer { bucket: bucket as u16, cost, load };
            self.offers.post(self.me, self.offered.len(), offer);
            self.offered.push(bucket);
        }
        may_go
    }
}
