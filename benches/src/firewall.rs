//! One worker on a wire between two memory ports.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_config::Config;
use ngfwd_dataplane::{Counter, Options, Snapshot, Stopwatch, Team, Totals, Tuning};
use ngfwd_inspect::Engine;
use ngfwd_wire::{BURST, HeapPacket, MemoryPort, Time};

use crate::{cycles, rules};

/// Longer than any TCP flow lasts under `CONFIG`, and short enough to pass a million times.
pub const LIFETIME: Duration = Duration::from_secs(600);

const CONFIG: &str = r#"
version = 1
policy = [{ name = "out", from = "inside", action = "allow" }]
flows.timeouts.tcp_established = "300s"
[ports]
a = { interface = "a", zone = "inside", wire = "b" }
b = { interface = "b", zone = "outside" }
"#;

fn snapshot(engine: Option<Arc<Engine>>) -> Arc<Snapshot> {
    let mut config = Config::parse(CONFIG, Path::new("bench.toml")).unwrap();
    config.policy[0].inspect = engine.is_some();
    Snapshot::new(&config, engine.unwrap_or_else(rules::none), &[])
}

pub struct Firewall {
    team: Team<MemoryPort>,
    now: Time,
}

impl Firewall {
    /// Without an engine, policy says `inspect = false`. Checksums are verified in software.
    pub fn new(engine: Option<Arc<Engine>>) -> Self {
        Self::of(&snapshot(engine))
    }

    /// No flow seems slow to it, so what it holds and drops does not depend on the machine's speed.
    pub fn untimed(engine: Option<Arc<Engine>>) -> Self {
        Self::tuned(&snapshot(engine), Tuning { stopwatch: Stopwatch::STOPPED, is_restless: false })
    }

    /// For a config whose only ports are the two ends of a wire.
    pub fn of(snapshot: &Arc<Snapshot>) -> Self {
        Self::tuned(snapshot, Tuning::default())
    }

    fn tuned(snapshot: &Arc<Snapshot>, tuning: Tuning) -> Self {
        let ports = vec![MemoryPort::default(), MemoryPort::default()];
        let options = Options { tuning, ..Options::default() };
        Self {
            team: Team::with(snapshot, vec![ports], options).unwrap(),
            now: Time::from_secs(1_700_000_000),
        }
    }

    /// Returns the cycles that the worker spends on each packet. Making and freeing them is left out.
    pub fn forward(&mut self, packets: impl IntoIterator<Item = (usize, HeapPacket)>) -> f64 {
        let count = packets.into_iter().map(|(port, packet)| self.queue(port, packet)).count();
        let (cycles, sent) = self.drain();
        assert_eq!(sent, count, "a benchmark must not measure drops");
        cycles as f64 / count as f64
    }

    /// Takes the packets strictly in their order, and may drop them. Returns the cycles for all.
    pub fn play(&mut self, packets: impl IntoIterator<Item = (usize, HeapPacket)>) -> u64 {
        let (mut cycles, mut last_port, mut queued) = (0, 0, 0);
        for (port, packet) in packets {
            if queued == BURST || queued > 0 && port != last_port {
                cycles += self.drain().0;
                queued = 0;
            }
            self.queue(port, packet);
            (last_port, queued) = (port, queued + 1);
        }
        cycles + self.drain().0
    }

    /// Lets every flow time out, and returns how many alerts there have been.
    pub fn forget_flows(&mut self) -> u64 {
        self.wait(LIFETIME);
        self.totals().get(Counter::Alerts)
    }

    /// Returns the cycles spent on timers.
    pub fn wait(&mut self, time: Duration) -> u64 {
        self.now = self.now + time;
        let start = cycles::now();
        while self.team.workers[0].poll(self.now) {}
        cycles::now() - start
    }

    /// Moves the clock on a little, since a worker publishes its counts only now and then.
    pub fn totals(&mut self) -> Totals {
        self.wait(Duration::from_millis(20));
        self.team.counters.totals()
    }

    fn queue(&mut self, port: usize, packet: HeapPacket) {
        self.team.workers[0].port(port).unwrap().incoming.push_back(packet);
    }

    /// The cycles that the queued packets take, and how many are sent.
    fn drain(&mut self) -> (u64, usize) {
        let (worker, start) = (&mut self.team.workers[0], cycles::now());
        while (0..2).any(|port| !worker.port(port).unwrap().incoming.is_empty()) {
            worker.poll(self.now);
        }
        let cycles = cycles::now() - start;
        (cycles, (0..2).map(|port| worker.port(port).unwrap().outgoing.drain(..).count()).sum())
    }
}
