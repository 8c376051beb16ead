//! Keeps track of the packets that a crypto device has in hand, while the worker goes on.
//!
//! A device returns packets in the order in which it got them, so a line of jobs says what each is.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ngfwd_crypto::{Accelerator, Completion, MOST_IN_FLIGHT, Session};
use ngfwd_wire::{BURST, DropReason, Packet, Tuple};

use super::sa::Sending;
use super::{Cargo, Departure, Entrance, Entrances, Exit, Inbound, Place, Sealed};

/// Packets that were numbered together under one SA.
pub(crate) struct Run {
    pub(crate) sa: Arc<Sending>,
    pub(crate) numbers: Range<u64>,
    pub(crate) tunnel: u16,
    pub(crate) outer: Tuple,
    pub(crate) departure: Departure,
}

enum Job {
    Seal(Run),
    /// Its packets were sealed in software. They wait in `passing` only because runs must take
    /// their [turns](super::Turns) in the order in which they were numbered.
    Pass(Run),
    /// Each packet has an entry in `opening`.
    Open(Arc<Inbound>),
}

pub(crate) struct Offload<P> {
    device: Box<dyn Accelerator<P>>,
    /// With how many packets each has, which is at most a burst.
    jobs: VecDeque<(Job, usize)>,
    /// Back from the device, and waiting for the rest of their job.
    finished: Vec<(P, Completion)>,
    passing: VecDeque<(P, Completion)>,
    /// A place, a port and a whole sequence number.
    opening: VecDeque<(Place, u16, u64)>,
    /// In clear or refused, and waiting to be admitted.
    pub(crate) opened: Vec<Sealed<P>>,
    /// Of all jobs.
    packets: usize,
}

impl<P> Offload<P> {
    pub(crate) fn new(device: Box<dyn Accelerator<P>>) -> Self {
        Self {
            device,
            jobs: VecDeque::with_capacity(MOST_IN_FLIGHT),
            finished: Vec::with_capacity(MOST_IN_FLIGHT + BURST),
            passing: VecDeque::with_capacity(MOST_IN_FLIGHT),
            opening: VecDeque::with_capacity(MOST_IN_FLIGHT + BURST),
            opened: Vec::with_capacity(MOST_IN_FLIGHT),
            packets: 0,
        }
    }

    #[inline]
    pub(crate) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub(super) fn held(&self) -> usize {
        self.packets + self.opened.len()
    }

    #[inline]
    pub(super) fn is_congested(&self) -> bool {
        self.load() >= MOST_IN_FLIGHT / 2
    }

    /// A device that has stopped must not make the line grow for ever.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.load() + BURST <= MOST_IN_FLIGHT
    }

    fn load(&self) -> usize {
        self.packets.max(self.jobs.len())
    }

    fn add(&mut self, job: Job, packets: usize) {
        self.packets += packets;
        self.jobs.push_back((job, packets));
    }
}

impl<P: Packet> Offload<P> {
    /// `packets` are one for each of the run's numbers. Those that cannot go are given to `refuse`.
    pub(crate) fn seal(
        &mut self,
        (exit, session): (&Exit, &Session),
        run: Run,
        packets: impl Iterator<Item = (P, Cargo)>,
        mut refuse: impl FnMut(P, DropReason),
    ) {
        let mut taken = 0;
        for (sequence, (mut packet, cargo)) in run.numbers.clone().zip(packets) {
            match exit.prepare(&mut packet, cargo, sequence, &run.departure) {
                Ok((at, operation)) => match self.device.submit(packet, at, &operation, session) {
                    Ok(()) => taken += 1,
                    Err(packet) => refuse(packet, DropReason::HandoffFull),
                },
                Err(reason) => refuse(packet, reason),
            }
        }
        self.add(Job::Seal(run), taken);
    }

    /// Puts a run that is sealed already behind the device's.
    pub(crate) fn pass(&mut self, run: Run, packets: impl Iterator<Item = P>) {
        let before = self.passing.len();
        self.passing.extend(packets.map(|packet| (packet, Completion::Done)));
        self.add(Job::Pass(run), self.passing.len() - before);
    }

    /// Takes all of `packets`. Those of an SA that the device lacks are opened at once.
    pub(crate) fn open(&mut self, entrances: &Entrances, packets: &mut Vec<Sealed<P>>) {
        let mut rest = packets.drain(..);
        while let Some(spi) = rest.as_slice().first().map(|it| it.place.spi) {
            let count = rest.as_slice().iter().take(BURST).take_while(|it| it.place.spi == spi);
            let (count, first) = (count.count(), self.opened.len());
            let run = rest.by_ref().take(count);
            match entrances
                .get(&spi)
                .and_then(|Entrance { sa, .. }| Some((sa, sa.opener.session()?)))
            {
                Some((sa, session)) => self.open_run(sa, session, run),
                None => {
                    self.opened.extend(run);
                    super::unseal(entrances, &mut self.opened[first..]);
                }
            }
        }
    }

    fn open_run(
        &mut self,
        sa: &Arc<Inbound>,
        session: &Session,
        run: impl Iterator<Item = Sealed<P>>,
    ) {
        let (before, has_room) = (self.opening.len(), self.has_room());
        for Sealed { mut packet, place, port, .. } in run {
            let submitted = match sa.prepare(packet.frame_mut(), &place) {
                Ok(_) if !has_room => Err((packet, DropReason::HandoffFull)),
                Ok((at, number, operation)) => {
                    (self.device.submit(packet, at, &operation, session))
                        .map(|()| number)
                        .map_err(|packet| (packet, DropReason::HandoffFull))
                }
                Err(reason) => Err((packet, reason)),
            };
            match submitted {
                Ok(number) => self.opening.push_back((place, port, number)),
                Err((packet, reason)) => {
                    sa.count(Default::default(), 1);
                    self.opened.push(Sealed { packet, place, port, refusal: Some(reason) });
                }
            }
        }
        if self.opening.len() > before {
            self.add(Job::Open(sa.clone()), self.opening.len() - before);
        }
    }

    /// Starts what is new, and gives `send` each sealed run that is complete, with its packets.
    pub(crate) fn collect(
        &mut self,
        mut send: impl FnMut(Run, &mut dyn Iterator<Item = (P, Completion)>),
    ) {
        self.device.collect(&mut self.finished);
        let mut finished = std::mem::take(&mut self.finished);
        let mut ready = finished.len();
        let is_complete = |(job, count): &&(Job, usize)| match job {
            Job::Pass(_) => true,
            _ => ready.checked_sub(*count).inspect(|&left| ready = left).is_some(),
        };
        let jobs = self.jobs.iter().take_while(is_complete).count();
        let mut back = finished.drain(..finished.len() - ready);
        for _ in 0..jobs {
            let Some((job, count)) = self.jobs.pop_front() else { break };
            self.packets -= count;
            match job {
                Job::Seal(run) => send(run, &mut back.by_ref().take(count)),
                Job::Pass(run) => send(run, &mut self.passing.drain(..count)),
                Job::Open(sa) => self.conclude(&sa, back.by_ref().take(count)),
            }
        }
        drop(back);
        self.finished = finished;
    }

    fn conclude(&mut self, sa: &Inbound, packets: impl Iterator<Item = (P, Completion)>) {
        let (first, mut results) = (self.opened.len(), ArrayVec::<_, BURST>::new());
        let notes = std::iter::from_fn(|| self.opening.pop_front());
        for ((packet, completion), (place, port, number)) in packets.zip(notes) {
            results.push(match completion {
                Completion::Done => Ok(number),
                Completion::Forged => Err(DropReason::TunnelForged),
                Completion::Failed => Err(DropReason::CryptoFailed),
            });
            self.opened.push(Sealed { packet, place, port, refusal: None });
        }
        let mut results = results.into_iter();
        sa.conclude(&mut self.opened[first..], |frame, place| {
            let number = results.next().unwrap_or(Err(DropReason::CryptoFailed))?;
            Ok((number, sa.finish(frame, place)?))
        });
    }
}
