//! Buckets that move all the time lose, repeat and reorder nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ngfwd_config::Balance;
use ngfwd_dataplane::{Change, Counter, Detail, Entry, Replay, Totals, Tuning};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{DropReason, HeapPacket};

use super::nic::QUEUE;
use super::rig::*;
use super::traffic::{RULES, datagrams, mixed};
use crate::capture::Results;
use crate::frames::outbound;
use crate::lab::{START, first_worker};

/// By this clock most flows yield, and many are heavy.
const RESTLESS: Tuning = Tuning { is_restless: true, ..ticking::<15>() };

fn settled(totals: &Totals) -> usize {
    (totals.get(Counter::Sent) + totals.dropped()) as usize
}

#[track_caller]
fn assert_as_alone(rig: &mut Rig, frames: &[Vec<u8>]) -> Totals {
    let ((flows, totals), (expected, alone)) = (rig.finish(), Rig::alone(frames));
    assert_eq!(outcome(&totals), outcome(&alone));
    flows.assert_eq(&expected);
    assert!(alone.get(Counter::Alerts) > 100 && alone.drops().count() >= 2);
    totals
}

/// Feeds the NIC without overfilling it, and writes to its table, until all frames are through.
fn drive(rig: &Rig, frames: &[Vec<u8>], fed: &mut usize, expected: usize) -> bool {
    let mut nic = rig.nic();
    rig.team.steering.serve(|moves| moves.iter().for_each(|&(bucket, to)| nic.table[bucket] = to));
    let room = (QUEUE - nic.waiting())
        .min(40)
        .min((nic.sent.len() + 600).saturating_sub(*fed * expected / frames.len()));
    frames[*fed..].iter().take(room).for_each(|frame| nic.deliver(frame));
    *fed = frames.len().min(*fed + room);
    *fed == frames.len() && nic.sent.len() >= expected
}

#[test]
fn whichever_worker_runs_next() {
    for (seed, workers) in [(1, 2), (2, 3), (3, 5), (4, 3)] {
        let (frames, mut random) = (mixed(seed, 36), Rng::with_seed(seed));
        let expected = Rig::alone(&frames).1.get(Counter::Sent) as usize;
        let mut rig = Rig::new(&one_port(Balance::Steal), workers, RESTLESS, seed % 2 == 0);
        let (mut fed, mut spare_rounds) = (0, 300);
        while spare_rounds > 0 {
            spare_rounds -= usize::from(drive(&rig, &frames, &mut fed, expected));
            let worker = &mut rig.team.workers[random.usize(..workers)];
            (0..random.usize(1..4)).for_each(|_| _ = worker.poll(START));
            rig.events.extend(rig.team.events.drain());
        }
        let totals = assert_as_alone(&mut rig, &frames);
        let [steals, yields, ahead, resteered] =
            [Counter::Steals, Counter::Yields, Counter::ReadAhead, Counter::Resteered]
                .map(|it| totals.get(it));
        assert!(steals > 1000 && yields > 20 && ahead > 50, "{steals} {yields} {ahead}");
        assert_eq!(resteered > 100, seed % 2 == 0, "{resteered}");
    }
}

#[test]
fn nor_do_constant_reloads() {
    let others = r#"alert http any any -> any any (file.data; content:"unseen"; sid:99;)"#;
    let engines = [format!("{others}\n{RULES}"), RULES.into()].map(|it| deep_engine(&it));
    for (seed, balance) in [(8, Balance::Steal), (9, Balance::Steal), (10, Balance::Eventdev)] {
        let (frames, mut random) = (mixed(seed, 36), Rng::with_seed(seed));
        let (expected, alone) = Rig::alone(&frames);
        // An event device is asked for idle buckets only as time passes.
        let (mut now, step) =
            (START, Duration::from_micros(if balance == Balance::Eventdev { 2000 } else { 0 }));
        let tuning = Tuning { is_restless: balance == Balance::Steal, ..RESTLESS };
        let config = one_port(balance);
        let mut rig = Rig::new(&config, 3, tuning, seed % 2 == 0);
        let (mut fed, mut spare_rounds, mut reloads) = (0, 300, 0);
        while spare_rounds > 0 {
            let sent = alone.get(Counter::Sent) as usize;
            spare_rounds -= usize::from(drive(&rig, &frames, &mut fed, sent));
            let remote = &mut rig.team.remote;
            if remote.is_idle() && fed < frames.len() {
                let next =
                    remote.snapshot().successor(&config, engines[reloads % 2].clone(), EVENTS);
                remote.apply(Change::new(remote.snapshot(), next, 3).unwrap());
                reloads += 1;
            }
            let worker = &mut rig.team.workers[random.usize(..3)];
            (0..random.usize(1..4)).for_each(|_| _ = worker.poll(now));
            now = now + step;
            rig.events.extend(rig.team.events.drain());
        }
        assert!(rig.team.remote.is_idle() && reloads >= 5, "{reloads}");
        let (flows, totals) = rig.finish();
        assert_eq!(totals.get(Counter::Alerts), alone.get(Counter::Alerts));
        if step.is_zero() {
            flows.assert_eq(&expected)
        } else {
            assert!(flows.frames().eq(expected.frames()))
        }
    }
}

#[test]
fn on_real_threads() {
    for (balance, is_steered) in
        [(Balance::Steal, false), (Balance::Steal, true), (Balance::Eventdev, false)]
    {
        let frames = mixed(5, 48);
        let expected = Rig::alone(&frames).1.get(Counter::Sent) as usize;
        let tuning = Tuning { is_restless: balance == Balance::Steal, ..RESTLESS };
        let mut rig = Rig::new(&one_port(balance), 3, tuning, is_steered);
        let (mut workers, is_over) =
            (std::mem::take(&mut rig.team.workers), &AtomicBool::new(false));
        thread::scope(|scope| {
            let threads = Vec::from_iter(workers.iter_mut().map(|worker| {
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        worker.poll(START);
                        thread::yield_now();
                    }
                })
            }));
            let mut fed = 0;
            while !drive(&rig, &frames, &mut fed, expected)
                && !threads.iter().any(|it| it.is_finished())
            {
                rig.events.extend(rig.team.events.drain());
                thread::yield_now();
            }
            is_over.store(true, Relaxed);
        });
        rig.team.workers = workers;
        (0..300).for_each(|_| _ = rig.turn());
        let totals = assert_as_alone(&mut rig, &frames);
        assert_eq!(totals.get(Counter::Steals) > 100, balance == Balance::Steal);
    }
}

#[test]
fn in_replay() {
    let frames = mixed(6, 72);
    let run = |workers, tuning| {
        let mut replay =
            Replay::tuned(&snapshot(&one_port(Balance::Steal)), workers, tuning).unwrap();
        let mut results = Results::default();
        for frame in &frames {
            replay.feed(Entry::Known(0), HeapPacket::new(frame), START, &mut results);
        }
        let totals = replay.finish(&mut results);
        (ByFlow::new(results.frames.into_iter().map(|it| it.1).collect(), results.events), totals)
    };
    let (one, three) = (run(1, ticking::<0>()), run(3, RESTLESS));
    assert_eq!(outcome(&three.1), outcome(&one.1));
    three.0.assert_eq(&one.0);
    assert!(three.1.get(Counter::Steals) > 10 && three.1.get(Counter::Yields) > 10);
}

#[test]
fn stopping_at_any_moment_accounts_for_every_packet_and_ends_every_flow() {
    let frames = mixed(7, 8);
    for polls in [1, 2, 3, 5, 8, 13, 21, 34, 55, 89] {
        for balance in [Balance::Steal, Balance::Eventdev] {
            let tuning = Tuning { is_restless: balance == Balance::Steal, ..RESTLESS };
            let mut rig = Rig::new(&one_port(balance), 3, tuning, false);
            rig.deliver(&frames);
            (0..polls).for_each(|poll| _ = rig.team.workers[poll % 3].poll(START));
            let (_, totals) = rig.finish();
            let ended = rig.events.iter().filter(|it| matches!(it.detail, Detail::Flow { .. }));
            assert_eq!(ended.count() as u64, totals.get(Counter::FlowsOpened));
        }
    }
}

#[test]
fn an_idle_worker_relieves_a_busy_one_and_an_even_load_stays_put() {
    for (balance, is_skewed) in
        [(Balance::Steal, true), (Balance::Steal, false), (Balance::Static, true)]
    {
        let tuples = (2000..).map(|port| outbound(UDP, port)[0]);
        let tuples = tuples.filter(|tuple| !is_skewed || first_worker(tuple, 2) == 0).take(64);
        let flows = Vec::from_iter(tuples.map(|tuple| datagrams(tuple, 1).remove(0)));
        let mut rig = Rig::new(&one_port(balance), 2, ticking::<2>(), false);
        for _ in 0..300 {
            rig.deliver(&flows);
            rig.turn();
        }
        rig.play(&[]);
        let totals = rig.team.counters.totals();
        assert_eq!(settled(&totals), 300 * 64);
        assert_eq!(totals.get(Counter::Steals) > 0, balance == Balance::Steal && is_skewed);
        assert_eq!(totals.get(Counter::Buckets), 128);
        let histogram: u64 = totals.cycles_per_packet().map(|(_, packets)| packets).sum();
        assert_eq!(histogram, 300 * 64 + totals.get(Counter::HandedOff));
    }
}

#[test]
fn packets_that_wait_for_a_nics_table_are_accounted_for_at_shutdown() {
    let flows = Vec::from_iter((2000..2200).flat_map(|port| datagrams(outbound(UDP, port)[0], 1)));
    let mut rig = Rig::new(&one_port(Balance::Steal), 2, RESTLESS, true);
    // Nobody writes the table, so a worker that has asked for a bucket holds on to its packets.
    for _ in 0..40 {
        rig.nic().table.iter_mut().for_each(|worker| *worker ^= 1);
        rig.deliver(&flows);
        (0..8).for_each(|_| _ = rig.turn());
    }
    let taken = 40 * flows.len() - rig.nic().waiting();
    let totals = rig.finish().1;
    assert!(totals.drops().any(|it| it.0 == DropReason::Shutdown));
    assert_eq!(totals.get(Counter::Received), taken as u64);
}

#[test]
fn with_an_event_device_no_worker_is_said_to_own_a_bucket() {
    let mut rig = Rig::new(&one_port(Balance::Eventdev), 2, ticking::<0>(), false);
    rig.play(&datagrams(outbound(UDP, 2000)[0], 10));
    assert_eq!(rig.finish().1.get(Counter::Buckets), 0);
}
