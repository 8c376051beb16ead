//! A flow that another inspector reads ahead has the outcome of one that is not.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use ngfwd_inspect::*;
use ngfwd_wire::Direction::{ToClient, ToServer};

use crate::link::*;
use crate::traffic::{self, gzipped_download, html};
use crate::worker::{Outcome, Worker, plain};

const FAILED_CLOSED: Option<Verdict> = Some(Verdict::DropFlow(Cause::Limit, Notify::Nobody));

fn add(scout: &mut Scout, packets: &[Packet]) -> usize {
    packets.iter().take_while(|packet| packet.with(|input| scout.add(input))).count()
}

fn read(helper: &mut Inspector, scout: &mut Scout) {
    while !helper.read_ahead(scout) {}
}

/// Sends out a scout whenever that is allowed. Also says how many packets had notes.
fn ahead(
    engine: &Arc<Engine>,
    logs: bool,
    mut rest: &[Packet],
    random: &mut Rng,
) -> (Outcome, usize) {
    let (mut owner, mut helper) =
        (Worker::new(engine, logs), Inspector::new(engine.clone()).unwrap());
    let (largest_batch, mut with_notes) = ([1, 4, 32][random.usize(..3)], 0);
    while !rest.is_empty() && !owner.is_over {
        if let Some(mut scout) = owner.inspector.scout(&mut owner.flow) {
            // These count from the start of `rest`.
            let (mut inspected, mut noted, mut added, mut is_open) = (0, 0, 0, true);
            while (is_open || noted < added) && !owner.is_over {
                if is_open {
                    let size = random.usize(1..=largest_batch);
                    let taken = add(&mut scout, &rest[added..rest.len().min(added + size)]);
                    (added, is_open) = (added + taken, taken == size && random.u8(..20) != 0);
                }
                read(&mut helper, &mut scout);
                let reached = random.usize(inspected..=noted);
                owner.inspect(&rest[inspected..reached]);
                (inspected, noted) = (reached, noted + owner.flow.take_notes(&mut scout));
            }
            owner.inspect(&rest[inspected..noted]);
            owner.inspector.recall(&mut owner.flow, scout);
            (rest, with_notes) = (&rest[noted..], with_notes + noted);
        }
        owner.inspect(rest.split_off(..1).unwrap_or_default());
    }
    let mut outcome = owner.finish();
    outcome.add_counters(&helper);
    (outcome, with_notes)
}

#[test]
fn any_traffic_has_the_same_verdicts_alerts_records_and_counters() {
    let engines = traffic::engines();
    let (mut sids, mut counted, mut packets, mut with_notes) =
        (BTreeSet::new(), BTreeSet::new(), 0, 0);
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (engine, logs) = (&engines[random.usize(..3)], random.bool());
        let connection = traffic::connection(&mut random);
        let (outcome, noted) = ahead(engine, logs, &connection, &mut random);
        assert_eq!(outcome, plain(engine, logs, &connection), "seed {seed}");
        sids.extend(outcome.sids());
        counted.extend(outcome.counters.iter().filter(|it| *it.1 != 0).map(|it| *it.0));
        (packets, with_notes) = (packets + connection.len(), with_notes + noted);
    }
    assert!(with_notes > packets / 2, "{with_notes} of {packets}");
    assert_eq!(sids, (1..=14).collect());
    for name in [
        "transactions_evicted",
        "out_of_order_segments",
        "skipped_bytes.encrypted",
        "skipped_bytes.stream_depth",
        "skipped_bytes.body_depth",
        "limits.decompression",
    ] {
        assert!(counted.contains(name), "{name}");
    }
}

#[test]
fn without_depths_no_byte_of_a_long_download_is_skipped() {
    let (engine, mut random) = (traffic::with_depths(u64::MAX, u64::MAX), Rng::with_seed(1));
    let download = gzipped_download(&[&html(5 << 20, &mut random)[..], b"poison"].concat());
    let outcome = plain(&engine, false, &download);
    assert_eq!(outcome.sids().last(), Some(12));
    for (name, count) in &outcome.counters {
        assert!(
            *count == 0 || !name.starts_with("skipped") && !name.starts_with("limits"),
            "{name}"
        );
    }
    assert_eq!(ahead(&engine, false, &download, &mut random).0, outcome);
}

/// A worker that has seen a request, its scout, and the packets still to come.
fn lent(engine: &Arc<Engine>, body: &[u8]) -> (Worker, Scout, Vec<Packet>) {
    let (mut owner, mut packets) = (Worker::new(engine, false), gzipped_download(body));
    let rest = packets.split_off(4);
    owner.inspect(&packets);
    let scout = owner.inspector.scout(&mut owner.flow).unwrap();
    (owner, scout, rest)
}

#[test]
fn a_trip_ends_early_when_its_notes_are_large() {
    let body = html(200, &mut Rng::with_seed(2)).repeat(15_000);
    let (mut owner, mut scout, packets) = lent(&traffic::with_depths(u64::MAX, u64::MAX), &body);
    assert_eq!(add(&mut scout, &packets), packets.len());
    let (mut rest, mut trips) = (&packets[..], 0);
    while !rest.is_empty() {
        read(&mut owner.inspector, &mut scout);
        let noted = rest.split_off(..owner.flow.take_notes(&mut scout)).unwrap();
        assert_eq!(owner.inspect(noted), Some(Verdict::Forward));
        trips += 1;
    }
    assert!(trips >= 3, "{trips}");
    assert!(owner.finish().counters["buffer_bytes"] > body.len() as u64);
}

#[test]
fn a_scout_takes_no_more_than_may_wait_for_acknowledgement() {
    let (mut owner, mut scout, _) = lent(&traffic::with_depths(u64::MAX, 10), b"");
    let flood: Vec<_> =
        (0..200).map(|n| Packet::new(ToClient, [n * 60_000, 18], ACK, &[0; 60_000])).collect();
    let added = add(&mut scout, &flood);
    owner.inspector.recall(&mut owner.flow, scout);
    assert_eq!(owner.inspect(&flood[..added]), Some(Verdict::Forward));
    assert_eq!(
        owner.inspect(&flood[added..=added]),
        Some(Verdict::DropPacket(Cause::StreamBufferFull))
    );

    let (_, mut scout, _) = lent(&traffic::with_depths(u64::MAX, 10), b"");
    assert_eq!(add(&mut scout, &flood), added);
    assert_eq!(add(&mut scout, &[Packet::new(ToServer, [18, 6_000_000], ACK, b"")]), 1);
    assert_eq!(add(&mut scout, &flood[added..]), flood.len() - added);
}

#[test]
fn a_flow_is_dropped_rather_than_judged_by_the_wrong_notes() {
    let (engine, body) =
        (traffic::with_depths(u64::MAX, u64::MAX), html(20_000, &mut Rng::with_seed(3)));
    let noted = || {
        let (mut owner, mut scout, packets) = lent(&engine, &body);
        add(&mut scout, &packets[..2]);
        read(&mut owner.inspector, &mut scout);
        (owner, scout, packets)
    };

    let (mut owner, _, packets) = noted();
    assert_eq!(owner.inspect(&packets[..1]), FAILED_CLOSED, "the notes were not taken");

    let (mut owner, mut scout, mut packets) = noted();
    owner.flow.take_notes(&mut scout);
    packets[0].payload[100] ^= 1;
    assert_eq!(owner.inspect(&packets[..1]), FAILED_CLOSED, "other bytes");

    let (mut owner, mut scout, packets) = noted();
    owner.flow.take_notes(&mut scout);
    assert_eq!(owner.inspect(&packets[..1]), Some(Verdict::Forward));
    owner.inspector.recall(&mut owner.flow, scout);
    assert_eq!(owner.inspect(&packets[1..2]), FAILED_CLOSED, "recalled too soon");

    let ((mut owner, _, packets), (_, mut stranger, _)) = (noted(), noted());
    owner.flow.take_notes(&mut stranger);
    owner.inspector.recall(&mut owner.flow, stranger);
    assert_eq!(owner.inspect(&packets[..1]), FAILED_CLOSED, "another flow's scout");
}

#[test]
fn a_scout_that_outlives_its_flow_leaves_the_next_one_alone() {
    let engine = traffic::with_depths(u64::MAX, u64::MAX);
    let (mut owner, mut scout, packets) = lent(&engine, &html(20_000, &mut Rng::with_seed(4)));
    for batch in packets.chunks(2).take(2) {
        owner.flow.take_notes(&mut scout);
        add(&mut scout, batch);
        read(&mut owner.inspector, &mut scout);
    }
    owner.end();
    owner.is_over = false;
    let next = gzipped_download(b"poison");
    owner.inspect(&next[..4]);
    assert_eq!(owner.flow.take_notes(&mut scout), 2);
    owner.inspector.recall(&mut owner.flow, scout);
    assert_eq!(owner.inspect(&next[4..]), Some(Verdict::DropFlow(Cause::Rule, Notify::Nobody)));
}

#[test]
fn a_scout_is_one_pointer_that_can_be_sent() {
    fn size<T: Send>() -> usize {
        size_of::<T>()
    }
    assert_eq!(size::<Option<Scout>>(), size_of::<usize>());
}
