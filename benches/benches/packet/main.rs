//! Cycles per packet on one core, for each stage and for the whole path.

mod measurement;

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use fastrand::Rng;
use ngfwd_benches::firewall::Firewall;
use ngfwd_benches::traffic::{self, Conversation, NEEDLE};
use ngfwd_benches::{cycles, rules};
use ngfwd_dataplane::{Entry, Event, KeyHasher, Replay, Sink, Snapshot, Table, Value};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::ACK;
use ngfwd_wire::{BURST, FlowKey, HeapPacket, Packet, Time, rss};

use measurement::Cycles;

/// Packets between two readings of the counter.
const BATCH: usize = 4 * BURST;
const FLOW_COUNTS: [usize; 2] = [1024, 100_000];
const PROTOCOLS: [(&str, u8); 2] = [("udp", UDP), ("tcp", TCP)];

/// `prepare` is called only if the benchmark is selected. What it returns runs one batch and
/// gives its cycles per packet.
fn measure<B: FnMut() -> f64>(
    criterion: &mut Criterion<Cycles>,
    name: &str,
    prepare: impl Fn(Rng) -> B,
) {
    let mut batch = None;
    criterion.bench_function(name, |bencher| {
        let batch = batch.get_or_insert_with(|| prepare(Rng::with_seed(1)));
        bencher.iter_custom(|batches| (0..batches).map(|_| batch()).sum());
    });
}

fn parse(protocol: u8, mut random: Rng) -> impl FnMut() -> f64 {
    let packets = [0; BATCH].map(|side| Conversation::new(protocol, &mut random).smallest(side));
    move || {
        cycles::per_packet(BATCH, || {
            for packet in &packets {
                black_box(&ngfwd_wire::parse(black_box(packet.frame())));
            }
        })
    }
}

/// From a tuple to its flow: both hashes, the key and the table, in stages as a worker does it.
fn lookup(flows: usize, mut random: Rng) -> impl FnMut() -> f64 {
    #[derive(Default)]
    struct FlowSized {
        _bytes: [u64; 20],
    }
    impl Value for FlowSized {}
    let hasher = KeyHasher::secret();
    let locate = move |tuple: &_| {
        (
            rss::BucketCount::LEAST.bucket(rss::hash(tuple)),
            hasher.hash(FlowKey::new(tuple, 0, [0; 3]).0),
        )
    };
    let tuples: Vec<_> = (0..flows).map(|_| Conversation::new(UDP, &mut random).tuple).collect();
    let mut tables: Vec<Table<FlowSized>> =
        (0..rss::BucketCount::LEAST.get()).map(|_| Table::default()).collect();
    for (bucket, key) in tuples.iter().map(&locate) {
        tables[bucket].insert(&key, FlowSized::default(), 0, false);
    }
    let mut keys = Vec::with_capacity(BURST);
    move || {
        let batch = [(); BATCH].map(|()| tuples[random.usize(..flows)]);
        cycles::per_packet(BATCH, || {
            for burst in batch.chunks(BURST) {
                let located = burst.iter().map(&locate);
                keys.extend(
                    located.inspect(|(bucket, key)| tables[*bucket].prefetch_index(key.hint)),
                );
                keys.iter_mut().for_each(|(bucket, key)| {
                    _ = tables[*bucket].prefetch_entry(&mut key.hint, size_of::<FlowSized>())
                });
                assert!(keys.drain(..).all(|(bucket, key)| tables[bucket].find(&key).is_some()));
            }
        })
    }
}

/// 64-byte frames of established flows in random order, each batch going the other way.
fn uninspected(protocol: u8, flows: usize, mut random: Rng) -> impl FnMut() -> f64 {
    let mut firewall = Firewall::new(None);
    let mut all: Vec<_> = (0..flows).map(|_| Conversation::new(protocol, &mut random)).collect();
    for packet in all.iter_mut().flat_map(Conversation::open) {
        firewall.forward([packet]);
    }
    let mut side = 0;
    move || {
        side = 1 - side;
        firewall.forward((0..BATCH).map(|_| (side, all[random.usize(..flows)].smallest(side))))
    }
}

/// A download through the whole inspected path. The figure is for its data segments, each of which
/// also pays for its share of the handshake and the acknowledgements.
fn scan(count: usize, segment: usize, mut random: Rng) -> impl FnMut() -> f64 {
    const SEGMENTS: usize = 16 * BURST;
    let mut firewall = Firewall::new(Some(rules::compile(&rules::on_streams(&mut random, count))));
    let mut body = traffic::text(&mut random, SEGMENTS * segment - NEEDLE.len());
    body.extend(NEEDLE.bytes());
    let mut downloads = 0;
    move || {
        let mut tcp = Conversation::new(TCP, &mut random);
        let mut cycles: f64 = tcp.open().into_iter().map(|packet| firewall.forward([packet])).sum();
        for flight in body.chunks(BURST * segment) {
            let segments = flight.chunks(segment).map(|data| (1, tcp.send(1, ACK, data)));
            cycles += BURST as f64 * firewall.forward(segments);
            cycles += firewall.forward([(0, tcp.send(0, ACK, b""))]);
        }
        downloads += 1;
        assert_eq!(firewall.forget_flows(), downloads, "the scan must reach the last byte");
        cycles / SEGMENTS as f64
    }
}

/// What `ngfwd replay` spends on a frame apart from reading and inspecting it, the copy included.
fn replay(mut random: Rng) -> impl FnMut() -> f64 {
    struct Discard;
    impl Sink for Discard {
        fn frame(&mut self, _port: usize, _packet: &HeapPacket) {}
        fn event(&mut self, _event: Event) {}
    }
    let mut replay = Replay::new(&Snapshot::permissive(rules::none(), &[]), 1).unwrap();
    let mut all = [(); FLOW_COUNTS[0]].map(|()| Conversation::new(TCP, &mut random));
    move || {
        let batch =
            [(); BATCH].map(|()| all[random.usize(..all.len())].smallest(random.usize(..2)));
        cycles::per_packet(BATCH, || {
            for packet in &batch {
                let copy = HeapPacket::new(packet.frame());
                replay.feed(Entry::Known(0), copy, Time::default(), &mut Discard);
            }
        })
    }
}

fn main() {
    let criterion = &mut Criterion::default()
        .with_measurement(Cycles)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .configure_from_args();
    for (name, protocol) in PROTOCOLS {
        measure(criterion, &format!("parse/{name}"), |random| parse(protocol, random));
    }
    for flows in FLOW_COUNTS {
        measure(criterion, &format!("lookup/{flows}-flows"), |random| lookup(flows, random));
    }
    for ((name, protocol), flows) in
        PROTOCOLS.into_iter().flat_map(|it| FLOW_COUNTS.map(|flows| (it, flows)))
    {
        let name = format!("uninspected/{name}/{flows}-flows");
        measure(criterion, &name, |random| uninspected(protocol, flows, random));
    }
    measure(criterion, "replay/no-rules", replay);
    for (rules, segment) in [(100, 1460), (5000, 1460), (5000, 64)] {
        let name = format!("scan/{rules}-rules/{segment}-bytes");
        measure(criterion, &name, |random| scan(rules, segment, random));
    }
    criterion.final_summary();
}
