//! One worker on a wire between two memory ports.

use std::path::Path;
use std::sync::Arc;

use ngfwd_config::Config;
use ngfwd_dataplane::{Counter, Snapshot, Team};
use ngfwd_inspect::{Engine, RuleOptions, RuleSet, Settings};
use ngfwd_wire::{HeapPacket, MemoryPort, Time};

use crate::cycles;

const CONFIG: &str = r#"
version = 1
policy = [{ name = "out", from = "inside", action = "allow" }]
[ports]
a = { interface = "a", zone = "inside", wire = "b" }
b = { interface = "b", zone = "outside" }
"#;

pub(crate) fn engine(rules: Option<&str>) -> Arc<Engine> {
    let file = tempfile::NamedTempFile::with_suffix(".rules").unwrap();
    std::fs::write(&file, rules.unwrap_or_default()).unwrap();
    let paths = rules.map(|_| file.path().into()).into_iter().collect();
    let rules = RuleSet::load(&RuleOptions { paths, ..RuleOptions::default() }).unwrap();
    assert!(rules.rejected().is_empty(), "{:?}", rules.rejected());
    Engine::compile(rules, Settings::default()).unwrap()
}

pub(crate) struct Firewall {
    team: Team<MemoryPort>,
    now: Time,
}

impl Firewall {
    /// Without rules, policy says `inspect = false`. Checksums are verified in software.
    pub(crate) fn new(rules: Option<&str>) -> Self {
        let mut config = Config::parse(CONFIG, Path::new("bench.toml")).unwrap();
        config.policy[0].inspect = rules.is_some();
        let snapshot = Snapshot::new(&config, engine(rules), &[]);
        let ports = vec![MemoryPort::default(), MemoryPort::default()];
        Self {
            team: Team::new(&snapshot, vec![ports]).unwrap(),
            now: Time::from_secs(1_700_000_000),
        }
    }

    /// Returns the cycles that the worker spends on each packet. Making and freeing them is left out.
    pub(crate) fn forward(
        &mut self,
        packets: impl IntoIterator<Item = (usize, HeapPacket)>,
    ) -> f64 {
        let (worker, mut count) = (&mut self.team.workers[0], 0);
        for (port, packet) in packets {
            worker.port(port).unwrap().incoming.push_back(packet);
            count += 1;
        }
        let cycles = cycles::per_packet(count, || {
            while (0..2).any(|port| !worker.port(port).unwrap().incoming.is_empty()) {
                worker.poll(self.now);
            }
        });
        let sent: usize =
            (0..2).map(|port| worker.port(port).unwrap().outgoing.drain(..).count()).sum();
        assert_eq!(sent, count, "a benchmark must not measure drops");
        cycles
    }

    /// Lets every flow time out, and returns how many alerts there have been.
    pub(crate) fn forget_flows(&mut self) -> u64 {
        self.now = self.now + std::time::Duration::from_secs(86_400);
        while self.team.workers[0].poll(self.now) {}
        self.team.counters.totals().get(Counter::Alerts)
    }
}
