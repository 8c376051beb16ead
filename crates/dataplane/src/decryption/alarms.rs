//! When proxies need their turns. A flow's alarms lie in its bucket, and move with it; a worker
//! knows only when each of its buckets is next due. An alarm is never removed, only ignored.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::time::Duration;

use ngfwd_wire::{FlowKey, Time};

/// No alarm is set further ahead, which bounds how many ignored ones there are.
const FURTHEST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Packet,
    Timer,
}

/// The alarms that a flow heeds, by [`Cause`].
#[derive(Default)]
pub(crate) struct Wakes([Option<Time>; 2]);

impl Wakes {
    /// The time of the alarm to set, unless one will do that is set already.
    pub(crate) fn ask(&mut self, cause: Cause, at: Time, now: Time) -> Option<Time> {
        let (own, at) = (&mut self.0[cause as usize], at.min(now + FURTHEST));
        own.is_none_or(|set| at < set).then(|| *own.insert(at))
    }

    pub(crate) fn heeds(&mut self, at: Time) -> bool {
        self.0.iter_mut().filter_map(|own| own.take_if(|it| *it == at)).count() > 0
    }
}

struct Alarm(Time, FlowKey);

impl Ord for Alarm {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl PartialOrd for Alarm {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Alarm {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Alarm {}

/// A bucket's.
#[derive(Default)]
pub(crate) struct Alarms(BinaryHeap<Alarm>);

impl Alarms {
    pub(crate) fn set(&mut self, at: Time, key: FlowKey) {
        self.0.push(Alarm(at, key));
    }

    #[inline]
    pub(crate) fn next(&self) -> Option<Time> {
        self.0.peek().map(|alarm| alarm.0)
    }

    pub(crate) fn take_due(&mut self, now: Time) -> Option<(Time, FlowKey)> {
        self.next().filter(|&at| at <= now)?;
        self.0.pop().map(|Alarm(at, key)| (at, key))
    }
}

/// A worker's.
pub(crate) struct Rota {
    by_bucket: Box<[Option<Time>]>,
    order: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Rota {
    pub(crate) fn new(buckets: usize) -> Self {
        Self { by_bucket: vec![None; buckets].into(), order: BinaryHeap::new() }
    }

    #[inline]
    pub(crate) fn note(&mut self, bucket: usize, alarms: &Alarms) {
        if let Some(at) = alarms.next()
            && self.by_bucket[bucket].is_none_or(|known| at < known)
        {
            self.by_bucket[bucket] = Some(at);
            self.order.push(Reverse((at, bucket)));
        }
    }

    #[inline]
    pub(crate) fn is_due(&self, now: Time) -> bool {
        self.order.peek().is_some_and(|next| next.0.0 <= now)
    }

    /// The bucket is forgotten until it is noted again.
    pub(crate) fn take_due(&mut self, now: Time) -> Option<usize> {
        while self.is_due(now) {
            let Reverse((at, bucket)) = self.order.pop()?;
            if self.by_bucket[bucket].take_if(|known| *known == at).is_some() {
                return Some(bucket);
            }
        }
        None
    }
}
