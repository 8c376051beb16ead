//! A NIC with an RSS table, and an event device.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ngfwd_lb::{Scheduler, first_owner};
use ngfwd_wire::rss::{self, BucketCount};
use ngfwd_wire::{BURST, Burst, HeapPacket, Packet, Port};

use crate::frames::layout;

const BUCKETS: BucketCount = BucketCount::LEAST;
pub(super) const QUEUE: usize = 512;

pub(super) struct Hashed(HeapPacket);

impl Packet for Hashed {
    fn frame(&self) -> &[u8] {
        self.0.frame()
    }

    fn frame_mut(&mut self) -> &mut [u8] {
        self.0.frame_mut()
    }

    fn resize_front(&mut self, count: isize) -> bool {
        self.0.resize_front(count)
    }

    fn allocate(&self, frame: &[u8]) -> Option<Self> {
        self.0.allocate(frame).map(Self)
    }

    fn rss_hash(&self) -> Option<u32> {
        Some(rss::hash(&layout(self.frame()).tuple))
    }
}

pub(super) struct Nic {
    /// By bucket, the worker that receives it.
    pub(super) table: Vec<usize>,
    queues: Vec<VecDeque<Hashed>>,
    /// A frame that arrives once the queues have been looked at so many more times.
    pub(super) delayed: Option<(usize, Vec<u8>)>,
    pub(super) sent: Vec<Vec<u8>>,
}

impl Nic {
    pub(super) fn new(workers: usize) -> Self {
        Self {
            table: (0..BUCKETS.get()).map(|bucket| first_owner(bucket, workers)).collect(),
            queues: (0..workers).map(|_| VecDeque::new()).collect(),
            delayed: None,
            sent: Vec::new(),
        }
    }

    pub(super) fn deliver(&mut self, frame: &[u8]) {
        let packet = Hashed(HeapPacket::new(frame));
        self.queues[self.table[BUCKETS.bucket(packet.rss_hash().unwrap())]].push_back(packet);
    }

    pub(super) fn waiting(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum()
    }
}

pub(super) struct Queue {
    pub(super) nic: Arc<Mutex<Nic>>,
    pub(super) worker: usize,
    pub(super) is_steered: bool,
}

impl Port for Queue {
    type Packet = Hashed;

    fn receive(&mut self, burst: &mut Burst<Hashed>) {
        let mut nic = self.nic.lock().unwrap();
        match nic.delayed.take() {
            Some((0, frame)) => nic.deliver(&frame),
            later => nic.delayed = later.map(|(looks, frame)| (looks - 1, frame)),
        }
        let queue = &mut nic.queues[self.worker];
        burst.extend(queue.drain(..queue.len().min(BURST)));
    }

    fn transmit(&mut self, burst: &mut Burst<Hashed>) {
        self.nic.lock().unwrap().sent.extend(burst.drain(..).map(|it| it.frame().to_vec()));
    }

    fn allocate(&mut self, frame: &[u8]) -> Option<Hashed> {
        Some(Hashed(HeapPacket::new(frame)))
    }

    fn steered_depth(&self) -> Option<usize> {
        self.is_steered.then_some(QUEUE)
    }
}

/// The work, and a bit for each bucket that some worker holds.
type Device<M> = (VecDeque<(usize, M)>, u128);

/// One worker's end of an atomic queue.
pub(super) struct EventPort<M> {
    device: Arc<Mutex<Device<M>>>,
    held: u128,
}

impl<M: Send + 'static> EventPort<M> {
    pub(super) fn team(workers: usize) -> Vec<Box<dyn Scheduler<M>>> {
        let device = Arc::default();
        (0..workers).map(|_| Box::new(Self { device: Arc::clone(&device), held: 0 }) as _).collect()
    }
}

impl<M: Send> Scheduler<M> for EventPort<M> {
    fn submit(&mut self, bucket: usize, work: M) -> Result<(), M> {
        self.device.lock().unwrap().0.push_back((bucket, work));
        Ok(())
    }

    fn take(&mut self, burst: &mut Vec<(usize, M)>) {
        let (queue, held) = &mut *self.device.lock().unwrap();
        while burst.len() < 8
            && let Some(at) = queue.iter().position(|it| (*held & !self.held) >> it.0 & 1 == 0)
        {
            self.held |= 1 << queue[at].0;
            burst.extend(queue.remove(at));
        }
        *held |= self.held;
    }

    fn release(&mut self) {
        self.device.lock().unwrap().1 &= !std::mem::take(&mut self.held);
    }

    fn in_flight(&self) -> usize {
        self.device.lock().unwrap().0.len()
    }
}
