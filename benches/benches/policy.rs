//! What a new flow costs under 10 rules and under 10,000, for policies of several shapes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Instant;

use fastrand::Rng;
use ngfwd_benches::firewall::{Firewall, LIFETIME};
use ngfwd_benches::traffic::Conversation;
use ngfwd_benches::{memory, rules};
use ngfwd_config::{AddressRange, Config, Selector, Set};
use ngfwd_dataplane::{Counter, Snapshot};
use ngfwd_wire::protocol::UDP;

const ROUNDS: usize = 9;
const FLOWS: usize = 50_000;
/// Made, and freed, outside the timing.
const QUEUED: usize = 256;
const HEAD: &str = r#"
flows.max = 131072
ports.a = { interface = "a", zone = "inside", wire = "b" }
ports.b = { interface = "b", zone = "outside" }
"#;

struct Shape {
    name: &'static str,
    ipv6: bool,
    /// How many named sets the rules draw from. With none, each has lists of its own.
    sets: usize,
    /// In a set, or in each of a rule's source and destination.
    prefixes: usize,
    host_bits: RangeInclusive<u32>,
    /// All prefixes lie in one network with this many host bits.
    room: u32,
    /// Each rule draws which fields it has: 1 for source, 2 for destination and 4 for service.
    fields: RangeInclusive<u8>,
}

const PLAIN: Shape = Shape {
    name: "one prefix",
    ipv6: false,
    sets: 0,
    prefixes: 1,
    host_bits: 0..=8,
    room: 30,
    fields: 7..=7,
};
const OWN: Shape = Shape { name: "100 prefixes each", prefixes: 50, ..PLAIN };
const SHAPES: [Shape; 8] = [
    PLAIN,
    Shape { name: "wildcards", fields: 1..=6, ..PLAIN },
    OWN,
    Shape { name: "the same, any service", fields: 3..=3, ..OWN },
    Shape { name: "the same, IPv6", ipv6: true, host_bits: 64..=80, room: 112, ..OWN },
    Shape { name: "the same, overlapping", host_bits: 0..=20, room: 24, ..OWN },
    Shape { name: "4 sets of 100,000", sets: 4, prefixes: 100_000, ..PLAIN },
    Shape {
        name: "200 overlapping sets",
        sets: 200,
        prefixes: 2000,
        host_bits: 0..=14,
        room: 24,
        ..PLAIN
    },
];

impl Shape {
    /// The lowest address in use.
    fn base(&self) -> u128 {
        if self.ipv6 { 0x2001 << 112 } else { 64 << 24 }
    }

    fn list(&self, random: &mut Rng) -> String {
        let prefix = |_| {
            let host_bits = random.u32(self.host_bits.clone());
            let bits = self.base() | random.u128(..1 << self.room) >> host_bits << host_bits;
            match self.ipv6 {
                true => format!("'{}/{}'", Ipv6Addr::from_bits(bits), 128 - host_bits),
                false => format!("'{}/{}'", Ipv4Addr::from_bits(bits as u32), 32 - host_bits),
            }
        };
        format!("[{}]", Vec::from_iter((0..self.prefixes).map(prefix)).join(","))
    }

    /// A rule's service is a port of its own, so that an earlier one seldom takes its flows.
    fn config(&self, rules: usize, random: &mut Rng) -> String {
        let mut text = HEAD.to_owned();
        text.extend(
            (0..self.sets).map(|set| format!("addresses.s{set} = {}\n", self.list(random))),
        );
        for rule in 0..rules {
            let [source, destination] = [(); 2].map(|()| match self.sets {
                0 => self.list(random),
                sets => format!("'s{}'", random.usize(..sets)),
            });
            let fields = [
                format!("source = {source}\n"),
                format!("destination = {destination}\n"),
                format!("service = 'udp/{}'\n", 20_000 + rule),
            ];
            let kept = random.u8(self.fields.clone());
            text +=
                "[[policy]]\nfrom = 'inside'\nto = 'outside'\naction = 'allow'\ninspect = false\n";
            text.extend((0..3).filter(|at| kept >> at & 1 == 1).map(|at| &*fields[at]));
        }
        text
    }

    fn flow(&self, rule: &Selector, random: &mut Rng) -> Conversation {
        let bits = |address: &IpAddr| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let mut flow = Conversation::new(UDP, random);
        let address = |set: &Option<Set<AddressRange>>| match set {
            Some(set) => {
                let range = &set[0][random.usize(..set[0].len())];
                random.u128(bits(range.start())..=bits(range.end()))
            }
            None => self.base() | random.u128(..1 << self.room),
        };
        flow.tuple.addresses = [&rule.source, &rule.destination].map(address);
        flow.tuple.ports[1] = rule.service.as_ref().map_or(4000, |set| *set[0][0].ports.start());
        flow.tuple.ipv6 = self.ipv6;
        flow
    }
}

struct Subject {
    shape: &'static Shape,
    config: Config,
    firewall: Firewall,
    /// Seconds to read the config, seconds to compile it, and megabytes compiled.
    costs: [f64; 3],
    best: f64,
}

impl Subject {
    fn new(shape: &'static Shape, rules: usize, random: &mut Rng) -> anyhow::Result<Self> {
        let (text, engine) = (shape.config(rules, random), rules::none());
        let start = Instant::now();
        let config = Config::parse(&text, Path::new("bench.toml"))?;
        let read = start.elapsed().as_secs_f64();
        let (before, start) = (memory::held(), Instant::now());
        let snapshot = Snapshot::new(&config, engine, &[]);
        let compile = start.elapsed().as_secs_f64();
        let costs = [read, compile, memory::held().saturating_sub(before) as f64 / 1e6];
        Ok(Self { shape, config, firewall: Firewall::of(&snapshot), costs, best: f64::MAX })
    }

    fn round(&mut self, random: &mut Rng) {
        let mut flow = |_| {
            let rule = &self.config.policy[random.usize(..self.config.policy.len())];
            self.shape.flow(&rule.selector, random)
        };
        let mut flows = Vec::from_iter((0..FLOWS).map(&mut flow));
        let firewall = &mut self.firewall;
        let opened = firewall.totals().get(Counter::FlowsOpened);
        let send = |flows: &mut [Conversation]| {
            firewall.forward(flows.iter_mut().map(|flow| (0, flow.smallest(0))))
                * flows.len() as f64
        };
        let spent: f64 = flows.chunks_mut(QUEUED).map(send).sum();
        self.best = self.best.min(spent / FLOWS as f64);
        firewall.wait(LIFETIME);
        let opened = firewall.totals().get(Counter::FlowsOpened) - opened;
        assert!(opened as usize > FLOWS * 9 / 10, "only {opened} flows were new");
    }
}

fn main() -> anyhow::Result<()> {
    let random = &mut Rng::with_seed(5);
    let mut pairs = Vec::new();
    for shape in &SHAPES {
        pairs.push([Subject::new(shape, 10, random)?, Subject::new(shape, 10_000, random)?]);
    }
    for _ in 0..ROUNDS {
        pairs.iter_mut().flatten().for_each(|subject| subject.round(random));
    }
    println!(
        "\ncycles a new flow       10 rules  10,000   ratio  to plain  read s  compile s     MB"
    );
    for [few, many] in &pairs {
        let (name, [read, compile, megabytes]) = (many.shape.name, many.costs);
        let [ratio, to_plain] = [few, &pairs[0][0]].map(|base| many.best / base.best);
        print!("{name:24}{:8.0}{:8.0}{ratio:7.2}x{to_plain:9.2}x", few.best, many.best);
        println!("{read:8.2}{compile:11.2}{megabytes:7.1}");
    }
    Ok(())
}
