//! What packets, polls and hand-offs cost on this machine, in cycles.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ngfwd_benches::cycles;
use ngfwd_benches::firewall::Firewall;
use ngfwd_benches::traffic::{self, Conversation, MSS, Packets};
use ngfwd_lb::{Balancer, Buckets, Exchange, Steering, Temper};

use crate::worker::{Packet, room};

/// How many conversations of one kind go through the firewall side by side.
const ABREAST: usize = 32;
/// Each figure is the least of this many tries, which leaves out interruptions.
const TRIES: usize = 5;

pub(crate) const MIX: &str = "connections in equal numbers: TLS with 64 KB, HTTP with 32 KB of gzipped text, with 4 KB plain";

pub(crate) fn millisecond() -> u64 {
    let (wall, start) = (Instant::now(), cycles::now());
    std::thread::sleep(Duration::from_millis(100));
    ((cycles::now() - start) as f64 / wall.elapsed().as_secs_f64() / 1000.0) as u64
}

/// The cost of each packet of the mix, in a vector with the same packet of other conversations.
pub(crate) fn packets(firewall: &mut Firewall) -> Vec<u32> {
    let mut random = Rng::with_seed(1);
    let mut costs = Vec::new();
    for (port, messages) in web(&mut random) {
        let mut best = Vec::new();
        for _ in 0..TRIES {
            let messages = [&messages[0][..], &messages[1][..]];
            let talk = |_| Conversation::to_port(port, &mut random).exchange(messages, MSS);
            let mut talks: Vec<_> = (0..ABREAST).map(talk).map(Packets::into_iter).collect();
            best.resize(talks[0].len(), u32::MAX);
            for best in &mut best {
                let cycles = firewall.play(talks.iter_mut().flat_map(Iterator::next));
                *best = (cycles as u32 / ABREAST as u32).min(*best);
            }
        }
        costs.extend(best);
    }
    costs
}

fn web(random: &mut Rng) -> [(u16, [Vec<u8>; 2]); 3] {
    let [hello, mut reply] = traffic::tls_hellos();
    for _ in 0..4 {
        reply.extend([23, 3, 3, 0x40, 0]);
        reply.extend(std::iter::repeat_with(|| random.u8(..)).take(0x4000));
    }
    let page = traffic::gzip(&traffic::text(random, 32 << 10));
    let zipped = traffic::response("Content-Encoding: gzip\r\n", &page);
    let plain = traffic::response("", &traffic::text(random, 4 << 10));
    let get = || traffic::get(b"index.html");
    [(443, [hello, reply]), (80, [get(), zipped]), (80, [get(), plain])]
}

/// A poll of the pipeline with one packet that needs next to no work.
pub(crate) fn poll(firewall: &mut Firewall) -> u64 {
    let mut talk = Conversation::to_port(443, &mut Rng::with_seed(2));
    firewall.play(talk.open());
    least(|| firewall.play([(0, talk.send(0, ngfwd_wire::tcp::ACK, b""))]))
}

/// What balancing costs one of a team, with both ends of each ring in one core's cache.
pub(crate) struct Balancing {
    pub(crate) give: u64,
    pub(crate) take: u64,
    /// To look at all rings and find nothing.
    pub(crate) look: u64,
    pub(crate) review: u64,
}

pub(crate) fn balancing(workers: usize, count: usize, millisecond: u64) -> Balancing {
    const BURST: u64 = 8;
    let mut team = Exchange::<(), Packet>::team(workers, count, room(workers));
    let [sender, receiver, ..] = &mut team[..] else { panic!("a team has two workers or more") };
    let mut buckets = Buckets::new(count, 0, workers);
    let mut receive = || time(|| _ = receiver.receive(usize::MAX, |it| _ = black_box(it)));
    let mut send = || {
        let send = |_| assert!(sender.send(&mut buckets, 1, black_box(Packet::default())).is_ok());
        time(|| (0..BURST).for_each(send))
    };
    let look = least(&mut receive);
    let give = least(|| (send(), receive()).0) / BURST;
    let take = least(|| (send(), receive()).1).saturating_sub(look) / BURST;

    let steering = Arc::new(Steering::new(count, workers));
    let mut balancers = Balancer::team(workers, count, Temper::steady(millisecond), &steering);
    let review = least(|| time(|| balancers[0].review(cycles::now(), &mut buckets, sender)));
    Balancing { give, take, look, review }
}

fn time(work: impl FnOnce()) -> u64 {
    cycles::per_packet(1, work) as u64
}

fn least(cycles: impl FnMut() -> u64) -> u64 {
    std::iter::repeat_with(cycles).take(20 * TRIES).min().unwrap()
}
