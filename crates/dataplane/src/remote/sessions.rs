//! The queues by which sessions leave the workers and reach them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_queue::{ArrayQueue, SegQueue};
use ngfwd_wire::rss::{self, BucketCount};
use serde::{Deserialize, Serialize};

use crate::{Neighbour, Session};

/// At 100,000 new connections a second, what a tenth of a second brings.
const NEWS_ROOM: usize = 32_768;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Export {
    pub session: Session,
    /// Its packets have lately come here. Otherwise it is only one of all that there are.
    pub is_news: bool,
}

/// Sessions on their way from the workers.
pub struct Exports {
    queue: ArrayQueue<Export>,
    lost: AtomicU64,
}

impl Exports {
    /// Half of the `room` must be enough for one from each worker.
    pub fn new(room: usize) -> Arc<Self> {
        Arc::new(Self { queue: ArrayQueue::new(room), lost: AtomicU64::new(0) })
    }

    /// Those that wait now, in order.
    pub fn take(&self) -> impl Iterator<Item = Export> {
        std::iter::from_fn(|| self.queue.pop()).take(self.queue.len())
    }

    /// How many have found no room.
    pub fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }

    pub(crate) fn put(&self, export: Export) -> bool {
        let is_kept = self.queue.push(export).is_ok();
        if !is_kept {
            self.lost.fetch_add(1, Relaxed);
        }
        is_kept
    }

    /// A survey leaves the other half for what cannot wait.
    pub(crate) fn is_half_full(&self) -> bool {
        self.queue.len() >= self.queue.capacity() / 2
    }
}

/// What a session does to a flow that is here already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Nothing. It is from this node's own file, and so is no copy unless it was one.
    Restored,
    /// Nothing.
    Hearsay,
    /// It replaces a copy.
    Stock,
    /// It replaces a copy, and tells any other flow that another node carries a part of it.
    News,
    /// It replaces anything.
    Command,
}

pub struct Sessions {
    buckets: BucketCount,
    /// By bucket. Whoever offers keeps them short.
    offered: Box<[SegQueue<(Session, Weight)>]>,
    neighbours: SegQueue<Neighbour>,
    waiting: AtomicUsize,
    is_held: AtomicBool,
    news: Option<Arc<Exports>>,
}

impl Sessions {
    pub(crate) fn new(buckets: BucketCount, has_peers: bool) -> Self {
        Self {
            buckets,
            offered: (0..buckets.get()).map(|_| SegQueue::new()).collect(),
            neighbours: SegQueue::new(),
            waiting: AtomicUsize::new(0),
            is_held: AtomicBool::new(false),
            news: has_peers.then(|| Exports::new(NEWS_ROOM)),
        }
    }

    /// With `[ha]`, workers put each flow here when it opens, closes or gets a verdict.
    pub fn news(&self) -> Option<&Arc<Exports>> {
        self.news.as_ref()
    }

    /// While they are held, workers leave packets at the ports.
    pub fn hold(&self, is_held: bool) {
        self.is_held.store(is_held, Relaxed);
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.is_held.load(Relaxed)
    }

    pub fn offer(&self, session: Session, weight: Weight) {
        let bucket = self.buckets.bucket(rss::hash(&session.tuples()[0]));
        self.waiting.fetch_add(1, AcqRel);
        self.offered[bucket].push((session, weight));
    }

    pub fn offer_neighbour(&self, neighbour: Neighbour) {
        self.neighbours.push(neighbour);
    }

    /// How many sessions have been offered, and not yet taken.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.waiting.load(Acquire)
    }

    pub(crate) fn take(&self, bucket: usize) -> Option<(Session, Weight)> {
        self.offered[bucket].pop().inspect(|_| _ = self.waiting.fetch_sub(1, AcqRel))
    }

    #[inline]
    pub(crate) fn take_neighbour(&self) -> Option<Neighbour> {
        if self.neighbours.is_empty() { None } else { self.neighbours.pop() }
    }
}
