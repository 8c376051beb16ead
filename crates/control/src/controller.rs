//! The control thread's loop.

use std::io;
use std::time::Duration;

use ngfwd_config::Config;
use ngfwd_dataplane::{Counter, Counters, Events, Health, Totals};
use ngfwd_wire::{Link, Losses};
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{self, Interval, MissedTickBehavior};
use tracing::{info, warn};

use crate::ports::PortWatch;
use crate::{Clock, EveLog};

pub struct Controller {
    runtime: Runtime,
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

/// What the control thread looks after.
pub struct Duties<'a, P> {
    pub config: &'a Config,
    pub clock: Clock,
    /// One for each of the config's devices.
    pub ports: &'a mut [P],
    pub health: &'a Health,
    pub events: Events,
    pub log: Option<EveLog>,
    pub counters: &'a Counters,
    /// Writes to the NICs the moves that workers have asked for.
    pub steer: &'a mut dyn FnMut(),
    /// How many workers have not ended.
    pub running: &'a dyn Fn() -> usize,
    /// Asks the workers to end their flows and return.
    pub stop: &'a dyn Fn(),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub events_written: u64,
    /// Lost to a slow or failing log.
    pub events_unwritten: u64,
}

impl Controller {
    /// From here on a signal waits for [`run`](Self::run) instead of ending the process.
    pub fn new() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let _context = runtime.enter();
        // Once caught, even unheard, a file size limit is a write error like a full disk.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
            runtime,
        })
    }

    /// Returns once every worker has ended, after a signal or after one of them failed.
    pub fn run<P: Link + Losses>(mut self, duties: Duties<'_, P>) -> Outcome {
        let Duties {
            config,
            clock,
            ports,
            health,
            mut events,
            mut log,
            counters,
            steer,
            running,
            stop,
        } = duties;
        let workers = config.dataplane.workers();
        let mut watch = PortWatch::new(config, ports, health, clock.now());
        let mut statistics = Statistics { counters, earlier: vec![[0; 2]; workers], received: 0 };
        let mut drain = || match &mut log {
            Some(log) => log.submit(events.drain(), clock.skew()),
            None => events.drain().for_each(drop),
        };
        self.runtime.block_on(async {
            let [mut draining, mut links, mut losses, mut reports] = [10, 100, 1000, 60_000].map(every);
            while running() == workers {
                tokio::select! {
                    _ = self.terminate.recv() => break,
                    _ = self.interrupt.recv() => break,
                    _ = self.hang_up.recv() => warn!("SIGHUP ignored: restart to change the configuration"),
                    _ = draining.tick() => {
                        steer();
                        drain();
                    }
                    _ = links.tick() => {
                        watch.check_links(clock.now());
                        watch.check_gateways();
                    }
                    _ = losses.tick() => watch.check_losses(),
                    _ = reports.tick() => statistics.report(),
                }
            }
            info!("stopping");
            stop();
            while running() > 0 {
                steer();
                drain();
                time::sleep(Duration::from_millis(1)).await;
            }
            drain();
        });
        watch.finish();
        log.map(EveLog::close).unwrap_or_default()
    }
}

fn every(milliseconds: u64) -> Interval {
    let period = Duration::from_millis(milliseconds);
    let mut interval = time::interval_at(time::Instant::now() + period, period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

struct Statistics<'a> {
    counters: &'a Counters,
    /// Each worker's busy cycles and all its cycles, at the last report.
    earlier: Vec<[u64; 2]>,
    received: u64,
}

impl Statistics<'_> {
    /// Silent while there is no traffic.
    fn report(&mut self) {
        let load = |(own, earlier): (Totals, &mut [u64; 2])| {
            let now = [Counter::BusyCycles, Counter::Cycles].map(|counter| own.get(counter));
            let before = std::mem::replace(earlier, now);
            let [busy, all] = [0, 1].map(|index| now[index].saturating_sub(before[index]));
            format!("{:.1}%", 100.0 * busy as f64 / all.max(1) as f64)
        };
        let loads: Vec<String> =
            self.counters.by_worker().zip(&mut self.earlier).map(load).collect();
        let totals = self.counters.totals();
        let received = totals.get(Counter::Received);
        if received != std::mem::replace(&mut self.received, received) {
            info!(
                received,
                dropped = totals.dropped(),
                flows = totals.get(Counter::FlowsActive),
                alerts = totals.get(Counter::Alerts),
                events_lost = totals.get(Counter::EventsLost),
                steals = totals.get(Counter::Steals),
                busy = %loads.join(","),
            );
        }
    }
}
