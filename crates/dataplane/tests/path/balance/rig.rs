//! Workers on one port that is its own peer, so that a flow's two directions stay in order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use ngfwd_config::{Balance, Config, EventKind, Mode};
use ngfwd_dataplane::{Counter, Event, Options, Snapshot, Stopwatch, Team, Totals, Tuning};
use ngfwd_inspect::{Engine, Settings};
use ngfwd_wire::{FlowKey, Tuple};

use super::nic::{EventPort, Nic, Queue};
use super::traffic::RULES;
use crate::frames::layout;
use crate::lab::*;

const POLICY: &str = r#"{ name = "trusted", service = "udp/9", action = "allow", inspect = false },
    { name = "rest", action = "allow" }"#;

thread_local!(static TICKS: Cell<u64> = const { Cell::new(0) });

/// Each reading takes so many microseconds, so that work costs the same on any machine.
pub(crate) const fn ticking<const MICROSECONDS: u64>() -> Tuning {
    let read = || TICKS.replace(TICKS.get() + MICROSECONDS);
    Tuning { stopwatch: Stopwatch { read, per_millisecond: 1000 }, is_restless: false }
}

pub(super) fn one_port(balance: Balance) -> Config {
    let mut config = config(POLICY);
    config.ports.truncate(1);
    (config.ports[0].mode, config.dataplane.balance) = (Mode::Wire(0), balance);
    config
}

pub(super) const EVENTS: &[EventKind] =
    &[EventKind::Alert, EventKind::Drop, EventKind::Flow, EventKind::Http, EventKind::Elephant];

pub(super) fn deep_engine(rules: &str) -> Arc<Engine> {
    let settings = Settings { stream_depth: u64::MAX, body_depth: u64::MAX, ..Settings::default() };
    engine_with(rules, settings)
}

pub(super) fn snapshot(config: &Config) -> Arc<Snapshot> {
    Snapshot::new(config, deep_engine(RULES), EVENTS)
}

/// Each flow's frames and events, in their order.
#[derive(Default, PartialEq)]
pub(super) struct ByFlow(BTreeMap<String, (Vec<Vec<u8>>, Vec<Event>)>);

impl ByFlow {
    pub(super) fn new(frames: Vec<Vec<u8>>, events: Vec<Event>) -> Self {
        let mut flows = Self::default();
        let key = |tuple: &Tuple| format!("{:?}", FlowKey::new(tuple, 0, [0; 3]).0.tuple(false));
        frames
            .into_iter()
            .for_each(|it| flows.0.entry(key(&layout(&it).tuple)).or_default().0.push(it));
        events.into_iter().for_each(|it| flows.0.entry(key(&it.tuple)).or_default().1.push(it));
        flows
    }

    pub(super) fn frames(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.0.values().flat_map(|flow| &flow.0)
    }

    #[track_caller]
    pub(super) fn assert_eq(&self, expected: &Self) {
        assert!(self.0.keys().eq(expected.0.keys()));
        for ((flow, own), expected) in self.0.iter().zip(expected.0.values()) {
            assert_eq!(own.1.iter().zip(&expected.1).find(|(own, other)| own != other), None);
            assert_eq!((own.0.len(), own.1.len()), (expected.0.len(), expected.1.len()), "{flow}");
            assert!(own.0 == expected.0, "{flow} is out of order");
        }
    }
}

/// What must not depend on who did the work.
pub(super) fn outcome(totals: &Totals) -> Vec<(String, u64)> {
    let families = ["inspect.", "drops.", "bytes.", "alerts", "packets.sent", "flows.opened"];
    totals.named().filter(|it| families.iter().any(|family| it.0.starts_with(family))).collect()
}

pub(super) struct Rig {
    pub(super) team: Team<Queue>,
    pub(super) nic: Arc<Mutex<Nic>>,
    pub(super) events: Vec<Event>,
}

impl Rig {
    pub(super) fn new(config: &Config, workers: usize, tuning: Tuning, is_steered: bool) -> Self {
        let nic = Arc::new(Mutex::new(Nic::new(workers)));
        let queues =
            (0..workers).map(|worker| vec![Queue { nic: nic.clone(), worker, is_steered }]);
        let has_device = config.dataplane.balance == Balance::Eventdev;
        let schedulers = EventPort::team(if has_device { workers } else { 0 });
        let options = Options { tuning, schedulers, ..Options::default() };
        Self {
            team: Team::with(&snapshot(config), queues.collect(), options).unwrap(),
            nic,
            events: Vec::new(),
        }
    }

    /// What one worker makes of the frames, if it never yields.
    pub(super) fn alone(frames: &[Vec<u8>]) -> (ByFlow, Totals) {
        let mut rig = Self::new(&one_port(Balance::Static), 1, ticking::<0>(), false);
        rig.play(frames);
        rig.finish()
    }

    pub(super) fn nic(&self) -> MutexGuard<'_, Nic> {
        self.nic.lock().unwrap()
    }

    pub(super) fn deliver(&self, frames: &[Vec<u8>]) {
        frames.iter().for_each(|frame| self.nic().deliver(frame));
    }

    /// Polls each worker once. False if none had anything to do.
    pub(super) fn turn(&mut self) -> bool {
        let busy = self.team.workers.iter_mut().fold(false, |busy, it| it.poll(START) | busy);
        self.events.extend(self.team.events.drain());
        busy
    }

    pub(super) fn play(&mut self, frames: &[Vec<u8>]) {
        self.deliver(frames);
        while self.turn() {}
    }

    pub(super) fn count(&self, counter: Counter) -> u64 {
        self.team.counters.totals().get(counter)
    }

    pub(super) fn finish(&mut self) -> (ByFlow, Totals) {
        while !self.team.workers.iter_mut().fold(true, |done, it| it.shut_down(START) & done) {
            self.events.extend(self.team.events.drain());
        }
        self.events.extend(self.team.events.drain());
        let totals = self.team.counters.totals();
        assert_accounted(&totals);
        let gauges = [Counter::FlowsActive, Counter::FlowsHalfOpen, Counter::Backlog];
        assert_eq!(gauges.map(|it| totals.get(it)), [0; 3]);
        (ByFlow::new(self.nic().sent.clone(), self.events.clone()), totals)
    }
}
