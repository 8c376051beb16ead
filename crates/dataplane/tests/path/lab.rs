//! A firewall with two wires. Ports 0 and 2 are inside, so a side's number is also its port's.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_config::{Config, EventKind};
use ngfwd_dataplane::{
    Change, Counter, Detail, Event, FlowEnd, Options, Snapshot, Stopwatch, Team, Totals, Tuning,
};
use ngfwd_inspect::{Engine, RuleOptions, RuleSet, Settings};
use ngfwd_wire::{DropReason, HeapPacket, MemoryPort, Packet, Time, Tuple, rss};

use crate::frames::{Connection, HANDSHAKE};

pub(crate) const START: Time = Time::from_secs(1_700_000_000);
pub(crate) const ALL_EVENTS: &[EventKind] = &[EventKind::Alert, EventKind::Drop, EventKind::Flow];
pub(crate) const OUTBOUND: &str = r#"{ name = "out", from = "inside", action = "allow" }"#;

pub(crate) fn config(policy: &str) -> Config {
    config_with(policy, "")
}

pub(crate) fn config_with(policy: &str, tables: &str) -> Config {
    let text = format!(
        r#"version = 1
        policy = [{policy}]
        [ports]
        a = {{ interface = "a", zone = "inside", wire = "b" }}
        b = {{ interface = "b", zone = "outside" }}
        c = {{ interface = "c", zone = "inside", wire = "d" }}
        d = {{ interface = "d", zone = "outside" }}
        {tables}"#
    );
    Config::parse(&text, Path::new("lab.toml")).unwrap()
}

pub(crate) fn engine(rules: &str) -> Arc<Engine> {
    engine_with(rules, Settings::default())
}

pub(crate) fn engine_with(rules: &str, settings: Settings) -> Arc<Engine> {
    let file = tempfile::NamedTempFile::with_suffix(".rules").unwrap();
    std::fs::write(&file, rules).unwrap();
    let paths = if rules.is_empty() { Vec::new() } else { vec![file.path().into()] };
    let loaded = RuleSet::load(&RuleOptions { paths, ..RuleOptions::default() }).unwrap();
    assert_eq!(loaded.loaded(), rules.lines().count(), "{:?}", loaded.rejected());
    Engine::compile(loaded, settings).unwrap()
}

pub(crate) fn first_worker(tuple: &Tuple, workers: usize) -> usize {
    ngfwd_lb::first_owner(rss::BucketCount::LEAST.bucket(rss::hash(tuple)), workers)
}

pub(crate) fn assert_accounted(totals: &Totals) {
    assert_eq!((totals.unaccounted(), totals.get(Counter::Faults)), (0, 0));
}

pub(crate) struct Lab {
    pub(crate) team: Team<MemoryPort>,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) now: Time,
    /// What the last `send` caused to leave, with the ports.
    pub(crate) sent: Vec<(usize, Vec<u8>)>,
    is_restless: bool,
}

impl Lab {
    /// Allows whatever starts inside.
    pub(crate) fn outbound() -> Self {
        Self::new(&config(OUTBOUND), 1, "")
    }

    pub(crate) fn new(config: &Config, workers: usize, rules: &str) -> Self {
        Self::logging(config, workers, rules, ALL_EVENTS)
    }

    pub(crate) fn logging(
        config: &Config,
        workers: usize,
        rules: &str,
        events: &[EventKind],
    ) -> Self {
        Self::of(config, workers, Snapshot::new(config, engine(rules), events), false)
    }

    /// Three workers whose buckets never stop moving.
    pub(crate) fn restless(config: &Config, rules: &str) -> Self {
        Self::of(config, 3, Snapshot::new(config, engine(rules), ALL_EVENTS), true)
    }

    fn of(config: &Config, workers: usize, snapshot: Arc<Snapshot>, is_restless: bool) -> Self {
        let ports = |_| config.devices().iter().map(|_| MemoryPort::default()).collect();
        let tuning = Tuning { stopwatch: Stopwatch::STOPPED, is_restless };
        let options = Options { tuning, ..Options::default() };
        let team = Team::with(&snapshot, (0..workers).map(ports).collect(), options).unwrap();
        Self { team, snapshot, now: START, sent: Vec::new(), is_restless }
    }

    pub(crate) fn port(&mut self, worker: usize, port: usize) -> &mut MemoryPort {
        self.team.workers[worker].port(port).unwrap()
    }

    /// Polls until every worker is idle, and collects what was sent.
    pub(crate) fn settle(&mut self) {
        if self.is_restless {
            // They are never idle, and so publish their counts only as time passes.
            for round in 1..=24 {
                self.now = self.now + Duration::from_millis(round / 24 * 10);
                self.team.workers.iter_mut().for_each(|worker| _ = worker.poll(self.now));
            }
        } else {
            while self.team.workers.iter_mut().fold(false, |busy, it| it.poll(self.now) | busy) {}
        }
        self.sent.clear();
        for worker in &mut self.team.workers {
            for port in 0..4 {
                let outgoing = worker.port(port).unwrap().outgoing.drain(..);
                self.sent.extend(outgoing.map(|packet| (port, packet.frame().to_vec())));
            }
        }
    }

    /// Keeps the rules.
    pub(crate) fn reload(&mut self, config: &Config) {
        self.reload_with(config, self.snapshot.engine().clone());
    }

    pub(crate) fn reload_with(&mut self, config: &Config, engine: Arc<Engine>) {
        self.apply(self.snapshot.successor(config, engine, ALL_EVENTS));
    }

    pub(crate) fn apply(&mut self, next: Arc<Snapshot>) {
        let change = Change::new(&self.snapshot, next.clone(), self.team.workers.len()).unwrap();
        self.team.remote.apply(change);
        self.snapshot = next;
        self.obey();
    }

    /// Polls until the last order has been carried out.
    pub(crate) fn obey(&mut self) {
        let is_done = (0..10_000).any(|_| {
            self.settle();
            self.team.remote.is_idle()
        });
        assert!(is_done, "the order is never finished");
        drop(self.team.remote.take_retired());
    }

    /// Returns the drops that the frame caused.
    pub(crate) fn offer(&mut self, port: usize, frame: &[u8]) -> Vec<(DropReason, u64)> {
        let before: Vec<_> = self.totals().drops().collect();
        self.port(0, port).incoming.push_back(HeapPacket::new(frame));
        self.settle();
        let earlier = |reason| before.iter().find(|it| it.0 == reason).map_or(0, |it| it.1);
        let totals = self.totals();
        assert_accounted(&totals);
        let added = totals.drops().map(|(reason, count)| (reason, count - earlier(reason)));
        added.filter(|&(_, count)| count > 0).collect()
    }

    #[track_caller]
    pub(crate) fn passes(&mut self, port: usize, frame: &[u8]) {
        assert_eq!(self.offer(port, frame), []);
        assert_eq!(self.sent, [(port ^ 1, frame.to_vec())]);
    }

    #[track_caller]
    pub(crate) fn drops(&mut self, port: usize, frame: &[u8], reason: DropReason) {
        assert_eq!(self.offer(port, frame), [(reason, 1)]);
        assert!(self.sent.iter().all(|(_, sent)| sent != frame));
    }

    #[track_caller]
    pub(crate) fn play(&mut self, connection: &mut Connection, steps: &[(usize, u8)]) {
        for (side, frame) in connection.script(steps) {
            self.passes(side, &frame);
        }
    }

    #[track_caller]
    pub(crate) fn connect(&mut self, tuple: Tuple) -> Connection {
        let mut connection = Connection::new(tuple);
        self.play(&mut connection, HANDSHAKE);
        connection
    }

    pub(crate) fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.settle();
    }

    pub(crate) fn totals(&self) -> Totals {
        self.team.counters.totals()
    }

    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.totals().get(counter)
    }

    pub(crate) fn events(&mut self) -> Vec<Event> {
        self.team.events.drain().collect()
    }

    /// Why flows have ended since events were last read.
    pub(crate) fn endings(&mut self) -> Vec<FlowEnd> {
        let end =
            |event: Event| if let Detail::Flow { end } = event.detail { Some(end) } else { None };
        self.team.events.drain().filter_map(end).collect()
    }
}
