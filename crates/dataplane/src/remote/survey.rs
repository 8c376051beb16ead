//! A visit to every flow, a few in each poll. Its place is kept in each bucket, so buckets may
//! move meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_queue::ArrayQueue;
use ngfwd_wire::{Time, Tuple, Vlans};

use super::Exports;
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
    pub app: ngfwd_apps::Finding,
    pub user: Option<Arc<crate::User>>,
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
    List(FlowFilter, Found),
    Kill(FlowFilter, Found),
    Export(Option<Time>, Arc<Exports>),
    /// Removes, without a word, the flows that have been neither used nor told of since then.
    Forget(Time),
}

/// Picked flows on their way to the control thread.
pub(crate) struct Found {
    records: ArrayQueue<FlowRecord>,
    room: usize,
}

impl Found {
    /// Every worker may find room at the same moment, and then add one.
    pub(super) fn new(room: usize, workers: usize) -> Self {
        Self { records: ArrayQueue::new(room + workers), room }
    }
}

/// A flow that lasts from its start to its end is visited, and only rarely twice.
pub struct Survey {
    serial: u64,
    pub(crate) task: Task,
    buckets_left: AtomicUsize,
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
        Self { serial, task, buckets_left: AtomicUsize::new(buckets) }
    }

    pub fn is_done(&self) -> bool {
        self.buckets_left.load(Ordering::Acquire) == 0
    }

    /// Takes the flows that have been picked since the last call. While they are not taken, the
    /// survey pauses, and packets do not.
    pub fn flows(&self) -> impl Iterator<Item = FlowRecord> {
        std::iter::from_fn(|| self.search()?.1.records.pop())
    }

    pub(crate) fn is_paused(&self) -> bool {
        match &self.task {
            Task::Export(_, exports) => exports.is_half_full(),
            _ => self.search().is_some_and(|(_, found)| found.records.len() >= found.room),
        }
    }

    /// Whether the filter picks the flow.
    pub(crate) fn consider(&self, record: FlowRecord) -> bool {
        let Some((_, found)) = self.search().filter(|(filter, _)| filter(&record)) else {
            return false;
        };
        let kept = found.records.push(record);
        debug_assert!(kept.is_ok());
        true
    }

    fn search(&self) -> Option<(&FlowFilter, &Found)> {
        match &self.task {
            Task::Renew | Task::Export(..) | Task::Forget(_) => None,
            Task::List(filter, found) | Task::Kill(filter, found) => Some((filter, found)),
        }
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
