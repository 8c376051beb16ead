//! Balancing by an event device. No worker owns a bucket: each sends what it receives to the
//! device, and borrows a bucket for as long as the device has given it that bucket's work.

use std::sync::Arc;
use std::time::Duration;

use ngfwd_lb::{Depot, Mover, Scheduler, first_owner};
use ngfwd_wire::{BURST, DropReason, Packet, Port, Time};

use super::proxies::allocate;
use super::{TIMERS_PER_POLL, Worker};
use crate::member::{Host, Member};
use crate::pipeline::{Addressee, Allocate, Arrival, Bucket, Output, Pipeline, VECTOR, VISITS};

/// For each worker: with more than this in the device, packets are left at the ports.
const IN_FLIGHT: usize = 2 * VECTOR;

/// What an event device carries.
pub struct Job<P>(
    /// Without a packet, it is to run the bucket's timers, its proxies and any survey, and take up sessions.
    Option<Arrival<P>>,
);

pub(super) struct Scheduled<P> {
    device: Box<dyn Scheduler<Job<P>>>,
    depot: Arc<Depot<Bucket<P>>>,
    most_in_flight: usize,
    jobs: Vec<(usize, Job<P>)>,
    /// The buckets whose timers this worker asks for, how many of them it has, and since when.
    wards: Vec<usize>,
    asked: (usize, Time),
}

impl<P: Packet> Scheduled<P> {
    /// Takes the members' buckets away, if there are devices.
    pub(super) fn team(
        members: &mut [Member<P>],
        devices: Vec<Box<dyn Scheduler<Job<P>>>>,
    ) -> Vec<Self> {
        let (workers, count) = (members.len(), members[0].pipeline.out.snapshot.buckets.get());
        let depot = Arc::new(Depot::new(count));
        let end = |(me, (member, device)): (usize, (&mut Member<P>, _))| {
            let wards = Vec::from_iter((0..count).filter(|&it| first_owner(it, workers) == me));
            wards.iter().for_each(|&bucket| member.pipeline.give_back(bucket, &depot));
            member.only_borrows = true;
            let (jobs, most_in_flight) =
                (Vec::with_capacity(VECTOR), (workers * IN_FLIGHT).min(2048));
            Self {
                device,
                depot: depot.clone(),
                most_in_flight,
                jobs,
                wards,
                asked: (0, Time::default()),
            }
        };
        members.iter_mut().zip(devices).enumerate().map(end).collect()
    }

    pub(super) fn is_congested(&self) -> bool {
        self.device.in_flight() > self.most_in_flight
    }

    /// Takes the packets that are for buckets, and leaves those for a given worker.
    pub(super) fn submit(&mut self, out: &mut Output<P>) {
        for _ in 0..out.handed.len() {
            match out.handed.pop_front() {
                Some((Addressee::Bucket(bucket), arrival)) => {
                    if let Err(Job(Some(arrival))) =
                        self.device.submit(bucket.into(), Job(Some(arrival)))
                    {
                        out.count_drop(&arrival, DropReason::HandoffFull);
                    }
                }
                other => out.handed.extend(other),
            }
        }
    }

    /// Drops what is in the device, and takes this worker's buckets for good. True once the device
    /// is empty.
    pub(super) fn close(&mut self, pipeline: &mut Pipeline<P>) -> bool {
        self.device.take(&mut self.jobs);
        let packets = self.jobs.drain(..).filter_map(|(_, job)| Some(job.0?.packets()));
        pipeline.out.tally[DropReason::Shutdown] += packets.sum::<u64>();
        self.device.release();
        self.wards.drain(..).for_each(|bucket| _ = pipeline.borrow(bucket, &self.depot));
        self.device.in_flight() == 0
    }

    fn ask_for_timers(&mut self, now: Time, is_urgent: bool) {
        let interval = Duration::from_millis(if is_urgent { 20 } else { 1000 });
        if self.asked.0 == self.wards.len() && now.since(self.asked.1) >= interval {
            self.asked = (0, now);
        }
        while let Some(&bucket) = self.wards.get(self.asked.0)
            && self.device.submit(bucket, Job(None)).is_ok()
        {
            self.asked.0 += 1;
        }
    }

    /// One bucket at a time, so that what one makes for another always goes by the device.
    fn serve(&mut self, pipeline: &mut Pipeline<P>, now: Time, buffers: Allocate<'_, P>) {
        // Without lanes, this never has to wait.
        pipeline.catch_up();
        let mut jobs = self.jobs.drain(..).peekable();
        while let Some(&(bucket, _)) = jobs.peek() {
            let is_here = pipeline.borrow(bucket, &self.depot);
            while let Some((_, Job(job))) = jobs.next_if(|job| job.0 == bucket) {
                match job {
                    Some(arrival) => pipeline.accept(arrival),
                    None if pipeline.expire_bucket(bucket, now, &mut { TIMERS_PER_POLL })
                        && pipeline.take_up_bucket(bucket, now, &mut { VISITS })
                        && pipeline.survey_bucket(bucket, now, &mut { VISITS }) => {}
                    // If the device is full, the rest waits for the next round.
                    None => _ = self.device.submit(bucket, Job(None)),
                }
            }
            pipeline.complete(now);
            (0..BURST).find(|_| !pipeline.serve_proxy(bucket, now, buffers));
            if is_here {
                pipeline.give_back(bucket, &self.depot);
            }
        }
    }
}

impl<P: Packet> Pipeline<P> {
    fn borrow(&mut self, number: usize, depot: &Depot<Bucket<P>>) -> bool {
        let Some(bucket) = depot.take(number) else { return false };
        self.parked
            .iter_mut()
            .zip(bucket.stock())
            .for_each(|(all, own)| *all = all.wrapping_sub(own));
        self.buckets().put(number, bucket);
        self.unpack(number, std::iter::empty());
        true
    }

    fn give_back(&mut self, number: usize, depot: &Depot<Bucket<P>>) {
        let me = self.out.worker;
        self.is_transmitting = false;
        self.pack(number);
        if let Some(bucket) = self.buckets().cede(number, me) {
            self.parked
                .iter_mut()
                .zip(bucket.stock())
                .for_each(|(all, own)| *all = all.wrapping_add(own));
            depot.put(number, bucket);
        }
    }
}

impl<T: Port> Worker<T> {
    /// Serves up to a vector of what the device has for this worker. False if it had nothing.
    #[inline(never)]
    pub(super) fn serve_scheduled(&mut self) -> bool {
        let mut served = 0;
        while let Some(scheduled) = &mut self.scheduled {
            // Each burst's packets have left before another worker can have their buckets.
            let pipeline = &mut self.member.pipeline;
            scheduled.ask_for_timers(
                self.now,
                pipeline.is_surveying() || pipeline.is_offered_sessions(),
            );
            while let Some(bucket) = self.member.pipeline.rota.take_due(self.now) {
                _ = scheduled.device.submit(bucket, Job(None));
            }
            scheduled.device.release();
            if served >= VECTOR {
                break;
            }
            scheduled.device.take(&mut scheduled.jobs);
            if scheduled.jobs.is_empty() {
                break;
            }
            served += scheduled.jobs.len();
            let mut buffers = |device, frame: &[u8]| allocate(&mut self.ports, device, frame);
            scheduled.serve(&mut self.member.pipeline, self.now, &mut buffers);
            self.flush();
        }
        served > 0
    }
}
