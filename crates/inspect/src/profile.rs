//! Where inspection's time goes, by stage and by rule. Off, it costs one branch per stage.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Signature;
use crate::rule::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Not inspection's time at all.
    Outside,
    Reassemble,
    Parse,
    Decompress,
    Scan,
    Select,
    Confirm,
}

const STAGES: [&str; 6] = ["reassemble", "parse", "decompress", "scan", "select rules", "confirm"];

/// What has been measured, over all workers.
#[derive(Debug)]
pub struct Timings {
    pub stages: Vec<(&'static str, Duration)>,
    /// The rules that took any time, dearest first.
    pub rules: Vec<RuleCost>,
}

#[derive(Debug)]
pub struct RuleCost {
    pub signature: Arc<Signature>,
    pub time: Duration,
    pub tries: u64,
    pub matches: u64,
}

/// Shared by all workers, which is acceptable for a measuring run.
#[derive(Debug)]
pub(crate) struct Ledger {
    stages: [AtomicU64; STAGES.len() + 1],
    /// Nanoseconds, tries and matches.
    rules: Box<[[AtomicU64; 3]]>,
}

impl Ledger {
    pub(crate) fn new(rules: usize) -> Arc<Self> {
        Arc::new(Self {
            stages: Default::default(),
            rules: (0..rules).map(|_| Default::default()).collect(),
        })
    }

    pub(crate) fn read(&self, rules: &[Rule]) -> Timings {
        let times = self.stages[1..].iter().map(|nanos| Duration::from_nanos(nanos.load(Relaxed)));
        let mut costs = HashMap::new();
        for (rule, counts) in rules.iter().zip(&self.rules) {
            let [nanos, tries, matches] = counts.each_ref().map(|count| count.load(Relaxed));
            let signature = Arc::clone(&rule.signature);
            let cost = costs.entry((signature.gid, signature.sid));
            let cost =
                cost.or_insert(RuleCost { signature, time: Duration::ZERO, tries: 0, matches: 0 });
            cost.time += Duration::from_nanos(nanos);
            (cost.tries, cost.matches) = (cost.tries + tries, cost.matches + matches);
        }
        let mut rules: Vec<_> = costs.into_values().filter(|cost| !cost.time.is_zero()).collect();
        rules.sort_by_key(|cost| (std::cmp::Reverse(cost.time), cost.signature.sid));
        Timings { stages: STAGES.into_iter().zip(times).collect(), rules }
    }
}

/// One worker's stopwatch.
#[derive(Debug)]
pub(crate) struct Profiler(Option<Running>);

#[derive(Debug)]
struct Running {
    ledger: Arc<Ledger>,
    stage: Stage,
    since: Instant,
    away: Absence,
}

/// The nanoseconds of the current stage that went to the caller's own work.
#[derive(Clone, Debug, Default)]
pub(crate) struct Absence(Arc<AtomicU64>);

impl Absence {
    #[cold]
    pub(crate) fn during(&self, other_work: impl FnOnce()) {
        let start = Instant::now();
        other_work();
        self.0.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    }
}

impl Profiler {
    pub(crate) fn new(ledger: Option<Arc<Ledger>>) -> Self {
        Self(ledger.map(|ledger| Running {
            ledger,
            stage: Stage::Outside,
            since: Instant::now(),
            away: Absence::default(),
        }))
    }

    /// `None` while nothing is timed.
    pub(crate) fn absence(&self) -> Option<Absence> {
        self.0.as_ref().map(|running| running.away.clone())
    }

    #[inline]
    pub(crate) fn enter(&mut self, stage: Stage) {
        if let Some(running) = &mut self.0 {
            running.enter(stage);
        }
    }

    /// As `enter`, and charges the time since the last change of stage to a rule.
    #[inline]
    pub(crate) fn leave_rule(&mut self, stage: Stage, rule: u32, tried: bool, matched: bool) {
        if let Some(running) = &mut self.0 {
            let amounts = [running.enter(stage), tried.into(), matched.into()];
            for (count, amount) in running.ledger.rules[rule as usize].iter().zip(amounts) {
                count.fetch_add(amount, Relaxed);
            }
        }
    }
}

impl Running {
    /// Returns the nanoseconds of the stage that ends.
    #[cold]
    fn enter(&mut self, stage: Stage) -> u64 {
        let since = std::mem::replace(&mut self.since, Instant::now());
        let away = self.away.0.swap(0, Relaxed);
        let nanos = ((self.since - since).as_nanos() as u64).saturating_sub(away);
        self.ledger.stages[self.stage as usize].fetch_add(nanos, Relaxed);
        self.stage = stage;
        nanos
    }
}
