//! What the control thread, the API's handlers and slow jobs share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use ngfwd_api::change::{Applied, Reload};
use ngfwd_config::Config;
use ngfwd_dataplane::{Counters, Remote, Snapshot};
use tracing::warn;

use crate::commit::{Boot, Committer, Rules, Running};
use crate::readings::Readings;
use crate::workers::Workers;
use crate::{Clock, Journal, Outcome, RuleLoader};

pub struct Daemon {
    pub(crate) clock: Clock,
    pub(crate) started: Instant,
    pub(crate) counters: Counters,
    pub(crate) readings: Mutex<Readings>,
    pub(crate) workers: Workers,
    /// Held for the whole of a reload, so never taken on the control thread.
    pub(crate) committer: Mutex<Committer>,
    pub(crate) journal: Mutex<Journal>,
    /// Of the journals that reloads have replaced.
    pub(crate) closed_journals: Mutex<Outcome>,
    pub(crate) running: Mutex<Arc<Running>>,
}

impl Daemon {
    /// `config` is the boot's, completed by the devices.
    pub fn new(
        boot: Boot,
        config: Config,
        (rules, load_rules): (Rules, RuleLoader),
        journal: Journal,
        remote: Remote,
        counters: Counters,
    ) -> Arc<Self> {
        let (committer, running) = Committer::start(boot, config, rules, load_rules);
        Arc::new(Self {
            clock: Clock::start(),
            started: Instant::now(),
            counters,
            readings: Mutex::default(),
            workers: Workers::new(remote),
            committer: Mutex::new(committer),
            journal: Mutex::new(journal),
            closed_journals: Mutex::default(),
            running: Mutex::new(Arc::new(running)),
        })
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn running(&self) -> Arc<Running> {
        lock(&self.running).clone()
    }

    /// During a reload it is ahead of [`running`](Self::running) for a moment.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.workers.snapshot()
    }

    /// Blocks. A refusal is logged too, since its client may be a timer or a signal.
    pub(crate) fn reload(&self, request: Reload) -> Result<Applied> {
        let result = lock(&self.committer).reload(self, request);
        result.context("nothing was changed").inspect_err(|error| {
            let text = format!("{error:#}");
            warn!("reload refused: {}", text.lines().next().unwrap_or_default());
        })
    }

    /// Waits a short while for the old one's disk.
    pub(crate) fn replace_journal(&self, next: Journal) -> Outcome {
        let old = std::mem::replace(&mut *lock(&self.journal), next);
        let Outcome { events_written, events_unwritten } = old.close();
        let mut closed = lock(&self.closed_journals);
        closed.events_written += events_written;
        closed.events_unwritten += events_unwritten;
        *closed
    }
}

/// A request that panics must not take the control plane with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
