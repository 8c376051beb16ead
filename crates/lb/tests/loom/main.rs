//! The protocol's own source, on loom's atomics.
//!
//! Workers that poll until they are done would give loom no end of schedules. So each scene is
//! played in turns up to some round, then by racing threads for a few polls, then in turns to its
//! end; and that window slides over the whole scene.
#![allow(dead_code, unreachable_pub, reason = "the crate's files are here without their users")]

#[path = "../../src/buckets.rs"]
mod buckets;
#[path = "../../src/exchange.rs"]
mod exchange;
#[path = "../../src/handoff.rs"]
mod handoff;
#[path = "../../src/ledger.rs"]
mod ledger;
#[path = "../node/mod.rs"]
mod node;
#[path = "../../src/offers.rs"]
mod offers;
#[path = "../../src/steering.rs"]
mod steering;
mod sync;

use buckets::{Buckets, first_owner};
use exchange::{Exchange, Mover, Room};
use loom::thread;
use node::{Node, Work, close, finished, owner};
use offers::{Offer, Offers};
use steering::Steering;
use sync::{Arc, AtomicU16, Ordering};

/// Enough for any scene to end.
const ROUNDS: usize = 60;

#[derive(Clone, Copy, Default)]
struct Scene {
    workers: usize,
    /// The worker at whose port a stream arrives, its bucket, and its second bucket.
    streams: &'static [(usize, usize, Option<usize>)],
    /// A bucket, its owner and its thief. Bucket `n` starts at worker `n`.
    moves: &'static [(usize, usize, usize)],
    /// Once the moves are over, the NIC is to deliver the first stream to its bucket's owner.
    rewrites_rss: bool,
    /// The last worker misses some early turns, so that work piles up on its rings.
    lags: bool,
    /// Stops straight after the race.
    closes: bool,
}

/// Of each stream.
const PACKETS: usize = 5;

impl Scene {
    /// Races from each of the first `rounds` rounds on.
    fn check(self, rounds: usize) {
        let mut model = loom::model::Builder::new();
        model.max_branches = 10_000;
        model.preemption_bound = Some(if self.workers == 2 { 3 } else { 1 });
        (0..rounds).for_each(|round| model.check(move || self.play(round)));
    }

    fn play(self, before: usize) {
        let mut nodes = Node::team(self.workers, self.workers, 2);
        for (stream, &(port, ..)) in self.streams.iter().enumerate() {
            nodes[port].port.extend((0..PACKETS).map(|number| self.work(stream, number)));
        }
        let mut total = self.streams.len() * PACKETS;
        let mut script = Script::new(self);
        if self.rewrites_rss {
            script.finish(&mut nodes);
            total += self.rewrite_rss(&mut nodes);
        }
        (0..before).for_each(|_| script.round(&mut nodes));

        let race = |(me, mut node)| {
            let script = script.clone();
            thread::spawn(move || {
                (0..2).for_each(|_| script.poll(me, &mut node));
                node
            })
        };
        let threads: Vec<_> = nodes.into_iter().enumerate().map(race).collect();
        let mut nodes: Vec<_> = threads.into_iter().map(|it| it.join().unwrap()).collect();

        let abandoned = if self.closes { close(&mut nodes) } else { script.finish(&mut nodes) };
        assert_eq!(finished(&nodes) + abandoned, total);
        for bucket in 0..self.workers {
            let last = self.moves.iter().rfind(|it| it.0 == bucket).map_or(bucket, |it| it.2);
            assert!(owner(&mut nodes, bucket) == last || self.closes);
        }
    }

    fn work(self, stream: usize, number: usize) -> Work {
        let (_, bucket, then) = self.streams[stream];
        Work { bucket, then, stream, number }
    }

    /// Packets still wait at the old port when later ones reach the new. Returns how many in all.
    fn rewrite_rss(self, nodes: &mut [Node]) -> usize {
        let (old, bucket, _) = self.streams[0];
        let new = owner(nodes, bucket);
        nodes[new].begin_homing(bucket);
        nodes[new].steering.serve(|moves| assert_eq!(moves, [(bucket, new)]));
        for (port, first) in [(old, PACKETS), (new, 2 * PACKETS)] {
            nodes[port].port.extend((first..first + PACKETS).map(|number| self.work(0, number)));
        }
        2 * PACKETS
    }
}

/// Has each bucket offered as soon as it is with the owner that is to lose it, and claimed.
#[derive(Clone)]
struct Script {
    moves: &'static [(usize, usize, usize)],
    /// By move: 1 once it is offered, 2 once it is claimed.
    stages: Arc<Vec<AtomicU16>>,
    lags: bool,
    rounds: usize,
}

impl Script {
    fn new(Scene { moves, lags, .. }: Scene) -> Self {
        let stage = |it: &(usize, usize, usize)| AtomicU16::new((it.0 == it.1).into());
        Self { moves, stages: Arc::new(moves.iter().map(stage).collect()), lags, rounds: 0 }
    }

    fn poll(&self, me: usize, node: &mut Node) {
        for (&(bucket, from, to), stage) in self.moves.iter().zip(&*self.stages) {
            let step = |it| stage.compare_exchange(it, it + 1, Ordering::AcqRel, Ordering::Relaxed);
            if to == me && step(1).is_ok() {
                node.exchange.steal(bucket, from);
            } else if from == me && bucket != me && node.desk.buckets.get(bucket).is_ok() {
                _ = step(0);
            }
        }
        node.poll(1);
    }

    fn round(&mut self, nodes: &mut [Node]) {
        let awake = nodes.len() - usize::from(self.lags && (1..7).contains(&self.rounds));
        self.rounds += 1;
        nodes[..awake].iter_mut().enumerate().for_each(|(me, node)| self.poll(me, node));
    }

    /// Returns how much work is left at the ports.
    fn finish(&mut self, nodes: &mut [Node]) -> usize {
        let ends = (0..ROUNDS).any(|_| {
            self.round(nodes);
            let is_claimed = |stage: &AtomicU16| stage.load(Ordering::Relaxed) == 2;
            self.stages.iter().all(is_claimed) && nodes.iter().all(Node::is_quiet)
        });
        assert!(ends, "the workers are stuck");
        nodes.iter().map(|node| node.port.len()).sum()
    }
}

#[test]
fn an_offer_goes_to_exactly_one_of_its_owner_and_two_thieves() {
    loom::model(|| {
        let offers = Offers::new(3);
        let thieves = [1, 2].map(|me| {
            let offers = offers.clone();
            thread::spawn(move || {
                let found = offers.round(me).next();
                found.is_some_and(|(owner, slot, offer)| offers.claim(owner, slot, offer))
            })
        });
        offers.post(0, 0, Offer { bucket: 0, cost: 0, load: 0 });
        let kept = offers.withdraw(0, 0);
        let claims = thieves.map(|thief| usize::from(thief.join().unwrap()));
        assert_eq!(usize::from(kept) + claims[0] + claims[1], 1);
    });
}

#[test]
fn a_request_is_answered_only_once_the_nic_has_been_written() {
    loom::model(|| {
        let shared = Arc::new((Steering::new(1, 2), AtomicU16::new(0)));
        shared.0.request(0, 1);
        let seen = shared.clone();
        let worker = thread::spawn(move || {
            let (steering, nic) = &*seen;
            assert!(!steering.is_answered(0) || nic.load(Ordering::Relaxed) == 1);
        });
        shared.0.serve(|moves| shared.1.store(moves[0].1 as u16, Ordering::Relaxed));
        worker.join().unwrap();
    });
}

#[test]
fn a_bucket_moves_between_two_workers_that_both_have_work_for_it() {
    let streams = &[(0, 0, None), (1, 0, None)];
    Scene { workers: 2, streams, moves: &[(0, 0, 1)], ..Scene::default() }.check(4);
}

#[test]
fn a_bucket_moves_while_a_third_worker_sends_to_it() {
    let streams = &[(0, 0, None), (1, 0, None), (2, 0, None)];
    Scene { workers: 3, streams, moves: &[(0, 0, 1)], ..Scene::default() }.check(4);
}

#[test]
fn a_bucket_moves_twice() {
    let (streams, moves) = (&[(0, 0, None), (1, 0, None)], &[(0, 0, 1), (0, 1, 2)]);
    Scene { workers: 3, streams, moves, ..Scene::default() }.check(7);
}

#[test]
fn second_hop_work_keeps_its_order_while_its_first_bucket_moves() {
    let (streams, moves) = (&[(0, 0, Some(2))], &[(0, 0, 1)]);
    Scene { workers: 3, streams, moves, lags: true, ..Scene::default() }.check(8);
}

#[test]
fn second_hop_work_keeps_its_order_while_both_of_its_buckets_move() {
    let streams = &[(0, 0, Some(1))];
    Scene { workers: 2, streams, moves: &[(0, 0, 1), (1, 1, 0)], ..Scene::default() }.check(4);
    Scene { workers: 3, streams, moves: &[(0, 0, 1), (1, 1, 2)], ..Scene::default() }.check(4);
}

#[test]
fn packets_at_the_old_port_are_served_before_those_at_the_new() {
    for workers in [2, 3] {
        let (streams, moves) = (&[(0, 0, None)], &[(0, 0, 1)]);
        Scene { workers, streams, moves, rewrites_rss: true, ..Scene::default() }.check(4);
    }
}

#[test]
fn closing_in_the_middle_of_a_move_loses_no_bucket() {
    for workers in [2, 3] {
        let (streams, moves) = (&[(0, 0, None), (0, 1, None)], &[(0, 0, 1)]);
        Scene { workers, streams, moves, closes: true, ..Scene::default() }.check(3);
    }
    let (streams, moves) = (&[(0, 0, Some(2))], &[(0, 0, 1)]);
    Scene { workers: 3, streams, moves, lags: true, closes: true, ..Scene::default() }.check(4);
}
