//! One worker's share of the packet path, without I/O: packets are admitted, a vector of them is
//! run, and what results is left in queues for the caller.

mod admission;
mod agenda;
mod arrival;
mod defrag;
mod egress;
mod express;
mod flows;
mod fragments;
mod ftp;
mod hop;
mod icmp;
mod ingress;
mod local;
mod opening;
mod output;
mod proxy;
mod report;
mod resolution;
mod timers;
mod tunnels;
mod vector;

use std::sync::Arc;

use ngfwd_inspect::{Error, Inspector};
use ngfwd_lb::Buckets;
use ngfwd_wire::{BURST, Packet};

use crate::Snapshot;
use crate::counters::{Board, Counters};
use crate::flow::Flow;
use crate::neighbours::Keeper;
use crate::table::{Hashed, KeyHasher, Table};
use agenda::Agenda;
pub use agenda::VECTOR;
pub(crate) use arrival::Arrival;
use defrag::Partial;
pub use fragments::MAX_HELD_FRAGMENTS;
pub(crate) use ingress::Origin;
pub(crate) use output::{Output, Traffic};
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
#[derive(Clone, Copy)]
struct Lookup {
    key: Hashed,
    reversed: bool,
    bucket: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Forward,
    /// Allowed as far as its tunnel goes: the packet inside has the last word.
    Open,
    Drop,
    HandOff {
        owner: u16,
    },
    /// It is for the keeper of neighbours.
    Keep,
}

pub(crate) struct Pipeline<P> {
    buckets: Buckets<Bucket<P>>,
    hasher: KeyHasher,
    /// Whole packets waiting for the rest of their vector, and a lookup for each while it runs.
    staged: Vec<Arrival<P>>,
    lookups: Vec<Lookup>,
    agenda: Agenda,
    /// A bit, by hash, for each flow that the express lane must leave alone until `staged` has run.
    detoured: u64,
    inspector: Inspector,
    /// Only one worker has it.
    keeper: Option<Box<Keeper<Arrival<P>>>>,
    /// This worker's shares.
    max_flows: u64,
    cookie_threshold: u64,
    sweep: Sweep,
    board: Board,
    pub(crate) out: Output<P>,
}

impl<P: Packet> Pipeline<P> {
    /// A pipeline for each worker, of which there is at least one.
    pub(crate) fn team(
        snapshot: &Arc<Snapshot>,
        workers: usize,
        traffic: Traffic,
    ) -> Result<(Vec<Self>, Counters), Error> {
        let workers = workers.max(1);
        let share = |total: usize| total.div_ceil(workers) as u64;
        let member = |worker| {
            let inspector =
                Inspector::new(snapshot.engine.clone())?.logging(&snapshot.logged_records());
            Ok(Self {
                buckets: Buckets::new(snapshot.buckets.get(), worker, workers),
                hasher: KeyHasher::secret(),
                staged: Vec::with_capacity(VECTOR),
                lookups: Vec::with_capacity(VECTOR),
                agenda: Agenda::new(),
                detoured: 0,
                board: Board::new(&inspector),
                inspector,
                keeper: resolution::keeper(snapshot, worker),
                max_flows: share(snapshot.max_flows),
                cookie_threshold: share(snapshot.cookie_threshold.unwrap_or(usize::MAX)),
                sweep: Sweep::default(),
                out: Output::new(snapshot.clone(), worker, traffic),
            })
        };
        let team = (0..workers).map(member).collect::<Result<Vec<_>, Error>>()?;
        let boards = team.iter().map(|pipeline| pipeline.board.clone()).collect();
        let counters = Counters::new(boards, &team[0].inspector);
        Ok((team, counters))
    }

    /// How many packets are worth gathering before a `run`. Only inspection gains from more than
    /// a burst.
    #[inline]
    pub(crate) fn appetite(&self) -> usize {
        if self.inspector.has_flows() { VECTOR } else { BURST }
    }

    pub(crate) fn publish(&self) {
        self.board.publish(&self.out.tally, &self.inspector);
    }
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
