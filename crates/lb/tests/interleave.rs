//! More workers than loom can follow, polled in a seeded order while buckets never stop moving.

mod node;

use fastrand::Rng;
use ngfwd_lb::{Balancer, Buckets, Exchange, Mover, Room, Steering, Temper, first_owner};
use node::{Node, Work, close, finished, owner};

const BUCKETS: usize = 8;
const STREAMS: usize = 24;

struct Play {
    random: Rng,
    nodes: Vec<Node>,
    balancers: Vec<Balancer>,
    /// By bucket, the port that the NIC delivers to.
    table: Vec<usize>,
    /// By stream.
    sent: [usize; STREAMS],
    arrivals: usize,
    rewrites: usize,
}

impl Play {
    fn after(steps: u64, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let workers = random.usize(2..=6);
        let nodes = Node::team(workers, BUCKETS, random.usize(1..=4));
        let mut play = Self {
            balancers: Balancer::team(workers, BUCKETS, Temper::restless(), &nodes[0].steering),
            table: (0..BUCKETS).map(|bucket| first_owner(bucket, workers)).collect(),
            random,
            nodes,
            sent: [0; STREAMS],
            arrivals: 0,
            rewrites: 0,
        };
        for now in 1..steps {
            match play.random.u8(..16) {
                0 => play.write_table(),
                1..6 => play.deliver(),
                _ => play.poll(now),
            }
        }
        play
    }

    fn deliver(&mut self) {
        let stream = self.random.usize(..STREAMS);
        let (bucket, number) = (stream % BUCKETS, self.sent[stream]);
        let then = (stream >= BUCKETS).then_some(stream / 3);
        self.nodes[self.table[bucket]].port.push_back(Work { bucket, then, stream, number });
        self.sent[stream] += 1;
    }

    fn write_table(&mut self) {
        self.nodes[0].steering.serve(|moves| {
            moves.iter().for_each(|&(bucket, worker)| self.table[bucket] = worker);
            self.rewrites += moves.len();
        });
    }

    fn poll(&mut self, now: u64) {
        // Some workers poll much less often than others.
        let me = self.random.usize(..self.nodes.len()).min(self.random.usize(..self.nodes.len()));
        let (node, balancer) = (&mut self.nodes[me], &mut self.balancers[me]);
        let (homing, owned) = (node.homing(), node.desk.buckets.owned());
        node.poll(self.random.usize(1..=8));
        self.arrivals += node.desk.buckets.owned().saturating_sub(owned);
        match (homing, node.homing()) {
            (Some(bucket), None) => balancer.unpin(bucket),
            (None, _) if self.random.bool() => {
                balancer.pin_lasting(now).into_iter().for_each(|bucket| node.begin_homing(bucket));
            }
            _ => {}
        }
        if self.random.bool() {
            balancer.review(now, &mut node.desk.buckets, &mut node.exchange);
        }
    }

    fn assert_whole(&mut self, abandoned: usize) {
        assert_eq!(finished(&self.nodes) + abandoned, self.sent.iter().sum());
        (0..BUCKETS).for_each(|bucket| _ = owner(&mut self.nodes, bucket));
    }
}

#[test]
fn constant_moves_lose_repeat_and_reorder_nothing() {
    for seed in 0..60 {
        let mut play = Play::after(4000, seed);
        let ends = (0..5000).any(|_| {
            play.write_table();
            play.nodes.iter_mut().for_each(|node| node.poll(8));
            play.nodes.iter().all(Node::is_quiet)
        });
        assert!(ends, "seed {seed} is stuck");
        play.assert_whole(0);
        let Play { arrivals, rewrites, .. } = play;
        assert!(arrivals > 10 && rewrites > 0, "seed {seed}: {arrivals} moves, {rewrites} lasting");
    }
}

#[test]
fn a_full_ring_fills_the_outbox_and_then_gives_work_back() {
    let mut ends = Exchange::<(), u8>::team(2, 2, Room { ring: 2, outbox: 1, hold: 0 });
    assert_eq!([1, 2, 3, 4].map(|work| ends[0].send_to(1, work)), [Ok(()), Ok(()), Ok(()), Err(4)]);
    assert!(ends[0].is_congested());
    assert_eq!(ends[1].receive(1, |work| assert_eq!(work, 1)), 1);
}

#[test]
fn closing_at_any_moment_keeps_every_bucket_and_accounts_for_all_work() {
    for seed in 0..200 {
        let mut play = Play::after(100 + seed, seed);
        let abandoned = close(&mut play.nodes);
        play.assert_whole(abandoned);
    }
}
