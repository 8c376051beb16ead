//! The levels below a function: what a hash, a checksum and a ring cost, and what the machine's
//! memory and its cores' caches allow. `packet` has the lookup.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use ngfwd_benches::traffic::Conversation;
use ngfwd_benches::{cpus, cycles};
use ngfwd_dataplane::KeyHasher;
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{BURST, FlowKey, checksum, rss};

/// As the daemon's, so that large tables are on huge pages here too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 9;
const STEPS: usize = 200_000;
const LINE: usize = 64;

/// Prints the median of the rounds, each of which returns the cycles of one step.
fn report(name: &str, nanos_per_cycle: f64, round: impl FnMut() -> f64) {
    let mut all = Vec::from_iter(std::iter::repeat_with(round).take(ROUNDS));
    all.sort_by(f64::total_cmp);
    let cycles = all[ROUNDS / 2];
    println!("{name:48}{cycles:10.1} cycles{:10.1} ns", cycles * nanos_per_cycle);
}

fn each(mut step: impl FnMut(usize)) -> f64 {
    cycles::per_packet(STEPS, || (0..STEPS).for_each(&mut step))
}

fn main() -> std::io::Result<()> {
    let cores = cpus::allowed()?;
    cpus::pin(cores[0])?;
    let (wall, start) = (Instant::now(), cycles::now());
    thread::sleep(std::time::Duration::from_millis(100));
    let nanos = wall.elapsed().as_nanos() as f64 / (cycles::now() - start) as f64;
    micro(nanos);
    memory(nanos);
    match cores[1..] {
        [] => println!("there is one core, so nothing is handed to another"),
        [near] => between_cores(near, nanos),
        [near, .., far] => [near, far].into_iter().for_each(|other| between_cores(other, nanos)),
    }
    Ok(())
}

fn micro(nanos: f64) {
    let (mut random, hasher) = (Rng::with_seed(1), KeyHasher::secret());
    let tuples = [(); 256].map(|()| Conversation::new(UDP, &mut random).tuple);
    report("RSS hash", nanos, || each(|at| _ = black_box(rss::hash(black_box(&tuples[at % 256])))));
    report("flow key and its hash", nanos, || {
        each(|at| {
            _ = black_box(hasher.hash(FlowKey::new(black_box(&tuples[at % 256]), 0, [0; 3]).0))
        })
    });
    for length in [20, 1480] {
        let bytes = vec![7; length];
        report(&format!("checksum of {length} B"), nanos, || {
            each(|_| _ = black_box(checksum::of(black_box(&bytes))))
        });
    }
    let (mut sender, mut receiver) = rtrb::RingBuffer::new(2048);
    report("ring, in and out on one core", nanos, || {
        each(|at| _ = black_box((sender.push(at), receiver.pop())))
    });
}

fn memory(nanos: f64) {
    const WORDS: usize = LINE / size_of::<usize>();
    for kibibytes in [16, 256, 4 << 10, 512 << 10] {
        // Each line names the next, in one random cycle, so no load can start before the last ends.
        let (mut lines, mut at) = (vec![[0; WORDS]; (kibibytes << 10) / LINE], 0);
        let mut order = Vec::from_iter(0..lines.len());
        Rng::with_seed(1).shuffle(&mut order);
        (order.iter().zip(order.iter().cycle().skip(1)))
            .for_each(|(&from, &to)| lines[from][0] = to);
        report(&format!("latency of a load, within {kibibytes} KiB"), nanos, || {
            each(|_| at = lines[black_box(at)][0])
        });
    }
    let (source, mut copy) = (vec![1_u64; 32 << 20], vec![2; 32 << 20]);
    let bandwidth = |name: &str, work: &mut dyn FnMut()| {
        let rounds = (0..ROUNDS).map(|_| cycles::per_packet(size_of_val(&source[..]), &mut *work));
        println!("{name:48}{:10.1} GB/s", (rounds.fold(f64::MAX, f64::min) * nanos).recip());
    };
    bandwidth("one core reads memory", &mut || {
        _ = black_box(black_box(&source).iter().sum::<u64>())
    });
    bandwidth("one core copies memory", &mut || black_box(&mut copy).copy_from_slice(&source));
}

fn between_cores(other: usize, nanos: f64) {
    let (ball, total) = (AtomicU64::new(0), (ROUNDS * STEPS) as u64);
    let hit = |number: u64| {
        while ball.load(Acquire) != number {
            spin_loop();
        }
        ball.store(number + 1, Release);
    };
    // What a hand-off carries is about this large.
    let (mut sender, mut receiver) = rtrb::RingBuffer::<[u64; 32]>::new(2048);
    thread::scope(|scope| {
        scope.spawn(|| {
            cpus::pin(other).unwrap();
            (0..total).for_each(|turn| hit(2 * turn + 1));
            for _ in 0..total / BURST as u64 {
                while receiver.slots() < BURST {
                    spin_loop();
                }
                receiver.read_chunk(BURST).unwrap().into_iter().for_each(|it| _ = black_box(it));
            }
        });
        let mut turns = 0..;
        report(&format!("a cache line to core {other}"), nanos, || {
            each(|_| hit(2 * turns.next().unwrap())) / 2.0
        });
        report(&format!("ring to core {other}, for each of a burst's 256 B"), nanos, || {
            each(|at| {
                while at % BURST == 0 && sender.slots() < BURST {
                    spin_loop();
                }
                if at % BURST == 0 {
                    sender
                        .write_chunk_uninit(BURST)
                        .unwrap()
                        .fill_from_iter([[at as u64; 32]; BURST]);
                }
            })
        });
    });
}
