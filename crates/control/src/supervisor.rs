//! What systemd is told. Without `NOTIFY_SOCKET` nothing is sent.

use std::time::{Duration, Instant};

use ngfwd_dataplane::{Counter, Counters};
use sd_notify::NotifyState;
use tracing::{info, warn};

const FORWARDING: NotifyState = NotifyState::Status("forwarding");

/// A worker publishes its clock between polls, idle or not, so one whose clock stands still is
/// stuck. Watching for that costs the workers nothing.
pub(crate) struct Supervisor<'a> {
    counters: &'a Counters,
    watchdog: Option<Duration>,
    /// Each worker's clock when all had last moved on, and when that was.
    clocks: Vec<u64>,
    vouched: Option<Instant>,
    /// The worker last reported.
    stuck: Option<usize>,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(counters: &'a Counters) -> Self {
        let clocks = vec![0; counters.by_worker().count()];
        let watchdog = sd_notify::watchdog_enabled();
        Self { counters, watchdog, clocks, vouched: None, stuck: None }
    }

    /// Call it often. It takes no lock, so a reload cannot hold it up.
    pub(crate) fn check(&mut self, now: Instant) {
        let has_waited = |share: u32| {
            self.vouched.zip(self.watchdog).is_some_and(|(then, limit)| now - then >= limit / share)
        };
        if self.vouched.is_some() && !has_waited(4) {
            return;
        }
        let clocks = Vec::from_iter(self.counters.by_worker().map(|it| it.get(Counter::Cycles)));
        match clocks.iter().zip(&self.clocks).position(|(now, before)| now == before) {
            None => {
                self.vouch();
                (self.clocks, self.vouched) = (clocks, Some(now));
            }
            Some(worker) if self.stuck != Some(worker) && has_waited(2) => {
                let text = format!("worker {worker} is stuck");
                warn!("{text}, so the watchdog is not fed");
                tell(&[NotifyState::Status(&text)]);
                self.stuck = Some(worker);
            }
            Some(_) => {}
        }
    }

    fn vouch(&mut self) {
        if self.vouched.is_none() {
            return tell(&[NotifyState::Ready, FORWARDING]);
        }
        if self.stuck.take().is_some() {
            info!("every worker is polling again");
            tell(&[FORWARDING]);
        }
        tell(&[NotifyState::Watchdog]);
    }

    pub(crate) fn announce_stop(self) {
        tell(&[NotifyState::Stopping, NotifyState::Status("stopping")]);
    }
}

/// systemd queues 512 messages, so only one that has hung for most of an hour makes this wait.
fn tell(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!("cannot notify the service manager: {error}");
    }
}
