use std::sync::Arc;

use ngfwd_protocols::{BufferPool, Spares};
use ngfwd_wire::Direction;

use super::candidates::{Candidate, Candidates};
use super::journal::Journal;
use super::scan::Scans;
use super::transaction::Transaction;
use crate::counters::Counters;
use crate::engine::Engine;
use crate::matching::Matcher;
use crate::profile::Profiler;
use crate::shared::Shared;
use crate::{Error, Limit};

/// A rule that matched while one packet was inspected.
#[derive(Clone, Copy, Debug)]
pub(super) struct Match {
    pub(super) rule: u32,
    pub(super) direction: Direction,
    /// Its action is on the flow, not just on the packet.
    pub(super) whole_flow: bool,
}

/// All that one worker needs to match rules, kept so that it never allocates twice.
#[derive(Debug)]
pub(super) struct Workspace {
    pub(super) scans: Scans,
    pub(super) matcher: Matcher,
    pub(super) candidates: Candidates,
    /// The rules about to be tried.
    pub(super) due: Vec<u32>,
    /// The gates that have passed their screens.
    pub(super) gates: Vec<usize>,
    /// Rules on transactions that the raw stream has triggered.
    pub(super) handed: Vec<Candidate>,
    pub(super) buffers: BufferPool,
    pub(super) transactions: Spares<Transaction>,
    pub(super) counters: Counters,
    pub(super) journal: Journal,
    pub(super) profiler: Profiler,
    /// The engine's, but for a trace.
    pub(super) shared: Arc<Shared>,
    pub(super) is_tracing: bool,
    pub(super) lists: Option<Arc<dyn crate::Lists>>,

    pub(super) matches: Vec<Match>,
    /// The packet hit a limit that drops its flow.
    pub(super) over_limit: bool,
}

impl Workspace {
    pub(super) fn new(engine: &Engine) -> Result<Self, Error> {
        Ok(Self {
            scans: Scans::new(engine)?,
            matcher: Matcher::new(),
            candidates: Candidates::new(engine.rules.len()),
            due: Vec::new(),
            gates: Vec::new(),
            handed: Vec::new(),
            buffers: BufferPool::default(),
            transactions: Spares::default(),
            counters: Counters::new(),
            journal: Journal::new(&[]),
            profiler: Profiler::new(engine.ledger.get().cloned()),
            shared: engine.shared.clone(),
            lists: None,
            is_tracing: false,
            matches: Vec::new(),
            over_limit: false,
        })
    }

    pub(super) fn hit_limit(&mut self, limit: Limit, engine: &Engine) {
        self.counters.add(limit, 1);
        self.over_limit |= engine.settings.drop_at.contains(&limit);
    }
}
