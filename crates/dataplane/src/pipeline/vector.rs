//! Takes a vector of packets to their fates, in an order that suits the caches.

use std::mem::take;

use ngfwd_inspect::FlowState;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{BURST, Direction, Packet, fault, prefetch_bytes};

use super::agenda::Kind;
use super::{Arrival, Fate, Lookup, Pipeline, VECTOR, own, push};
use crate::flow::{Flow, Treatment};
use crate::table::Entry;

/// How many packets ahead of the one in hand inspection's state starts to load.
const LEAD: usize = FlowState::PREFETCH_STEPS;
/// Further into a frame, the processor sees for itself that the reads are in sequence.
const FRAME_HEAD: usize = 384;

impl<P: Packet> Pipeline<P> {
    #[inline(always)]
    pub(super) fn stage(&mut self, arrival: Arrival<P>) {
        push(&mut self.staged, arrival);
        if self.staged.len() == VECTOR {
            self.run();
        }
    }

    /// Takes the staged arrivals to their verdicts, or to other workers.
    #[inline]
    pub(crate) fn run(&mut self) {
        while !self.staged.is_empty() {
            self.run_vector();
            self.follow_up();
        }
    }

    /// Sees to the packets whose fate is to go on to something else, which may stage them again.
    #[inline]
    pub(super) fn follow_up(&mut self) {
        if !self.out.yielded.is_empty() {
            self.queue_yielded();
        }
        if !self.out.tunnelled.is_empty() {
            self.open_tunnels();
        }
        while let Some(arrival) = self.out.terminated.pop_front() {
            self.terminate(arrival);
        }
        while let Some(arrival) = self.out.for_keeper.pop_front() {
            self.keep(arrival);
        }
    }

    #[inline(never)]
    fn run_vector(&mut self) {
        let (mut staged, mut lookups) = (take(&mut self.staged), take(&mut self.lookups));
        let mut fates = [Fate::Drop; VECTOR];
        self.out.epoch = self.out.snapshot.epoch();
        self.backlog.vector += 1;
        for (burst, fates) in staged.chunks_mut(BURST).zip(fates.chunks_mut(BURST)) {
            let first = lookups.len();
            self.look_up(burst, &mut lookups);
            let packets = burst.iter_mut().zip(&lookups[first..]).zip(fates);
            for (place, ((arrival, lookup), fate)) in (first..).zip(packets) {
                let entry = match self.buckets.get(lookup.bucket) {
                    Ok(bucket) => bucket.flows.likely(lookup.key.hint).map(|(_, entry)| &*entry),
                    Err(_) => {
                        *fate = Fate::HandOff { bucket: lookup.bucket as u16 };
                        continue;
                    }
                };
                let kind = entry.and_then(|entry| kind_of(arrival, entry, lookup));
                let hosts = || match entry {
                    Some(entry) if arrival.is_routed => entry.real().addresses,
                    _ => lookup.key.key().tuple(false).addresses,
                };
                if !self.agenda.defers(place, hosts, kind) {
                    *fate = self.process(arrival, lookup);
                    self.meter.count(lookup.bucket);
                }
            }
        }
        let deferred = self.agenda.take();
        self.meter.add((lookups.len() - deferred.len()) as u64);
        if !deferred.is_empty() {
            self.run_deferred(&deferred, &mut staged, &lookups, &mut fates);
        }
        self.out.dispatch(&mut staged, &fates[..lookups.len()]);
        lookups.clear();
        (self.staged, self.lookups, self.detoured) = (staged, lookups, 0);
    }

    #[inline(always)]
    pub(super) fn look_up_one(&self, arrival: &Arrival<P>) -> Lookup {
        let (bucket, key, reversed) = arrival.identify(&self.out.snapshot);
        Lookup { key: self.hasher.hash(key), reversed, bucket }
    }

    /// Each pass starts the memory loads that the next one needs, so that cache misses overlap.
    #[inline(always)]
    fn look_up(&mut self, burst: &[Arrival<P>], lookups: &mut Vec<Lookup>) {
        let (first, snapshot) = (lookups.len(), &*self.out.snapshot);
        for arrival in burst {
            let lookup = self.look_up_one(arrival);
            if let Ok(bucket) = self.buckets.get(lookup.bucket) {
                bucket.flows.prefetch_index(lookup.key.hint);
            }
            push(lookups, lookup);
        }
        for lookup in &mut lookups[first..] {
            if let Ok(bucket) = self.buckets.get(lookup.bucket)
                && !bucket.flows.prefetch_entry(&mut lookup.key.hint, size_of::<Flow>())
                && snapshot.nat.is_on()
            {
                snapshot.nat.prefetch_redirect(lookup.key.key());
            }
        }
    }

    /// Inspection's state is too large to load for a whole burst at once, so it loads in steps
    /// while earlier packets are inspected.
    #[inline(never)]
    fn run_deferred(
        &mut self,
        places: &[u8],
        staged: &mut [Arrival<P>],
        lookups: &[Lookup],
        fates: &mut [Fate; VECTOR],
    ) {
        let mut mark = None;
        self.backlog.renew_budgets();
        for newest in 0..places.len() + LEAD {
            let behind =
                |steps: usize| places.get(newest.wrapping_sub(steps)).map(|&it| usize::from(it));
            for step in 0..LEAD {
                let Some(place) = behind(step) else { continue };
                let (lookup, len) = (&lookups[place], staged[place].layout.payload_len());
                if (step == 0 || len != 0)
                    && let Some((_, entry)) = own(&mut self.buckets, lookup).likely(lookup.key.hint)
                {
                    let direction = entry.direction(lookup.key.key(), lookup.reversed);
                    entry.value.inspection.prefetch(step, direction, len);
                }
            }
            if let Some(frame) = behind(LEAD - 1).map(|place| staged[place].packet.frame()) {
                prefetch_bytes(frame.as_ptr(), frame.len().min(FRAME_HEAD));
            }
            if let Some(place) = behind(LEAD) {
                fates[place] = self.process_timed(&mut staged[place], &lookups[place], &mut mark);
            }
        }
    }

    /// `mark` is the stopwatch as the packet before ended, if that was timed.
    #[inline(always)]
    fn process_timed(
        &mut self,
        arrival: &mut Arrival<P>,
        lookup: &Lookup,
        mark: &mut Option<u64>,
    ) -> Fate {
        let stopwatch = self.meter.stopwatch;
        let has_payload = arrival.layout.payload_len() != 0;
        let start = has_payload.then(|| mark.unwrap_or_else(|| stopwatch.now()));
        let fate = self.process(arrival, lookup);
        *mark = start.filter(|_| !matches!(fate, Fate::Wait { .. })).map(|_| stopwatch.now());
        if let Some(cycles) = start.zip(*mark).map(|(start, end)| end.saturating_sub(start)) {
            // NAT may have sent it on to another bucket.
            let lookup =
                &Lookup { bucket: arrival.redirect.map_or(lookup.bucket, usize::from), ..*lookup };
            self.meter.charge(lookup.bucket, cycles);
            if self.backlog.spend(lookup, cycles) {
                self.open_lane(lookup, cycles);
            }
        } else if !matches!(fate, Fate::Wait { .. }) {
            self.meter.count(lookup.bucket);
            self.meter.add(1);
        }
        fate
    }

    #[inline(never)]
    fn process(&mut self, arrival: &mut Arrival<P>, lookup: &Lookup) -> Fate {
        fault::contain(
            #[inline(always)]
            || {
                let fate =
                    self.out.screen(arrival).and_then(|()| match arrival.datagram().icmp() {
                        Some(_) => self.judge_icmp(arrival, lookup),
                        None => self.judge(arrival, lookup),
                    });
                fate.unwrap_or(Fate::Drop)
            },
        )
        .unwrap_or_else(|fault| self.fail_packet(arrival, lookup, fault))
    }
}

/// `None` for a packet that is not worth putting off. The entry is only likely to be its own.
#[inline(always)]
fn kind_of<P>(arrival: &Arrival<P>, entry: &Entry<Flow>, lookup: &Lookup) -> Option<Kind> {
    let flow = &entry.value;
    // A half-open flow that waited could be evicted by the newcomers that overtake it.
    let waits = flow.treatment == Treatment::Inspect && !flow.is_half_open();
    waits.then(|| match entry.direction(lookup.key.key(), lookup.reversed) {
        _ if arrival.layout.payload_len() == 0 => Kind::Empty,
        _ if arrival.layout.tuple.protocol != TCP => Kind::Datagram,
        Direction::ToServer => Kind::Request,
        _ if flow.tcp().is_some_and(|tcp| tcp.server_spoke_last) => Kind::Download,
        Direction::ToClient => Kind::Answer,
    })
}
