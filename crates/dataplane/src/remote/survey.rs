//! A visit to every flow, a few in each poll. Its place is kept in each bucket, so buckets may
//! move meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crossbeam_queue::ArrayQueue;
use ngfwd_wire::{Time, Tuple, Vlans};

use crate::FlowSummary;

/// It runs on the workers, for every flow, so it must be quick and take no lock.
pub type FlowFilter = Box<dyn Fn(&FlowRecord) -> bool + Send + Sync>;

/// A flow as it is now.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowRecord {
    /// The real ends, client first.
    pub tuple: Tuple,
    /// Where NAT applies: each end as the other knows it.
    pub translated: Option<Tuple>,
    /// On the client's side, and on the server's.
    pub ports: [usize; 2],
    pub vlans: Vlans,
    pub summary: FlowSummary,
    pub app_proto: Option<&'static str>,
    pub policy: Option<Arc<str>>,
    /// `inspect`, `bypass`, `trust`, `block` (by inspection) or `deny` (by policy or a block).
    pub treatment: &'static str,
    /// Unless another packet comes.
    pub expires: Time,
    pub worker: usize,
}

pub(crate) enum Task {
    /// Judges each flow by the snapshot that came with it, and moves it to that one's rules.
    Renew,
    List(FlowFilter, ArrayQueue<FlowRecord>),
    Kill(FlowFilter, ArrayQueue<FlowRecord>),
}

/// A flow that lasts from its start to its end is visited, and only rarely twice.
pub struct Survey {
    serial: u64,
    pub(crate) task: Task,
    buckets_left: AtomicUsize,
    matched: AtomicU64,
}

/// A bucket's place in the latest survey to reach it.
#[derive(Default)]
pub(crate) struct Progress {
    serial: u64,
    /// Entries are visited from the last to the first, since a removal moves only the last.
    left: Option<usize>,
}

impl Survey {
    pub(super) fn new(serial: u64, task: Task, buckets: usize) -> Self {
        Self { serial, task, buckets_left: AtomicUsize::new(buckets), matched: AtomicU64::new(0) }
    }

    pub fn is_done(&self) -> bool {
        self.buckets_left.load(Ordering::Acquire) == 0
    }

    /// How many flows the filter has picked, kept or not.
    pub fn matched(&self) -> u64 {
        self.matched.load(Ordering::Relaxed)
    }

    /// Takes those that were kept.
    pub fn flows(&self) -> Vec<FlowRecord> {
        match &self.task {
            Task::Renew => Vec::new(),
            Task::List(_, found) | Task::Kill(_, found) => {
                std::iter::from_fn(|| found.pop()).collect()
            }
        }
    }

    /// Whether the filter picks the flow.
    pub(crate) fn consider(&self, record: FlowRecord) -> bool {
        let (Task::List(filter, found) | Task::Kill(filter, found)) = &self.task else {
            return false;
        };
        let is_picked = filter(&record);
        if is_picked {
            self.matched.fetch_add(1, Ordering::Relaxed);
            _ = found.push(record);
        }
        is_picked
    }

    /// The next position to visit in a table of `len` entries.
    pub(crate) fn next(&self, progress: &mut Progress, len: usize) -> Option<usize> {
        if progress.serial < self.serial {
            *progress = Progress { serial: self.serial, left: Some(len) };
        }
        progress.left = progress.left?.min(len).checked_sub(1);
        if progress.left.is_none() {
            self.buckets_left.fetch_sub(1, Ordering::AcqRel);
        }
        progress.left
    }
}
