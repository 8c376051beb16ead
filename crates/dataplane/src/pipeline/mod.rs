//! One worker's share of the packet path, without I/O: packets are admitted, a burst is run, and
//! what results is left in queues for the caller.

mod agenda;
mod arrival;
mod defrag;
mod flows;
mod fragments;
mod output;
mod report;
mod timers;
mod tunnels;

use std::mem::take;
use std::sync::Arc;

use ngfwd_inspect::{Error, FlowState, Inspector};
use ngfwd_lb::Buckets;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::rss::BUCKETS;
use ngfwd_wire::{BURST, Direction, DropReason, Frame, Layout, Packet, Time, tunnel};

use crate::counters::{Board, Counters};
use crate::flow::{Flow, Treatment};
use crate::table::{Hashed, KeyHasher, Table};
use crate::{Counter, Snapshot};
pub use agenda::VECTOR;
use agenda::{Agenda, Kind};
pub(crate) use arrival::Arrival;
use defrag::Partial;
pub use fragments::MAX_HELD_FRAGMENTS;
use output::Dropped;
pub(crate) use output::Output;
use timers::Sweep;

/// How many packets ahead of the one in hand inspection's state starts to load.
const LEAD: usize = FlowState::PREFETCH_STEPS;

/// Everything that one hash value's traffic needs, and that only its owner touches.
struct Bucket<P> {
    flows: Table<Flow>,
    datagrams: Table<Partial<P>>,
}

impl<P> Default for Bucket<P> {
    fn default() -> Self {
        Self { flows: Table::default(), datagrams: Table::default() }
    }
}

/// Where to look for an arrival's flow.
struct Lookup {
    key: Hashed,
    reversed: bool,
    bucket: usize,
}

#[derive(Clone, Copy)]
enum Fate {
    Forward,
    /// A normalised copy is forwarded in its place.
    Replace {
        copy: u16,
    },
    /// Allowed as far as its tunnel goes: the packet inside has the last word.
    Open,
    Drop,
    HandOff {
        owner: u16,
    },
}

pub(crate) struct Pipeline<P> {
    buckets: Buckets<Bucket<P>>,
    hasher: KeyHasher,
    /// Whole packets waiting for the rest of their vector, and a lookup for each while it runs.
    staged: Vec<Arrival<P>>,
    lookups: Vec<Lookup>,
    agenda: Agenda,
    inspector: Inspector,
    max_flows: u64,
    sweep: Sweep,
    board: Board,
    pub(crate) out: Output<P>,
}

impl<P: Packet> Pipeline<P> {
    /// A pipeline for each worker, of which there is at least one.
    pub(crate) fn team(
        snapshot: &Arc<Snapshot>,
        workers: usize,
    ) -> Result<(Vec<Self>, Counters), Error> {
        let workers = workers.max(1);
        // One secret for all, so that a bucket's tables mean the same to any owner.
        let hasher = KeyHasher::random();
        let member = |worker| {
            let inspector =
                Inspector::new(snapshot.engine.clone())?.logging(&snapshot.logged_records());
            Ok(Self {
                buckets: Buckets::new(BUCKETS, worker, workers),
                hasher: hasher.clone(),
                staged: Vec::with_capacity(VECTOR),
                lookups: Vec::with_capacity(VECTOR),
                agenda: Agenda::new(),
                board: Board::new(&inspector),
                inspector,
                max_flows: snapshot.max_flows.div_ceil(workers) as u64,
                sweep: Sweep::default(),
                out: Output::new(snapshot.clone()),
            })
        };
        let team = (0..workers).map(member).collect::<Result<Vec<_>, Error>>()?;
        let boards = team.iter().map(|pipeline| pipeline.board.clone()).collect();
        let counters = Counters::new(boards, &team[0].inspector);
        Ok((team, counters))
    }

    /// Parses a packet from a port. `clock` drives timers and never steps back.
    #[inline]
    pub(crate) fn admit(&mut self, packet: P, port: usize, port_is_guess: bool, clock: Time) {
        let out = &mut self.out;
        out.tally[Counter::Received] += 1;
        out.tally[Counter::ReceivedBytes] += packet.frame().len() as u64;
        let Some(plan) = out.snapshot.ports.get(port) else {
            return out.tally[DropReason::NoRoute] += 1;
        };
        let arrival = |packet, layout, place| {
            Arrival::new(packet, layout, place, port as u16, port_is_guess, clock)
        };
        match ngfwd_wire::parse(packet.frame()) {
            Ok(Frame::Ip(layout)) => self.stage(arrival(packet, layout, None)),
            Ok(Frame::Fragment(layout, at)) => self.accept(arrival(packet, layout, Some(at))),
            Ok(Frame::LinkControl) => out.sent.push((plan.peer, packet)),
            Ok(Frame::Other(ethertype)) => {
                self.admit_unusual(arrival(packet, Layout::default(), None), Ok(ethertype))
            }
            Err(reason) => {
                self.admit_unusual(arrival(packet, Layout::default(), None), Err(reason))
            }
        }
    }

    /// Takes a packet that has been parsed already, here or by another worker.
    pub(crate) fn accept(&mut self, arrival: Arrival<P>) {
        match arrival.place {
            Some(place) => self.collect(arrival, place),
            None => self.stage(arrival),
        }
    }

    #[inline(always)]
    fn stage(&mut self, arrival: Arrival<P>) {
        push(&mut self.staged, arrival);
        if self.staged.len() == VECTOR {
            self.run();
        }
    }

    /// How many packets are worth gathering before a `run`. Only inspection gains from more than
    /// a burst.
    #[inline]
    pub(crate) fn appetite(&self) -> usize {
        if self.inspector.has_flows() { VECTOR } else { BURST }
    }

    /// Takes the staged arrivals to their verdicts, or to other workers.
    pub(crate) fn run(&mut self) {
        while !self.staged.is_empty() {
            self.run_vector();
            if !self.out.tunnelled.is_empty() {
                self.open_tunnels();
            }
        }
    }

    fn run_vector(&mut self) {
        let (mut staged, mut lookups) = (take(&mut self.staged), take(&mut self.lookups));
        let mut fates = [Fate::Drop; VECTOR];
        for (burst, fates) in staged.chunks(BURST).zip(fates.chunks_mut(BURST)) {
            let first = lookups.len();
            self.look_up(burst, &mut lookups);
            let packets = burst.iter().zip(&lookups[first..]).zip(fates);
            for (place, ((arrival, lookup), fate)) in (first..).zip(packets) {
                let flow = match self.buckets.get(lookup.bucket) {
                    Ok(bucket) => bucket.flows.likely(&lookup.key),
                    Err(owner) => {
                        *fate = Fate::HandOff { owner: owner as u16 };
                        continue;
                    }
                };
                let kind = flow.and_then(|flow| kind_of(arrival, flow, lookup));
                if !self.agenda.defers(place, &lookup.key.key().tuple(false), kind) {
                    *fate = self.process(arrival, lookup).unwrap_or(Fate::Drop);
                }
            }
        }
        let deferred = self.agenda.take();
        if !deferred.is_empty() {
            self.run_deferred(&deferred, &staged, &lookups, &mut fates);
        }
        self.out.dispatch(&mut staged, &fates[..lookups.len()]);
        lookups.clear();
        (self.staged, self.lookups) = (staged, lookups);
    }

    /// Each pass starts the memory loads that the next one needs, so that cache misses overlap.
    #[inline(always)]
    fn look_up(&mut self, burst: &[Arrival<P>], lookups: &mut Vec<Lookup>) {
        let first = lookups.len();
        lookups.extend(burst.iter().map(|arrival| {
            let (bucket, key, reversed) =
                arrival.identify(self.out.snapshot.port(arrival.port).wire);
            Lookup { key: self.hasher.hash(key), reversed, bucket }
        }));
        for lookup in &lookups[first..] {
            if let Ok(bucket) = self.buckets.get(lookup.bucket) {
                bucket.flows.prefetch_index(&lookup.key);
            }
        }
        for lookup in &mut lookups[first..] {
            if let Ok(bucket) = self.buckets.get(lookup.bucket) {
                bucket.flows.prefetch_entry(&mut lookup.key);
            }
        }
    }

    /// Inspection's state is too large to load for a whole burst at once, so it loads in steps
    /// while earlier packets are inspected.
    #[inline(never)]
    fn run_deferred(
        &mut self,
        places: &[u8],
        staged: &[Arrival<P>],
        lookups: &[Lookup],
        fates: &mut [Fate; VECTOR],
    ) {
        for newest in 0..places.len() + LEAD {
            let behind = |steps: usize| {
                let place = usize::from(*places.get(newest.wrapping_sub(steps))?);
                Some((place, staged.get(place)?, lookups.get(place)?))
            };
            for step in 0..LEAD {
                if let Some((_, arrival, lookup)) = behind(step)
                    && let Some(flow) = own(&mut self.buckets, lookup).likely(&lookup.key)
                {
                    let len = arrival.layout.payload_len();
                    flow.inspection.prefetch(step, flow.direction(lookup.reversed), len);
                }
            }
            if let Some((place, arrival, lookup)) = behind(LEAD) {
                fates[place] = self.process(arrival, lookup).unwrap_or(Fate::Drop);
            }
        }
    }

    #[inline]
    fn process(&mut self, arrival: &Arrival<P>, lookup: &Lookup) -> Result<Fate, Dropped> {
        self.out.screen(arrival)?;
        if arrival.datagram().icmp().is_some() {
            self.judge_icmp(arrival, lookup)
        } else {
            self.judge(arrival, lookup)
        }
    }

    /// Whether `frame` may take more than one hop between workers, as fragments and tunnels do.
    pub(crate) fn may_hop_twice(frame: &[u8]) -> bool {
        match ngfwd_wire::parse(frame) {
            Ok(Frame::Ip(layout)) => tunnel::is_likely(&layout.tuple),
            Ok(Frame::LinkControl) => false,
            Ok(Frame::Fragment(..) | Frame::Other(_)) | Err(_) => true,
        }
    }

    pub(crate) fn publish(&self) {
        self.board.publish(&self.out.tally, &self.inspector);
    }
}

/// `None` for a packet that is not worth putting off. `flow` is only likely to be its own.
#[inline(always)]
fn kind_of<P>(arrival: &Arrival<P>, flow: &Flow, lookup: &Lookup) -> Option<Kind> {
    (flow.treatment == Treatment::Inspect).then(|| match flow.direction(lookup.reversed) {
        _ if arrival.layout.payload_len() == 0 => Kind::Empty,
        _ if arrival.layout.tuple.protocol != TCP => Kind::Datagram,
        Direction::ToServer => Kind::Request,
        Direction::ToClient if flow.tcp.server_spoke_last => Kind::Download,
        Direction::ToClient => Kind::Answer,
    })
}

/// Where a push cannot reallocate, the compiler builds the value in its place. Otherwise it goes
/// by the stack, and reading it back whole just after its fields were written stalls the core.
#[inline(always)]
fn push<T>(queue: &mut Vec<T>, value: T) {
    if queue.len() < queue.capacity() { queue.push(value) } else { push_growing(queue, value) }
}

#[cold]
#[inline(never)]
fn push_growing<T>(queue: &mut Vec<T>, value: T) {
    queue.push(value);
}

/// The flows of a bucket that `run` has found to be here.
#[inline(always)]
fn own<'a, P>(buckets: &'a mut Buckets<Bucket<P>>, lookup: &Lookup) -> &'a mut Table<Flow> {
    &mut buckets.get(lookup.bucket).expect("buckets stay put during a vector").flows
}
