//! One worker's share of the packet path, without I/O: packets are admitted, a burst is run, and
//! what results is left in queues for the caller.

mod arrival;
mod flows;
mod fragments;
mod output;
mod report;
mod timers;

use std::sync::Arc;

use ngfwd_inspect::{Error, Inspector};
use ngfwd_lb::Buckets;
use ngfwd_wire::rss::{self, BUCKETS};
use ngfwd_wire::{BURST, DropReason, Frame, Packet, Time};

use crate::counters::{Board, Counters};
use crate::defrag::Partial;
use crate::flow::Flow;
use crate::table::{Hashed, KeyHasher, Table};
use crate::{Counter, Snapshot};
pub(crate) use arrival::Arrival;
use arrival::Kind;
pub use fragments::MAX_HELD_FRAGMENTS;
pub(crate) use output::Output;
use timers::Sweep;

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
}

pub(crate) struct Pipeline<P> {
    buckets: Buckets<Bucket<P>>,
    hasher: KeyHasher,
    /// Arrivals for this worker's buckets, waiting for the rest of their burst.
    staged: Vec<(Arrival<P>, Lookup)>,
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
            let inspector = Inspector::new(snapshot.engine.clone())?;
            Ok(Self {
                buckets: Buckets::new(BUCKETS, worker, workers),
                hasher: hasher.clone(),
                staged: Vec::with_capacity(BURST),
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

    /// Parses a packet from a port and steers it. `clock` drives timers and never steps back.
    #[inline]
    pub(crate) fn admit(&mut self, packet: P, port: usize, port_is_guess: bool, clock: Time) {
        let out = &mut self.out;
        out.tally[Counter::Received] += 1;
        out.tally[Counter::ReceivedBytes] += packet.frame().len() as u64;
        let Some(plan) = out.snapshot.ports.get(port) else {
            return out.tally[DropReason::NoRoute] += 1;
        };
        let (layout, kind) = match ngfwd_wire::parse(packet.frame()) {
            Ok(Frame::Ip(layout)) => (layout, Kind::Plain),
            Ok(Frame::Fragment(layout, place)) => (layout, Kind::Fragment(place)),
            Ok(Frame::Other(ethertype))
                if !out.snapshot.is_tolerant() && !out.snapshot.ethertypes.contains(&ethertype) =>
            {
                return out.tally[DropReason::NotIp] += 1;
            }
            Ok(Frame::LinkControl | Frame::Other(_)) => return out.sent.push((plan.peer, packet)),
            Err(reason) => return out.tally[reason] += 1,
        };
        let arrival = Arrival::new(packet, layout, kind, port as u16, port_is_guess, clock);
        self.accept(arrival);
    }

    /// Stages an arrival for this worker's buckets, and queues any other for its owner.
    #[inline]
    pub(crate) fn accept(&mut self, mut arrival: Arrival<P>) {
        if let Some(lookup) = self.steer(&mut arrival) {
            self.staged.push((arrival, lookup));
            if self.staged.len() == BURST {
                self.run();
            }
        } else {
            self.hand_off(arrival);
        }
    }

    /// Finds the arrival's bucket and, if that is here, starts the lookup.
    #[inline]
    fn steer(&mut self, arrival: &mut Arrival<P>) -> Option<Lookup> {
        let (hash, key, reversed) = arrival.identify(self.out.snapshot.port(arrival.port).wire);
        arrival.hash = hash;
        let bucket = self.buckets.get(rss::bucket(hash)).ok()?;
        let key = self.hasher.hash(key);
        bucket.flows.prefetch_index(&key);
        Some(Lookup { key, reversed })
    }

    fn hand_off(&mut self, arrival: Arrival<P>) {
        if let Err(owner) = self.buckets.get(arrival.bucket()) {
            let differs = arrival.packet.rss_hash().is_some_and(|hash| hash != arrival.hash);
            self.out.tally[Counter::RssMismatch] += u64::from(differs);
            self.out.tally[Counter::HandedOff] += arrival.packets();
            self.out.handed.push_back((owner, arrival));
        }
    }

    /// Takes the staged arrivals to their verdicts. Each pass starts the memory loads that the
    /// next one needs, so that a burst's cache misses overlap.
    pub(crate) fn run(&mut self) {
        let mut staged = std::mem::take(&mut self.staged);
        for (arrival, lookup) in &staged {
            if let Ok(bucket) = self.buckets.get(arrival.bucket()) {
                bucket.flows.prefetch_entry(&lookup.key);
            }
        }
        for (arrival, lookup) in staged.drain(..) {
            self.process(arrival, &lookup);
        }
        self.staged = staged;
    }

    #[inline]
    fn process(&mut self, arrival: Arrival<P>, lookup: &Lookup) {
        let (snapshot, datagram) = (&self.out.snapshot, arrival.datagram());
        let outcome = if snapshot.verify_checksums && !arrival.checksums_are_valid() {
            Err(self.out.refuse(&arrival, None, DropReason::BadChecksum))
        } else if arrival.layout.source_routed && !snapshot.is_tolerant() {
            Err(self.out.refuse(&arrival, None, DropReason::SourceRoute))
        } else if let Kind::Fragment(place) = arrival.kind {
            return self.collect(arrival, place, &lookup.key);
        } else if datagram.icmp().is_some() {
            self.judge_icmp(&arrival, lookup)
        } else {
            self.judge(&arrival, lookup)
        };
        if outcome.is_ok() {
            self.out.forward(arrival);
        }
    }

    /// Whether `frame` is a fragment, whose datagram takes two hops between workers.
    pub(crate) fn is_fragment(frame: &[u8]) -> bool {
        matches!(ngfwd_wire::parse(frame), Ok(Frame::Fragment(..)))
    }

    pub(crate) fn publish(&self) {
        self.board.publish(&self.out.tally, &self.inspector);
    }
}

/// The bucket of an arrival that `steer` has found to be here.
#[inline]
fn own<'a, P>(buckets: &'a mut Buckets<Bucket<P>>, arrival: &Arrival<P>) -> &'a mut Bucket<P> {
    buckets.get(arrival.bucket()).expect("buckets stay put while their packets are staged")
}
