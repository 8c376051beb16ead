//! What is remembered about one flow.

mod tcp;

use std::time::Duration;

use ngfwd_inspect::{FlowState, Protocol, Skip};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Datagram, Direction, DropReason, FlowKey, Time, icmp};

use crate::classifier::Question;
use crate::policy::{RuleNumber, Ruling};
use crate::snapshot::Tracking;
use crate::table::Entry;
use crate::{FlowPhase, FlowSummary, Snapshot};
pub(crate) use tcp::Tcp;

const _: () = assert!(size_of::<Entry<Flow>>() <= 208, "a flow should stay small");

/// How a packet relates to its flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Accept,
    /// No part of the flow and without payload, but the ends need it to agree on their state.
    Stray,
    /// It starts another connection with the same addresses and ports.
    Reopen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// The only state in which `Flow::inspection` is open.
    Inspect,
    /// Inspection has seen all that it needs.
    Bypass(Skip),
    /// Policy says `inspect = false`.
    Trust,
    Block,
}

pub(crate) struct Flow {
    pub(crate) tcp: Tcp,
    pub(crate) inspection: FlowState,
    /// What inspection had recognised when it ended.
    pub(crate) app: Option<Protocol>,
    start: Time,
    pub(crate) last: Time,
    packets: [u64; 2],
    bytes: [u64; 2],
    /// The policy that judged the flow, and its rule that matched.
    pub(crate) epoch: u32,
    pub(crate) rule: Option<RuleNumber>,
    /// The port by which each direction enters.
    pub(crate) ingress: [u16; 2],
    /// The type and code of the first packet.
    pub(crate) icmp: Option<[u8; 2]>,
    protocol: u8,
    /// Whether the client's tuple is the reverse of the key's.
    pub(crate) reversed: bool,
    pub(crate) treatment: Treatment,
    pub(crate) alerted: bool,
}

impl Flow {
    /// Whether a packet that belongs to no flow may open one.
    pub(crate) fn may_open(datagram: &Datagram<'_>, tracking: Tracking) -> Result<(), DropReason> {
        let is_reply = datagram.icmp().is_some_and(|it| matches!(it.role(), icmp::Role::Reply(_)));
        match datagram.tcp() {
            Some(header) => Tcp::may_open(&header, tracking),
            None if is_reply && tracking != Tracking::Tolerant => Err(DropReason::NoFlow),
            None => Ok(()),
        }
    }

    /// A flow for its first packet, and that packet's direction. Policy is yet to judge it.
    pub(crate) fn open(
        snapshot: &Snapshot,
        datagram: &Datagram<'_>,
        reversed: bool,
        port: u16,
        now: Time,
    ) -> (Self, Direction) {
        let from_server = is_from_server(datagram, snapshot.is_tolerant());
        let direction = if from_server { Direction::ToClient } else { Direction::ToServer };
        let mut ingress = [snapshot.port(port).peer; 2];
        ingress[direction.index()] = port;
        let tcp = datagram.tcp().map(|it| Tcp::open(direction, &it, datagram.payload().len()));
        let flow = Self {
            tcp: tcp.unwrap_or_default(),
            inspection: FlowState::default(),
            app: None,
            start: now,
            last: now,
            packets: [0; 2],
            bytes: [0; 2],
            epoch: snapshot.epoch,
            rule: None,
            ingress,
            icmp: datagram.icmp().map(|it| [it.kind(), it.code()]),
            protocol: datagram.layout.tuple.protocol,
            reversed: reversed != from_server,
            treatment: Treatment::Trust,
            alerted: false,
        };
        (flow, direction)
    }

    /// Asks policy, and stamps the flow with the rule that answers.
    pub(crate) fn judge(&mut self, key: &FlowKey, snapshot: &Snapshot) -> Ruling {
        let [from, to] = self.ingress.map(|port| snapshot.port(port).zone);
        let (tuple, icmp_type) = (&key.tuple(self.reversed), self.icmp.map(|[kind, _]| kind));
        let ruling = snapshot.policy.judge(&Question { from, to, tuple, icmp_type });
        (self.epoch, self.rule) = (snapshot.epoch, ruling.rule);
        ruling
    }

    /// The direction of a packet whose tuple is, or is not, the reverse of the key's.
    #[inline]
    pub(crate) fn direction(&self, reversed: bool) -> Direction {
        if reversed == self.reversed { Direction::ToServer } else { Direction::ToClient }
    }

    /// Checks a packet against the flow's state, and advances that state if it fits.
    #[inline]
    pub(crate) fn track(
        &mut self,
        direction: Direction,
        datagram: &Datagram<'_>,
        tracking: Tracking,
    ) -> Result<Step, DropReason> {
        let Some(header) = datagram.tcp() else {
            let is_request = datagram.icmp().is_some_and(|it| it.role() == icmp::Role::Request);
            // An id can be chosen so that a request has the key of a flow that goes the other way.
            let poses_as_reply = is_request && direction == Direction::ToClient;
            let refused = poses_as_reply && tracking != Tracking::Tolerant;
            return if refused { Err(DropReason::NoFlow) } else { Ok(Step::Accept) };
        };
        if self.treatment == Treatment::Block && tracking != Tracking::Tolerant {
            // The ends see none of these packets, so none closes the flow. Replacing it is safe
            // only where the old connection cannot be picked up again.
            let fresh = tracking == Tracking::Strict && self.tcp.is_fresh_syn(direction, &header);
            return Ok(if fresh { Step::Reopen } else { Step::Accept });
        }
        self.tcp.track(direction, &header, datagram.payload().len(), tracking)
    }

    #[inline]
    pub(crate) fn count(&mut self, direction: Direction, packets: u64, bytes: u64, now: Time) {
        self.packets[direction.index()] += packets;
        self.bytes[direction.index()] += bytes;
        self.last = now;
    }

    /// Whether the flow was ever established.
    #[inline]
    pub(crate) fn is_established(&self) -> bool {
        match self.protocol {
            TCP => self.tcp.is_established(),
            _ => self.packets[0] > 0 && self.packets[1] > 0,
        }
    }

    #[inline]
    fn phase(&self) -> FlowPhase {
        match self.protocol {
            TCP => self.tcp.phase(),
            _ if self.is_established() => FlowPhase::Established,
            _ => FlowPhase::New,
        }
    }

    /// How long the flow may now be idle, and whether it gives way in a full table.
    #[inline]
    pub(crate) fn lease(&self, snapshot: &Snapshot) -> (Duration, bool) {
        let (timeouts, phase) = (&snapshot.timeouts, self.phase());
        // Strict tracking goes on refusing a blocked connection after it has forgotten it.
        let forgettable =
            self.treatment == Treatment::Block && snapshot.tracking == Tracking::Strict;
        let timeout = match (self.protocol, phase) {
            (TCP, FlowPhase::New) => timeouts.tcp_opening,
            (TCP, FlowPhase::Established) if !forgettable => timeouts.tcp_established,
            (TCP, FlowPhase::Closed) => timeouts.tcp_closed,
            (TCP, _) => timeouts.tcp_closing,
            (UDP, FlowPhase::New) => timeouts.udp_opening,
            (UDP, _) => timeouts.udp_established,
            _ if self.icmp.is_some() => timeouts.icmp,
            _ => timeouts.other,
        };
        (timeout, matches!(phase, FlowPhase::New | FlowPhase::Closed))
    }

    pub(crate) fn summary(&self, key: &FlowKey) -> FlowSummary {
        let id = ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one((key, self.start));
        FlowSummary {
            id: id >> (u64::BITS - f64::MANTISSA_DIGITS),
            start: self.start,
            last: self.last,
            packets: self.packets,
            bytes: self.bytes,
            tcp_flags: self.tcp.flags(),
            phase: self.phase(),
            alerted: self.alerted,
            blocked: self.treatment == Treatment::Block,
        }
    }
}

/// A sender chooses its own port, so ports may `guess` only where no policy hangs on the answer.
fn is_from_server(datagram: &Datagram<'_>, guess: bool) -> bool {
    let tuple = &datagram.layout.tuple;
    let [source, destination] = tuple.ports;
    match datagram.tcp() {
        Some(header) if header.has(SYN) => header.has(ACK),
        Some(header) => guess && header.has(ACK) && source < 1024 && destination >= 1024,
        None => guess && tuple.protocol == UDP && source == 53 && destination >= 1024,
    }
}
