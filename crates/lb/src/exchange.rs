//! Carries work to a bucket's owner, and buckets to new owners, without reordering the work.
//!
//! 1. A thief that has claimed a bucket writes the move in the ledger.
//! 2. Each worker reads that, sends the bucket's later work to the thief, and sends the old owner
//!    a fence behind its earlier work. The thief holds what it gets.
//! 3. With every fence in, the old owner has seen all earlier work. It stops serving the bucket.
//! 4. Serving one bucket can make work for another. Once others have taken all that it has sent
//!    them, so that the thief cannot overtake any of that, the old owner sends the state.
//! 5. The thief waits until it has stopped serving any bucket that is leaving it, since the old
//!    owner's work for that one may be held elsewhere. Then it serves what it held, and carries on.
//!
//! The ledger is read after the rings, so a worker knows of every move that a sender knew of.

use std::collections::VecDeque;

use crate::Buckets;
use crate::handoff::Handoff;
use crate::ledger::{Ledger, Move};

/// How much may wait for full rings before one slow receiver holds up all of a sender's packets.
const TOLERATED: usize = 256;
/// While rings are behind, ports get one poll in this many. A full ring stops its sender and delays
/// every fence, whereas a port's queue is long and holds up nobody else.
const RUSH: u8 = 4;

enum Message<B, M> {
    Work(M),
    /// The sender has nothing earlier for this bucket.
    Fence(u16),
    State(u16, Box<B>),
    /// Asks a worker for a fence once what now waits at its ports has been sent on.
    Drain {
        bucket: u16,
        asker: u16,
    },
}

/// How much work may wait, and where.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// On each of a sender's rings, on average.
    pub ring: usize,
    /// At a sender, for all of its full rings.
    pub outbox: usize,
    /// At a thief, for all the buckets that are on their way to it.
    pub hold: usize,
}

/// What a worker does about buckets that change hands.
pub trait Mover<B, M> {
    fn buckets(&mut self) -> &mut Buckets<B>;

    /// Gets a bucket ready to go, with all that belongs to it. False to be asked again later.
    fn pack(&mut self, bucket: usize) -> bool;

    /// The bucket is here, and `held` must be served before any other work for it.
    fn unpack(&mut self, bucket: usize, held: impl Iterator<Item = M>);
}

struct Leaving<B> {
    bucket: usize,
    to: usize,
    /// Once it is no longer served.
    state: Option<Box<B>>,
    /// Workers, and how many messages each must have taken.
    marks: Vec<(usize, u64)>,
}

struct Coming<M> {
    bucket: usize,
    held: VecDeque<M>,
}

/// One worker's end.
pub struct Exchange<B, M> {
    me: usize,
    room: Room,
    mesh: Handoff<Message<B, M>>,
    ledger: Ledger,
    /// By receiver, what its ring had no room for; and how much that is in all.
    outboxes: Vec<VecDeque<Message<B, M>>>,
    unsent: usize,
    held: usize,
    stolen: u64,
    /// Polls in a row that have left work on the rings, since the ports last had a turn.
    rushed: u8,
    /// By bucket.
    fences: Box<[u16]>,
    leaving: Vec<Leaving<B>>,
    coming: Vec<Coming<M>>,
    /// States that have come since the last `tend`.
    states: Vec<(u16, Box<B>)>,
    /// Buckets and askers, whose drains have not yet begun and have.
    drains: [Vec<(u16, u16)>; 2],
}

impl<B, M> Exchange<B, M> {
    pub fn team(workers: usize, buckets: usize, room: Room) -> Vec<Self> {
        let ledger = Ledger::new(buckets);
        let end = |(me, mesh)| Self {
            me,
            room,
            mesh,
            ledger: ledger.clone(),
            outboxes: (0..workers).map(|_| VecDeque::new()).collect(),
            unsent: 0,
            held: 0,
            stolen: 0,
            rushed: 0,
            fences: vec![0; buckets].into(),
            leaving: Vec::new(),
            coming: Vec::new(),
            states: Vec::new(),
            drains: Default::default(),
        };
        Handoff::mesh(workers, room.ring).into_iter().enumerate().map(end).collect()
    }

    /// For a bucket that was not here when its work came. Gives the work back if there is no room.
    #[inline]
    pub fn send(&mut self, buckets: &mut Buckets<B>, bucket: usize, work: M) -> Result<(), M> {
        match buckets.get(bucket) {
            Err(owner) if owner != self.me => self.send_to(owner, work),
            _ => match self.coming.iter_mut().find(|coming| coming.bucket == bucket) {
                Some(coming) if self.held < self.room.hold => {
                    self.held += 1;
                    coming.held.push_back(work);
                    Ok(())
                }
                _ => Err(work),
            },
        }
    }

    /// For work that belongs to another worker, whichever buckets that has.
    #[inline]
    pub fn send_to(&mut self, worker: usize, work: M) -> Result<(), M> {
        if self.unsent >= self.room.outbox && !self.outboxes[worker].is_empty() {
            return Err(work);
        }
        self.post(worker, Message::Work(work));
        Ok(())
    }

    /// Takes up to `limit` messages, from the senders in turn, and returns how many there were.
    /// Work that `take` finds no bucket for goes to [`send`](Self::send) afterwards.
    #[inline]
    pub fn receive(&mut self, limit: usize, mut take: impl FnMut(M)) -> usize {
        let count = self.mesh.receive(limit, |message| match message {
            Message::Work(work) => take(work),
            Message::Fence(bucket) => self.fences[usize::from(bucket)] += 1,
            Message::State(bucket, state) => self.states.push((bucket, state)),
            Message::Drain { bucket, asker } => self.drains[0].push((bucket, asker)),
        });
        self.rushed = if count > 0 && count == limit { (self.rushed + 1) % RUSH } else { 0 };
        count
    }

    /// Learns of new moves. Call it after `receive`, and before the next `send`.
    #[inline]
    pub fn follow(&mut self, buckets: &mut Buckets<B>) {
        while let Some(Move { bucket, from, to }) = self.ledger.next() {
            if from == self.me {
                self.leaving.push(Leaving { bucket, to, state: None, marks: Vec::new() });
                continue;
            }
            buckets.cede(bucket, to);
            self.post(from, Message::Fence(bucket as u16));
            if to == self.me {
                self.coming.push(Coming { bucket, held: VecDeque::new() });
            }
        }
    }

    /// Takes moves a step further. All work received so far must have been served or sent, unless
    /// it is packed with its bucket. True if a bucket came or went.
    #[inline]
    pub fn tend(&mut self, mover: &mut impl Mover<B, M>) -> bool {
        if self.unsent > 0 {
            self.empty_outboxes();
        }
        // Buckets leave first: one that comes makes work, which has yet to be served.
        let went = !self.leaving.is_empty() && self.see_off(mover);
        went | self.welcome(mover)
    }

    /// The worker should leave new work at its ports: it would soon find no room, or the rings
    /// must catch up first.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.rushed > 0 || self.is_blocked()
    }

    /// It waits for other workers.
    #[inline]
    pub(crate) fn is_blocked(&self) -> bool {
        self.unsent > (self.room.outbox / 4).min(TOLERATED) || self.held > self.room.hold / 2
    }

    /// Nothing waits to be sent, and no bucket is half-way to or from this worker.
    pub fn is_at_rest(&self) -> bool {
        self.unsent == 0 && self.leaving.is_empty() && self.coming.is_empty()
    }

    /// How many of this worker's messages the others have ever taken.
    pub fn delivered(&self) -> u64 {
        (0..self.outboxes.len()).map(|to| self.mesh.taken(to)).sum()
    }

    /// How many buckets this worker has ever taken from another.
    pub fn stolen(&self) -> u64 {
        self.stolen
    }

    /// How much waits for this worker, on rings or for its bucket.
    pub fn depth(&self) -> usize {
        self.mesh.depth() + self.held
    }

    /// For a bucket whose packets a NIC has begun to deliver here. It must stay until
    /// [`is_drained`](Self::is_drained).
    pub fn ask_for_drain(&mut self, bucket: usize) {
        let me = self.me;
        for worker in (0..self.outboxes.len()).filter(|&worker| worker != me) {
            self.post(worker, Message::Drain { bucket: bucket as u16, asker: me as u16 });
        }
    }

    /// True, once, when all that the NIC had delivered elsewhere has been received here.
    pub fn is_drained(&mut self, bucket: usize) -> bool {
        let is_drained = self.has_all_fences(bucket);
        if is_drained {
            self.fences[bucket] = 0;
        }
        is_drained
    }

    /// True if the worker is to call [`end_drain`](Self::end_drain) once it has sent on all that
    /// now waits at its ports.
    #[inline]
    pub fn begin_drain(&mut self) -> bool {
        let begins = !self.drains[0].is_empty() && self.drains[1].is_empty();
        if begins {
            self.drains.swap(0, 1);
        }
        begins
    }

    pub fn end_drain(&mut self) {
        while let Some((bucket, asker)) = self.drains[1].pop() {
            self.post(asker.into(), Message::Fence(bucket));
        }
    }

    /// Once no worker sends any more: keeps every bucket that is here or has been sent here, and
    /// gives up all work that waits.
    pub fn close(&mut self, mover: &mut impl Mover<B, M>, mut abandon: impl FnMut(M)) {
        self.receive(usize::MAX, &mut abandon);
        for message in self.outboxes.iter_mut().flat_map(|outbox| outbox.drain(..)) {
            match message {
                Message::Work(work) => abandon(work),
                Message::State(bucket, state) => self.states.push((bucket, state)),
                Message::Fence(_) | Message::Drain { .. } => {}
            }
        }
        self.coming.drain(..).flat_map(|coming| coming.held).for_each(abandon);
        let packed = self.leaving.drain(..).filter_map(|it| Some((it.bucket as u16, it.state?)));
        for (bucket, state) in self.states.drain(..).chain(packed) {
            mover.buckets().put(bucket.into(), state);
            mover.unpack(bucket.into(), std::iter::empty());
        }
        (self.unsent, self.held) = (0, 0);
    }

    /// The caller has claimed the bucket from its owner.
    pub(crate) fn steal(&mut self, bucket: usize, from: usize) {
        self.stolen += 1;
        self.ledger.write(Move { bucket, from, to: self.me });
    }

    #[inline]
    fn post(&mut self, to: usize, message: Message<B, M>) {
        let outbox = &mut self.outboxes[to];
        let sent = if outbox.is_empty() { self.mesh.send(to, message) } else { Err(message) };
        if let Err(message) = sent {
            outbox.push_back(message);
            self.unsent += 1;
        }
    }

    fn empty_outboxes(&mut self) {
        for (to, outbox) in self.outboxes.iter_mut().enumerate() {
            while let Some(message) = outbox.pop_front() {
                if let Err(message) = self.mesh.send(to, message) {
                    outbox.push_front(message);
                    break;
                }
                self.unsent -= 1;
            }
        }
    }

    fn has_all_fences(&self, bucket: usize) -> bool {
        usize::from(self.fences[bucket]) + 1 == self.outboxes.len()
    }

    fn see_off(&mut self, mover: &mut impl Mover<B, M>) -> bool {
        let (mut leaving, mut went) = (std::mem::take(&mut self.leaving), false);
        leaving.retain_mut(|Leaving { bucket, to, state, marks }| {
            if state.is_none() && self.has_all_fences(*bucket) && mover.pack(*bucket) {
                self.fences[*bucket] = 0;
                *state = mover.buckets().cede(*bucket, *to);
                let mark = |to: usize| (to, self.mesh.sent(to) + self.outboxes[to].len() as u64);
                marks.extend((0..self.outboxes.len()).filter(|other| other != to).map(mark));
            }
            marks.retain(|&(worker, mark)| self.mesh.taken(worker) < mark);
            let Some(state) = state.take_if(|_| marks.is_empty()) else { return true };
            self.post(*to, Message::State(*bucket as u16, state));
            went = true;
            false
        });
        self.leaving = leaving;
        went
    }

    /// One at a time, since what it held may make work for another that is on its way.
    #[inline]
    fn welcome(&mut self, mover: &mut impl Mover<B, M>) -> bool {
        let may_come = |_: &mut _| self.leaving.iter().all(|leaving| leaving.state.is_some());
        let Some((bucket, state)) = self.states.pop_if(may_come) else { return false };
        let bucket = usize::from(bucket);
        let at = self.coming.iter().position(|coming| coming.bucket == bucket);
        let held = at.map(|at| self.coming.swap_remove(at).held).unwrap_or_default();
        self.held -= held.len();
        mover.buckets().put(bucket, state);
        mover.unpack(bucket, held.into_iter());
        true
    }
}
