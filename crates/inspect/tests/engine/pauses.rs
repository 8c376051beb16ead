//! A costly packet pauses often, and pausing changes nothing.

use std::time::{Duration, Instant};

use fastrand::Rng;
use ngfwd_wire::Direction::ToServer;

use crate::link::*;
use crate::traffic::{self, gzipped_download};
use crate::worker::{Worker, plain};

/// The most pauses that one of the packets makes.
fn most_pauses(worker: &mut Worker, packets: &[Packet]) -> usize {
    let pauses = packets.iter().map(|packet| {
        let mut pauses = 0;
        worker.inspect_with(packet, Some(&mut || pauses += 1));
        pauses
    });
    pauses.max().unwrap()
}

fn one_segment(bytes: Vec<u8>) -> Vec<Packet> {
    traffic::packets(&vec![(ToServer, bytes)], || usize::MAX)
}

#[test]
fn any_traffic_has_the_same_outcome() {
    let engines = traffic::engines();
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let (engine, logs) = (&engines[random.usize(..3)], random.bool());
        let (mut worker, packets) = (Worker::new(engine, logs), traffic::connection(&mut random));
        most_pauses(&mut worker, &packets);
        assert_eq!(worker.finish(), plain(engine, logs, &packets), "seed {seed}");
    }
}

#[test]
fn each_kind_of_costly_packet_pauses_many_times() {
    let mut late = traffic::packets(&vec![(ToServer, vec![0xfe; 200_000])], || 1460);
    late[3..].rotate_left(1);
    let cases = [
        (r#"file.data; content:"needle";"#, gzipped_download(&b"<p>text</p>".repeat(9500))),
        (r#"content:"needle";"#, late),
        (r#"content:"needle";"#, one_segment(b"GET / HTTP/1.1\r\n\r\n".repeat(50))),
        (
            r#"content:"a"; content:"a"; within:300; content:"b"; within:300;"#,
            one_segment(format!("b{}", "a".repeat(1400)).into()),
        ),
        (r#"pcre:"/[a-z]{9}\d/";"#, one_segment(b"a b c ".repeat(10_000))),
    ];
    for (options, packets) in cases {
        let engine = engine(&format!("alert tcp any any -> any any ({options} sid:1;)"));
        let pauses = most_pauses(&mut Worker::new(&engine, false), &packets);
        assert!(pauses >= 15, "{pauses} with {options}");
    }
}

#[test]
fn time_spent_in_a_pause_is_charged_to_nothing() {
    let engine = engine(r#"alert tcp any any -> any any (pcre:"/[a-z]{9}\d/"; sid:1;)"#);
    engine.start_timing();
    let packets = one_segment([&b"a b c ".repeat(3000)[..], b"abcdefghi1"].concat());
    let (mut worker, mut away, start) =
        (Worker::new(&engine, false), Duration::ZERO, Instant::now());
    for packet in &packets {
        let mut other_work = || {
            let start = Instant::now();
            std::thread::sleep(Duration::from_millis(3));
            away += start.elapsed();
        };
        worker.inspect_with(packet, Some(&mut other_work));
    }
    let charged: Duration = engine.timings().unwrap().stages.iter().map(|stage| stage.1).sum();
    assert!(!away.is_zero() && charged + away <= start.elapsed());
    assert_eq!(worker.finish(), plain(&engine, false, &packets));
}
