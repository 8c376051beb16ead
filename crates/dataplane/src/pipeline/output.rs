//! What a pipeline produces: packets to send or hand off, events and counts.

use std::collections::VecDeque;
use std::sync::Arc;

use ngfwd_config::EventKind;
use ngfwd_inspect::Notify;
use ngfwd_wire::{Direction, DropReason, Packet, normalise};

use super::arrival::Arrival;
use super::report::{self, Context, Findings};
use super::{Fate, VECTOR, push};
use crate::counters::Tally;
use crate::reject::{self, End};
use crate::table::Second;
use crate::{Counter, Detail, Event, PacketSummary, Snapshot};

/// For each worker. It keeps a flood of refused packets from being reflected.
const REJECTS_PER_SECOND: u32 = 1000;

/// Proof that a packet's drop has been counted and reported.
pub(super) struct Dropped(());

pub(crate) struct Output<P> {
    pub(crate) snapshot: Arc<Snapshot>,
    /// With their egress ports.
    pub(crate) sent: Vec<(u16, P)>,
    /// With the workers that own their buckets.
    pub(crate) handed: VecDeque<(usize, Arrival<P>)>,
    /// Allowed tunnel packets whose inner packets are yet to be judged.
    pub(super) tunnelled: VecDeque<Arrival<P>>,
    pub(crate) events: Vec<Event>,
    pub(crate) tally: Tally,
    pub(crate) findings: Findings,
    /// Datagrams being collected, refused ones included.
    pub(super) partials: u64,
    injected: Vec<(u16, P)>,
    /// One for each `Fate::Replace` of the vector, with its egress port.
    replacements: Vec<Option<(u16, P)>>,
    /// The current second, and how many rejects it has seen.
    rejects: (Second, u32),
    scratch: Vec<u8>,
}

impl<P: Packet> Output<P> {
    pub(super) fn new(snapshot: Arc<Snapshot>) -> Self {
        Self {
            snapshot,
            sent: Vec::with_capacity(2 * VECTOR),
            handed: VecDeque::with_capacity(2 * VECTOR),
            tunnelled: VecDeque::with_capacity(VECTOR),
            events: Vec::with_capacity(2 * VECTOR),
            tally: Tally::default(),
            findings: Findings::default(),
            partials: 0,
            injected: Vec::new(),
            replacements: Vec::with_capacity(VECTOR),
            rejects: (0, 0),
            scratch: Vec::new(),
        }
    }

    /// Refuses what is wrong whatever its flow, before it can touch any state.
    #[inline(always)]
    pub(super) fn screen(&mut self, arrival: &Arrival<P>) -> Result<(), Dropped> {
        if self.snapshot.verify_checksums && !arrival.checksums_are_valid() {
            Err(self.refuse(arrival, None, DropReason::BadChecksum))
        } else if arrival.layout.source_routed && !self.snapshot.is_tolerant() {
            Err(self.refuse(arrival, None, DropReason::SourceRoute))
        } else {
            Ok(())
        }
    }

    /// Empties a vector. What it caused to be injected follows it, so no reset overtakes data.
    pub(super) fn dispatch(&mut self, burst: &mut Vec<Arrival<P>>, fates: &[Fate]) {
        let mut arrivals = burst.drain(..);
        for fate in fates {
            // Taking an arrival in each arm lets the common one copy no more than the packet.
            match *fate {
                Fate::Forward => {
                    let Some(Arrival { packet, whole, port, .. }) = arrivals.next() else { break };
                    let egress = self.snapshot.port(port).peer;
                    if let Some(whole) = whole {
                        self.sent.extend(whole.earlier.into_iter().map(|packet| (egress, packet)));
                    }
                    push(&mut self.sent, (egress, packet));
                }
                Fate::Replace { copy } => {
                    drop(arrivals.next());
                    self.sent.extend(self.replacements[usize::from(copy)].take());
                }
                Fate::Open => self.tunnelled.extend(arrivals.next()),
                Fate::Drop => drop(arrivals.next()),
                Fate::HandOff { owner } => {
                    let Some(arrival) = arrivals.next() else { break };
                    self.hand_off(owner.into(), arrival);
                }
            }
        }
        self.replacements.clear();
        self.sent.append(&mut self.injected);
    }

    /// Readies the normalised copy of a segment.
    #[cold]
    pub(super) fn normalise(&mut self, arrival: &Arrival<P>) -> Result<Fate, DropReason> {
        if !arrival.is_as_received() {
            return Err(DropReason::TcpAmbiguous);
        }
        normalise::write(&mut self.scratch, &arrival.datagram());
        let copy = arrival.packet.allocate(&self.scratch).ok_or(DropReason::TcpAmbiguous)?;
        self.replacements.push(Some((self.snapshot.port(arrival.port).peer, copy)));
        self.tally[Counter::Normalised] += 1;
        Ok(Fate::Replace { copy: self.replacements.len() as u16 - 1 })
    }

    pub(super) fn hand_off(&mut self, owner: usize, arrival: Arrival<P>) {
        self.tally[Counter::RssMismatch] += u64::from(arrival.contradicts_rss());
        self.tally[Counter::HandedOff] += arrival.packets();
        self.handed.push_back((owner, arrival));
    }

    /// Counts and reports the drop of a packet, which goes the given way in its flow if it has one.
    #[cold]
    pub(super) fn refuse(
        &mut self,
        arrival: &Arrival<P>,
        flow: Option<(Context, Direction)>,
        reason: DropReason,
    ) -> Dropped {
        self.tally[reason] += arrival.packets();
        if self.snapshot.logs(EventKind::Drop) {
            let datagram = arrival.datagram();
            let detail = Detail::Drop { reason, packet: PacketSummary::of(&datagram) };
            let mut event = report::of_packet(arrival, arrival.time(), detail);
            if let Some((context, direction)) = flow {
                context.describe(&mut event, direction, &self.snapshot);
            }
            self.events.push(event);
        }
        Dropped(())
    }

    /// Sends resets or an ICMP error about a refused packet.
    pub(super) fn notify(&mut self, arrival: &Arrival<P>, whom: Notify) {
        let ends: &[End] = match whom {
            Notify::Nobody => &[],
            Notify::Sender => &[End::Sender],
            Notify::Receiver => &[End::Receiver],
            Notify::Both => &[End::Sender, End::Receiver],
        };
        if arrival.second() > self.rejects.0 {
            self.rejects = (arrival.second(), 0);
        }
        for &end in ends {
            if !reject::write(&mut self.scratch, &arrival.datagram(), end) {
                continue;
            }
            // The labels, keys and sequence numbers of a tunnel's way back are not known here.
            let allowed = self.rejects.1 < REJECTS_PER_SECOND && !arrival.wrapping.is_wrapped;
            let Some(packet) = allowed.then(|| arrival.packet.allocate(&self.scratch)).flatten()
            else {
                self.tally[Counter::RejectsSuppressed] += 1;
                continue;
            };
            let peer = self.snapshot.port(arrival.port).peer;
            self.injected.push((if end == End::Sender { arrival.port } else { peer }, packet));
            self.rejects.1 += 1;
            self.tally[Counter::Injected] += 1;
        }
    }
}
