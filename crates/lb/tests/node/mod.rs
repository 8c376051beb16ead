//! A worker that follows the protocol as the dataplane does, and checks the order of what it serves.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::{Buckets, Exchange, Mover, Room, Steering};

pub(crate) struct Work {
    pub(crate) bucket: usize,
    /// Where the work goes once `bucket` has served it, as a tunnel's inner packet does.
    pub(crate) then: Option<usize>,
    pub(crate) stream: usize,
    pub(crate) number: usize,
}

/// How much of each stream a bucket has served, at its first hop and at its last.
#[derive(Default)]
pub(crate) struct Served(BTreeMap<(usize, bool), usize>);

pub(crate) struct Desk {
    pub(crate) buckets: Buckets<Served>,
    ready: VecDeque<Work>,
    tries: usize,
}

impl Mover<Served, Work> for Desk {
    fn buckets(&mut self) -> &mut Buckets<Served> {
        &mut self.buckets
    }

    /// Odd buckets are slow to pack, so that even ones can overtake them.
    fn pack(&mut self, bucket: usize) -> bool {
        self.tries += bucket % 2;
        bucket.is_multiple_of(2) || self.tries.is_multiple_of(4)
    }

    fn unpack(&mut self, _: usize, held: impl Iterator<Item = Work>) {
        self.ready.extend(held);
    }
}

/// A bucket that the NIC is to deliver here.
struct Homing {
    bucket: usize,
    has_asked: bool,
    held: Vec<Work>,
}

pub(crate) struct Node {
    me: usize,
    pub(crate) exchange: Exchange<Served, Work>,
    pub(crate) desk: Desk,
    pub(crate) port: VecDeque<Work>,
    pub(crate) steering: Arc<Steering>,
    homing: Option<Homing>,
    /// What must yet be taken from the port before a drain ends.
    owed: Option<usize>,
    /// Work that has had its last hop here.
    pub(crate) finished: usize,
}

impl Node {
    pub(crate) fn team(workers: usize, buckets: usize, ring: usize) -> Vec<Self> {
        let steering = Arc::new(Steering::new(buckets, workers));
        let node = |(me, exchange)| Self {
            me,
            exchange,
            desk: Desk {
                buckets: Buckets::new(buckets, me, workers),
                ready: VecDeque::new(),
                tries: 0,
            },
            port: VecDeque::new(),
            steering: steering.clone(),
            homing: None,
            owed: None,
            finished: 0,
        };
        let room = Room { ring, outbox: 4096, hold: 4096 };
        Exchange::team(workers, buckets, room).into_iter().enumerate().map(node).collect()
    }

    /// Takes up to `limit` from the port and from each ring.
    pub(crate) fn poll(&mut self, limit: usize) {
        if self.exchange.begin_drain() {
            self.owed = Some(self.port.len());
        }
        let count = if self.exchange.is_congested() { 0 } else { limit.min(self.port.len()) };
        for work in self.port.drain(..count) {
            match &mut self.homing {
                Some(homing) if homing.bucket == work.bucket => homing.held.push(work),
                _ => self.desk.ready.push_back(work),
            }
        }
        self.exchange.receive(limit, |work| self.desk.ready.push_back(work));
        self.exchange.follow(&mut self.desk.buckets);
        self.serve();
        while self.exchange.tend(&mut self.desk) {
            self.serve();
        }
        self.owed = self.owed.map(|owed| owed.saturating_sub(count));
        if self.owed.take_if(|owed| *owed == 0).is_some() {
            self.exchange.end_drain();
        }
        self.go_on_homing();
    }

    pub(crate) fn begin_homing(&mut self, bucket: usize) {
        self.steering.request(bucket, self.me);
        self.homing = Some(Homing { bucket, has_asked: false, held: Vec::new() });
    }

    pub(crate) fn homing(&self) -> Option<usize> {
        self.homing.as_ref().map(|homing| homing.bucket)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        let has_work = !self.port.is_empty() || self.homing.is_some();
        !has_work && self.exchange.is_at_rest() && self.exchange.depth() == 0
    }

    fn go_on_homing(&mut self) {
        let Some(homing) = &mut self.homing else { return };
        if !homing.has_asked && self.steering.is_answered(homing.bucket) {
            homing.has_asked = true;
            self.exchange.ask_for_drain(homing.bucket);
        }
        if homing.has_asked && self.exchange.is_drained(homing.bucket) {
            self.desk.ready.extend(self.homing.take().unwrap().held);
            self.serve();
        }
    }

    fn serve(&mut self) {
        while let Some(work) = self.desk.ready.pop_front() {
            let Ok(Served(counts)) = self.desk.buckets.get(work.bucket) else {
                let sent = self.exchange.send(&mut self.desk.buckets, work.bucket, work);
                assert!(sent.is_ok(), "work has nowhere to go");
                continue;
            };
            let count = counts.entry((work.stream, work.then.is_none())).or_default();
            assert_eq!(work.number, *count, "stream {} is out of order", work.stream);
            *count += 1;
            match work.then {
                Some(bucket) => self.desk.ready.push_back(Work { bucket, then: None, ..work }),
                None => self.finished += 1,
            }
        }
    }
}

/// The one worker that has the bucket's state.
pub(crate) fn owner(nodes: &mut [Node], bucket: usize) -> usize {
    let has = |node: &mut Node| node.desk.buckets.get(bucket).is_ok().then_some(node.me);
    let owners: Vec<_> = nodes.iter_mut().filter_map(has).collect();
    assert_eq!(owners.len(), 1, "bucket {bucket} is with {owners:?}");
    owners[0]
}

pub(crate) fn finished(nodes: &[Node]) -> usize {
    nodes.iter().map(|node| node.finished).sum()
}

/// Stops all workers wherever they are, and returns how much work they gave up.
pub(crate) fn close(nodes: &mut [Node]) -> usize {
    let mut abandoned = 0;
    for node in nodes {
        node.exchange.close(&mut node.desk, |_| abandoned += 1);
        abandoned += node.port.len() + node.homing.take().map_or(0, |homing| homing.held.len());
    }
    abandoned
}
