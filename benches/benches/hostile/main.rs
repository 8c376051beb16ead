//! What a sender can make one connection cost, at two sizes, beside ordinary traffic.
//! An argument picks the rows whose names contain it.

mod senders;

use ngfwd_benches::firewall::{Firewall, LIFETIME};
use ngfwd_benches::traffic::{MSS, Packets, gzip, response};
use ngfwd_benches::{cycles, rules};
use ngfwd_dataplane::Counter;
use ngfwd_inspect::measuring::{self, Bait};
use ngfwd_wire::{DropReason, Packet};

use senders::{GZIP, Place, download, downloads, reordered, repeat, request, text};

/// Ten times this is still within the stock body depth.
const SIZE: usize = 10_000;
/// The quickest counts, since interruptions only ever add.
const RUNS: usize = 5;

const LEGEND: &str = "\
c/B     cycles per byte of frames, both ways, at size N and at 10N
growth  the second over the first: 1.0 is linear
worst   the higher of the two over ordinary traffic at the same size
Limits and drops are those counted at N | at 10N.";

struct Cost {
    per_byte: f64,
    limits: String,
}

struct Bench {
    firewall: Firewall,
    /// The cycles that timers take when there is no flow to end.
    idle: u64,
    filter: String,
    ordinary: [f64; 2],
}

impl Bench {
    /// Cycles per byte, the end of the flow included.
    fn once(&mut self, packets: Packets) -> f64 {
        let bytes: usize = packets.iter().map(|(_, packet)| packet.frame().len()).sum();
        let cycles = cycles::on_core(|| {
            self.firewall.play(packets) + self.firewall.wait(LIFETIME).saturating_sub(self.idle)
        });
        cycles / bytes as f64
    }

    fn cost(&mut self, make: impl Fn() -> Packets) -> Cost {
        let per_byte = (0..RUNS).map(|_| self.once(make())).fold(f64::MAX, f64::min);
        let before = self.firewall.totals();
        self.once(make());
        let after = self.firewall.totals();
        assert_eq!(after.get(Counter::FlowsActive), 0, "each run must start without flows");
        assert_eq!(after.dropped_for(DropReason::NoFlow), 0, "packets outlived their flow");
        let counted = after.named().zip(before.named()).filter_map(|((name, now), (_, then))| {
            let name = name.trim_start_matches("inspect.");
            let signs = ["limits.", "drops.", "refused", "unconfirmed", "evicted", "overflowed"];
            (now > then && signs.iter().any(|sign| name.contains(sign)))
                .then(|| format!("{name}={}", now - then))
        });
        Cost { per_byte, limits: Vec::from_iter(counted).join(" ") }
    }

    fn costs(&mut self, make: impl Fn(usize) -> Packets) -> [Cost; 2] {
        [SIZE, 10 * SIZE].map(|size| self.cost(|| make(size)))
    }

    fn show(&self, name: &str, [small, large]: [Cost; 2]) {
        let (first, second) = (small.per_byte, large.per_byte);
        let (growth, worst) =
            (second / first, f64::max(first / self.ordinary[0], second / self.ordinary[1]));
        let limits = format!("{} | {}", small.limits, large.limits);
        let limits = if limits == " | " { "" } else { limits.trim() };
        println!("{name:52}{first:9.1}{second:9.1}{growth:8.2}{worst:8.1}x  {limits}");
    }

    fn row(&mut self, name: &str, make: impl Fn(usize) -> Packets) {
        if name.contains(&self.filter) {
            let costs = self.costs(make);
            self.show(name, costs);
        }
    }

    /// Tries the bait of each rule alone, from inside and from outside, and shows the dearest.
    fn dearest_rule(&mut self, name: &str, place: Place, baits: &[&Bait<'_>]) {
        const FINALISTS: usize = 16;
        if !name.contains(&self.filter) {
            return;
        }
        let mut trials = Vec::new();
        for bait in baits {
            // Runs of letters and of spaces keep a regular expression busy.
            let gaps: &[&[u8]] =
                if bait.has_regex { &[b"", &[b'a'; 200], &[b' '; 200]] } else { &[b""] };
            for (gap, inbound) in gaps.iter().flat_map(|gap| [(gap, false), (gap, true)]) {
                let unit = [&bait.contents.concat(), *gap].concat();
                trials.push((self.once(place.fill(&unit, SIZE, inbound)), bait.sid, unit, inbound));
            }
        }
        trials.sort_by(|a, b| b.0.total_cmp(&a.0));
        let finalists = trials.iter().take(FINALISTS).map(|(_, sid, unit, inbound)| {
            (sid, self.costs(|size| place.fill(unit, size, *inbound)))
        });
        let highest = |costs: &[Cost; 2]| costs[0].per_byte.max(costs[1].per_byte);
        if let Some((sid, costs)) = finalists.max_by(|a, b| highest(&a.1).total_cmp(&highest(&b.1)))
        {
            self.show(&format!("{name}: sid {sid}"), costs);
        }
    }
}

fn segments(bench: &mut Bench) {
    bench.row("one-byte segments, body", |size| download("", &text(size), 1));
    bench.row("one-byte segments, raw", |size| request(&text(size), 1));
    bench.row("one-byte segments, endless header", |size| {
        request(&[&b"GET / HTTP/1.1\r\n"[..], &repeat(b"Name: value\r\n", size)].concat(), 1)
    });
    for segment in [MSS, 32, 1] {
        let name = |order| format!("reordering, {segment}-byte segments {order}");
        bench.row(&name("reversed"), |size| reordered(size, segment, |flight| flight.reverse()));
        bench.row(&name("shuffled"), |size| reordered(size, segment, senders::shuffle));
        bench.row(&name("combed"), |size| reordered(size, segment, senders::comb));
    }
}

fn patterns(bench: &mut Bench, baits: &[Bait<'_>]) {
    for (name, place) in Place::ALL {
        let suited = Vec::from_iter(baits.iter().filter(|bait| place.suits(bait)));
        // The same at both sizes, or the larger would reach more rules.
        let mut all = Vec::from_iter(suited.iter().map(|bait| bait.fast_pattern));
        all.sort_by_key(|pattern| (pattern.len(), *pattern));
        all.dedup();
        let unit = repeat(&all.concat(), SIZE);
        if !unit.is_empty() {
            let name = format!("fast patterns, {name}, many");
            bench.row(&name, |size| place.fill(&unit, size, false));
            bench.row(&format!("{name}, inbound"), |size| place.fill(&unit, size, true));
        }
        let (regex, plain): (Vec<_>, Vec<_>) = suited.iter().partition(|bait| bait.has_regex);
        bench.dearest_rule(&format!("fast patterns, {name}, dearest"), place, &plain);
        bench.dearest_rule(&format!("regex, {name}, dearest"), place, &regex);
    }
}

fn compression(bench: &mut Bench, baits: &[Bait<'_>]) {
    let in_bodies = baits.iter().filter(|bait| Place::ResponseBody.suits(bait));
    let patterns = Vec::from_iter(in_bodies.flat_map(|bait| bait.fast_pattern).take(500).copied());
    for (name, unit) in [("zeros", vec![0]), ("text", text(500)), ("fast patterns", patterns)] {
        let full = response(GZIP, &gzip(&repeat(&unit, 10 * SIZE)));
        bench.row(&format!("compressed, many bodies of {name}"), |size| downloads(&full, size));
    }
    let member = gzip(&vec![0; 1 << 20]);
    let bomb = |size: usize| member.repeat(size.div_ceil(member.len()));
    bench.row("compressed, one bomb", |size| download(GZIP, &bomb(size), MSS));
    let twice = response("Content-Encoding: gzip, gzip\r\n", &gzip(&bomb(SIZE)));
    bench.row("compressed, many bombs of two layers", |size| downloads(&twice, size));
    let empty = gzip(b"");
    bench.row("compressed, empty members", |size| download(GZIP, &repeat(&empty, size), MSS));
    let hollow = response("Content-Encoding: gzip, gzip\r\n", &gzip(&repeat(&empty, 10 * SIZE)));
    bench.row("compressed, empty members in two layers", |size| downloads(&hollow, size));
}

fn main() -> anyhow::Result<()> {
    let engine = rules::chosen()?;
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut firewall = Firewall::untimed(Some(engine.clone()));
    let idle = (0..100).map(|_| firewall.wait(LIFETIME)).min().unwrap_or(0);
    let mut bench = Bench { firewall, idle, filter, ordinary: [0.0; 2] };
    println!("N       {SIZE} bytes in one connection\n{LEGEND}\n");
    println!("{:52}{:>9}{:>9}{:>8}{:>9}  limits", "", "c/B N", "c/B 10N", "growth", "worst");
    let ordinary = bench.costs(|size| download("", &text(size), MSS));
    bench.ordinary = ordinary.each_ref().map(|cost| cost.per_byte);
    bench.show("ordinary download", ordinary);
    bench.row("ordinary download, gzip", |size| download(GZIP, &gzip(&text(size)), MSS));
    bench.row("ordinary small requests", |size| downloads(&response("", &text(200)), size));

    let baits = Vec::from_iter(measuring::baits(&engine));
    segments(&mut bench);
    patterns(&mut bench, &baits);
    compression(&mut bench, &baits);
    Ok(())
}
