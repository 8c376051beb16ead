//! Cycles a packet, and new flows a second, for routing, stateful policy and masquerade on one
//! core, without a NIC.
//! An argument caps the number of flows; the largest cases need 7 GB.

mod port;
mod subject;

use std::time::Instant;

use ngfwd_benches::cycles;
use ngfwd_wire::protocol::{TCP, UDP};

use subject::{STEADY_FLOWS, Subject};

/// As in the daemon.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 40;
const BATCHES: usize = 200;
const STEADY_ROUNDS: usize = 15;

fn main() {
    let most = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(usize::MAX);
    let (wall, start) = (Instant::now(), cycles::now());
    let hertz = || (cycles::now() - start) as f64 / wall.elapsed().as_secs_f64();
    new_flows(hertz);
    packets(most, hertz());
}

/// As many flows expire as open.
fn new_flows(hertz: impl Fn() -> f64) {
    let mut subjects = [UDP, TCP].map(|protocol| Subject::new(protocol, 0, true).0);
    let rounds = (0..=STEADY_ROUNDS).map(|_| subjects.each_mut().map(Subject::churn));
    // The first fills the tables.
    let rounds = Vec::from_iter(rounds).split_off(1);
    println!(
        "{STEADY_FLOWS} flows  first packet  expiry  new flows a second  with two more packets"
    );
    for (at, name) in ["UDP", "TCP"].into_iter().enumerate() {
        let mut rounds = Vec::from_iter(rounds.iter().map(|round| round[at]));
        rounds.sort_by(|a, b| f64::total_cmp(&(a[0] + a[2]), &(b[0] + b[2])));
        for (rank, place) in [("best", 0), ("median", STEADY_ROUNDS / 2)] {
            let [first, next, expiry] = rounds[place];
            let [rate, whole] = [0.0, next].map(|more| hertz() / (first + expiry + more));
            println!("{name} {rank:<8} {first:>13.0} {expiry:>7.0} {rate:>19.0} {whole:>22.0}");
        }
    }
}

fn packets(most: usize, hertz: f64) {
    let sizes =
        [1024, 100_096, 1_000_192, 10_000_128].into_iter().filter(|&flows| flows - 256 < most);
    let cases = sizes.map(|flows| (flows, true)).chain([(1024, false)]);
    let cases = Vec::from_iter(cases.flat_map(|case| [("UDP", UDP, case), ("TCP", TCP, case)]));
    let subjects =
        cases.iter().map(|&(_, protocol, (flows, offload))| Subject::new(protocol, flows, offload));
    let mut subjects = Vec::from_iter(subjects);
    let mut rounds = vec![Vec::new(); cases.len()];
    for _ in 0..ROUNDS {
        for ((subject, _), rounds) in subjects.iter_mut().zip(&mut rounds) {
            rounds.push(subject.round(BATCHES));
        }
    }
    println!("\n         flows  checksums   best  median  new flows a second while growing");
    for (((name, _, (flows, offload)), (_, opening)), mut rounds) in
        cases.into_iter().zip(subjects).zip(rounds)
    {
        rounds.sort_by(f64::total_cmp);
        let (best, median, rate) = (rounds[0], rounds[ROUNDS / 2], hertz / opening);
        let checksums = if offload { "NIC" } else { "software" };
        // A small table fills so quickly that one page fault would decide its rate.
        let rate = if flows < 100_000 { String::new() } else { format!("{rate:.0}") };
        println!("{name} {flows:>10}  {checksums:<9} {best:>6.0} {median:>7.0} {rate:>33}");
    }
}
