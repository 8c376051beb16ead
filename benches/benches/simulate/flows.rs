//! The offered load: flows that come and go, and send their packets in trains.
//!
//! The flows share a total rate that is held steady, as a tester's is. Otherwise the search would
//! find the luck of the total, which no balancer can change.

use fastrand::Rng;

use super::worker::Packet;

/// A flow's rate, in cores, has a Pareto distribution of this shape between these bounds.
pub(crate) const SHAPE: f64 = 1.2;
pub(crate) const RATES: [f64; 2] = [0.001, 0.5];
/// In milliseconds: a flow's mean life, and how long it takes to reach its rate.
pub(crate) const LIFE: f64 = 500.0;
pub(crate) const RAMP: f64 = 20.0;
/// The mean number of packets that arrive back to back.
pub(crate) const TRAIN: f64 = 8.0;

struct Flow {
    bucket: usize,
    rate: f64,
    age: f64,
    life: f64,
}

pub(crate) struct Flows<'a> {
    random: Rng,
    flows: Vec<Flow>,
    /// By bucket, its rate and that of all before it.
    rates: Vec<f64>,
    /// The cycles that packets cost, and their mean.
    costs: &'a [u32],
    mean: f64,
}

impl<'a> Flows<'a> {
    /// As many flows as keep that many `cores` busy.
    pub(crate) fn new(cores: f64, buckets: usize, costs: &'a [u32], seed: u64) -> Self {
        let (mut random, mut flows, mut total) = (Rng::with_seed(seed), Vec::new(), 0.0);
        while total < cores {
            let flow = Flow { age: RAMP, ..Flow::new(&mut random, buckets) };
            total += flow.rate;
            flows.push(flow);
        }
        let mean = costs.iter().map(|&cost| f64::from(cost)).sum::<f64>() / costs.len() as f64;
        Self { random, flows, rates: vec![0.0; buckets], costs, mean }
    }

    /// Delivers the packets of one millisecond, whose cycles are `span`.
    pub(crate) fn play(
        &mut self,
        span: std::ops::Range<u64>,
        cores: f64,
        mut deliver: impl FnMut(Packet),
    ) {
        let total = self.age();
        let (random, gap) = (&mut self.random, TRAIN * self.mean / cores);
        let mut now = span.start as f64 + exponential(random, gap);
        while now < span.end as f64 {
            let point = random.f64() * total;
            let bucket = self.rates.partition_point(|&rate| rate < point) as u16;
            // Dear packets come together, as they do in a conversation.
            let rest = &self.costs[random.usize(..self.costs.len())..];
            for &cost in rest.iter().chain(self.costs.iter().cycle()) {
                deliver(Packet { arrived: now as u64, cost, bucket });
                if random.f64() * TRAIN < 1.0 {
                    break;
                }
            }
            now += exponential(random, gap);
        }
    }

    /// Replaces the flows that have ended, and returns the sum of all rates.
    fn age(&mut self) -> f64 {
        self.rates.fill(0.0);
        for flow in &mut self.flows {
            if flow.life < 0.0 {
                *flow = Flow::new(&mut self.random, self.rates.len());
            }
            (flow.age, flow.life) = (flow.age + 1.0, flow.life - 1.0);
            self.rates[flow.bucket] += flow.rate * (flow.age / RAMP).min(1.0);
        }
        self.rates.iter_mut().fold(0.0, |before, rate| {
            *rate += before;
            *rate
        })
    }
}

impl Flow {
    fn new(random: &mut Rng, buckets: usize) -> Self {
        let [least, most] = RATES.map(|rate| rate.powf(-SHAPE));
        let rate = (least + random.f64() * (most - least)).powf(-1.0 / SHAPE);
        Self { bucket: random.usize(..buckets), rate, age: 0.0, life: exponential(random, LIFE) }
    }
}

fn exponential(random: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}
