//! Plays a load once through a fresh team, each worker on its own CPU, and checks what came out.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use ngfwd_benches::cpus;
use ngfwd_config::{Balance, Config, Mode};
use ngfwd_dataplane::{Counter, Snapshot, Team, Totals, Worker};
use ngfwd_inspect::Engine;
use ngfwd_wire::Time;

use crate::draft::Load;
use crate::port::{Queues, WORKERS};

const CONFIG: &str = r#"
version = 1
policy = [{ name = "out", from = "inside", action = "allow" }]
[ports]
a = { interface = "a", zone = "inside", wire = "b" }
b = { interface = "b", zone = "outside" }
"#;

/// A round is over before the stock wait for an elephant is.
pub(crate) const ELEPHANT_AFTER: Duration = Duration::from_millis(10);
/// With nothing sent for this long, a packet has been lost.
const PATIENCE: Duration = Duration::from_secs(10);
/// Lets whatever rules remember across flows expire.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Outcome {
    /// Until the last packet was sent.
    pub(crate) elapsed: Duration,
    /// Of the light flows' packets and of the slow ones', sorted.
    pub(crate) latencies: [Vec<Duration>; 2],
    pub(crate) totals: Totals,
}

impl Outcome {
    /// The counts that must not depend on how work is shared.
    pub(crate) fn findings(&self) -> Vec<(String, u64)> {
        const NAMES: [&str; 5] = [
            "alerts",
            "inspect.payload_bytes",
            "inspect.buffer_bytes",
            "inspect.transactions",
            "inspect.skipped_bytes.",
        ];
        NAMES.into_iter().flat_map(|prefix| self.counted(prefix)).collect()
    }

    fn counted(&self, prefix: &str) -> Vec<(String, u64)> {
        self.totals.named().filter(|(name, count)| name.starts_with(prefix) && *count > 0).collect()
    }

    fn check(&self, load: &Load, packets: u64) {
        assert_eq!(self.counted("drops."), [], "packets were dropped");
        assert_eq!(self.counted("inspect.limits."), [], "inspection hit a limit");
        assert_eq!(self.totals.get(Counter::Received), packets, "not all were received");
        assert_eq!(self.totals.get(Counter::Sent), packets, "not all were sent");
        let alerts = self.totals.get(Counter::Alerts);
        assert!(alerts >= load.needles, "{alerts} alerts for {} marked bodies", load.needles);
        if load.skips_nothing {
            assert_eq!(self.counted("inspect.skipped_bytes."), [], "bytes were skipped");
        }
    }
}

pub(crate) struct Rig {
    engine: Arc<Engine>,
    cpus: [usize; WORKERS],
    epoch: Time,
}

impl Rig {
    pub(crate) fn new(engine: Arc<Engine>) -> anyhow::Result<Self> {
        let cpus = *cpus::allowed()?.last_chunk().context("this benchmark needs two CPUs")?;
        Ok(Self { engine, cpus, epoch: Time::from_secs(1_700_000_000) })
    }

    pub(crate) fn play(&mut self, load: &mut Load, balance: Balance) -> Outcome {
        self.epoch = self.epoch + BETWEEN_ROUNDS;
        let race = &Race {
            epoch: self.epoch,
            packets: load.script.packets(),
            ready: Barrier::new(WORKERS),
            start: OnceLock::new(),
            sent: Default::default(),
        };
        let ports = load.script.preload().map(|queues| vec![queues]);
        let mut team = Team::new(&self.snapshot(load, balance), ports.into()).unwrap();
        let elapsed = thread::scope(|scope| {
            let places = team.workers.iter_mut().zip(self.cpus).enumerate();
            let threads: Vec<_> = places
                .map(|(index, (worker, cpu))| scope.spawn(move || race.run(worker, index, cpu)))
                .collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
        });
        wind_down(&mut team, self.epoch + race.start.get().unwrap().elapsed());

        let mut latencies = [Vec::new(), Vec::new()];
        for queues in team.workers.iter_mut().map(port) {
            assert_eq!(queues.out_of_order, 0, "packets overtook others of their flow");
            latencies.iter_mut().zip(&queues.latencies).for_each(|(all, own)| all.extend(own));
            load.script.recover(queues);
        }
        latencies.iter_mut().for_each(|all| all.sort_unstable());
        let outcome = Outcome { elapsed, latencies, totals: team.counters.totals() };
        outcome.check(load, race.packets);
        outcome
    }

    fn snapshot(&self, load: &Load, balance: Balance) -> Arc<Snapshot> {
        let mut config = Config::parse(CONFIG, Path::new("bench.toml")).unwrap();
        // No config file can make a port its own peer.
        config.ports.truncate(1);
        config.ports[0].mode = Mode::Wire(0);
        config.dataplane.cores = self.cpus.into();
        config.dataplane.balance = balance;
        config.policy[0].inspect = load.is_inspected;
        if load.is_elephant {
            config.elephants.after = ELEPHANT_AFTER;
        }
        Snapshot::new(&config, self.engine.clone(), &[])
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Progress(AtomicU64);

/// What the threads of one round share.
struct Race {
    epoch: Time,
    packets: u64,
    ready: Barrier,
    start: OnceLock<Instant>,
    sent: [Progress; WORKERS],
}

impl Race {
    /// Polls until all workers together have sent everything. Returns when this one last sent.
    fn run(&self, worker: &mut Worker<Queues>, index: usize, cpu: usize) -> Duration {
        cpus::pin(cpu).unwrap();
        self.ready.wait();
        // Late enough for the other thread to have woken.
        let start = *self.start.get_or_init(|| Instant::now() + Duration::from_millis(2));
        port(worker).start = start;
        while Instant::now() < start {}

        let (mut now, mut sent, mut sent_at) = (Duration::ZERO, 0, Duration::ZERO);
        let (mut by_all, mut progress_at) = (0, Duration::ZERO);
        while by_all < self.packets && now - progress_at < PATIENCE {
            let is_busy = worker.poll(self.epoch + now);
            now = start.elapsed();
            let queues = port(worker);
            if queues.sent > sent {
                (sent, sent_at, progress_at) = (queues.sent, now, now);
                self.sent[index].0.store(sent, Relaxed);
            }
            // A saturated worker leaves the other's cache line alone.
            if !is_busy || queues.is_exhausted() {
                let sum = self.sent.iter().map(|sent| sent.0.load(Relaxed)).sum();
                if sum > by_all {
                    (by_all, progress_at) = (sum, now);
                }
            }
        }
        sent_at
    }
}

fn port(worker: &mut Worker<Queues>) -> &mut Queues {
    worker.port(0).unwrap()
}

/// Lets buckets on the move arrive, then ends every flow, which publishes the counters.
fn wind_down(team: &mut Team<Queues>, now: Time) {
    while team.workers.iter_mut().map(|worker| worker.poll(now)).filter(|&busy| busy).count() > 0 {}
    for worker in &mut team.workers {
        while !worker.shut_down(now) {
            team.events.drain().for_each(drop);
        }
    }
}
