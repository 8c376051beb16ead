//! What is remembered about one flow.

mod content;
mod extras;
mod identity;
mod saved;
mod side;
mod splice;
mod tcp;

use std::mem::offset_of;
use std::time::Duration;

use ngfwd_apps::Finding;
use ngfwd_inspect::{FlowState, Protocol, Skip};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::tcp::{ACK, Header, SYN};
use ngfwd_wire::{Datagram, Direction, DropReason, FlowKey, Quad, Time, Tuple, icmp};

use crate::classifier::Question;
use crate::neighbours::Adjacency;
use crate::policy::RuleNumber;
use crate::snapshot::Tracking;
use crate::table::Entry;
use crate::{FlowPhase, FlowSummary, Snapshot};
pub(crate) use content::Stage;
pub(crate) use extras::Extras;
pub(crate) use saved::{Stamp, treatment_of};
pub(crate) use splice::{Proxied, Splice};
use tcp::Tcp;

const _: () = assert!(size_of::<Entry<Flow>>() <= 224, "a flow should stay small");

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
    /// Inspection has dropped it, for good.
    Block,
    /// A later policy refuses it, or its address is blocked, for as long as that lasts.
    Deny,
    /// An operator has ended it, and that has been reported. Only TCP flows stay as this.
    Killed,
}

impl Treatment {
    #[inline(always)]
    pub(crate) fn is_refused(self) -> bool {
        matches!(self, Self::Block | Self::Deny | Self::Killed)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Inspect => "inspect",
            Self::Bypass(_) => "bypass",
            Self::Trust => "trust",
            Self::Block => "block",
            Self::Deny => "deny",
            Self::Killed => "killed",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Transport {
    Tcp(Tcp),
    Udp,
    /// The type and code of the first packet.
    Icmp([u8; 2]),
    Other,
}

/// What every packet touches comes first.
#[repr(C)]
pub(crate) struct Flow {
    packets: [u64; 2],
    bytes: [u64; 2],
    pub(crate) last: Time,
    pub(crate) extras: Option<Box<Extras>>,
    /// The far tuple, but for IPv6's addresses.
    pub(crate) far: Quad,
    /// The next hop of each direction.
    pub(crate) adjacency: [Adjacency; 2],
    /// The port by which each direction enters, and the other leaves.
    pub(crate) ingress: [u16; 2],
    /// Of the policy and the routes by which the flow was judged.
    pub(crate) epoch: u32,
    /// Whether the client's tuple is the reverse of the key's.
    reversed: bool,
    pub(crate) treatment: Treatment,
    pub(crate) alerted: bool,
    pub(crate) stage: Stage,
    pub(crate) transport: Transport,
    /// What identification found it to speak, or inspection by the time that it ended.
    pub(crate) protocol: Option<Protocol>,
    /// It is allowed only until its application is known.
    pub(crate) is_provisional: bool,
    pub(crate) finding: Finding,
    pub(crate) rule: Option<RuleNumber>,
    pub(crate) start: Time,
    pub(crate) inspection: FlowState,
}

impl Flow {
    /// How much of a flow an uninspected packet touches.
    pub(crate) const PLAIN_BYTES: usize = offset_of!(Self, protocol);

    /// Whether a packet that belongs to no flow may open one.
    pub(crate) fn may_open(datagram: &Datagram<'_>, tracking: Tracking) -> Result<(), DropReason> {
        let is_reply = datagram.icmp().is_some_and(|it| matches!(it.role(), icmp::Role::Reply(_)));
        match datagram.tcp() {
            Some(header) => Tcp::may_open(&header, tracking),
            None if is_reply && tracking != Tracking::Tolerant => Err(DropReason::NoFlow),
            None => Ok(()),
        }
    }

    /// A flow for its first packet, which goes in `direction`. It is not translated, and has yet
    /// to be given its epoch, rule and treatment.
    pub(crate) fn open(
        datagram: &Datagram<'_>,
        direction: Direction,
        reversed: bool,
        ingress: [u16; 2],
        now: Time,
    ) -> Self {
        let tuple = &datagram.layout.tuple;
        let transport = match (datagram.tcp(), datagram.icmp()) {
            (Some(header), _) => {
                Transport::Tcp(Tcp::open(direction, &header, datagram.payload().len()))
            }
            (_, Some(icmp)) => Transport::Icmp([icmp.kind(), icmp.code()]),
            _ if tuple.protocol == UDP => Transport::Udp,
            _ => Transport::Other,
        };
        let quad = Quad::of(tuple);
        Self {
            packets: [0; 2],
            bytes: [0; 2],
            last: now,
            extras: None,
            far: if direction == Direction::ToServer { quad } else { quad.reverse() },
            adjacency: Default::default(),
            ingress,
            epoch: 0,
            reversed,
            treatment: Treatment::Trust,
            alerted: false,
            stage: Stage::Unexamined,
            transport,
            rule: None,
            start: now,
            inspection: FlowState::default(),
            finding: Finding::default(),
            protocol: None,
            is_provisional: false,
        }
    }

    /// The flow that the server's `answer` opens in this one's place, but for its extras.
    pub(crate) fn successor(&self, answer: &Datagram<'_>, now: Time) -> Self {
        let Self { far, epoch, rule, reversed, ingress, .. } = *self;
        Self { far, epoch, rule, ..Self::open(answer, Direction::ToClient, reversed, ingress, now) }
    }

    pub(crate) fn question<'a>(&self, real: &'a Tuple, snapshot: &Snapshot) -> Question<'a> {
        let [from, to] = self.ingress.map(|port| snapshot.port(port).zone);
        Question { from, to, tuple: real, icmp_type: self.icmp().map(|[kind, _]| kind) }
    }

    /// The rule that allowed it, unless it has yet to be judged by this policy.
    pub(crate) fn current_rule(&self, snapshot: &Snapshot) -> Option<RuleNumber> {
        self.rule.filter(|_| snapshot.has_policy_of(self.epoch))
    }

    pub(crate) fn app_proto(&self) -> Option<&'static str> {
        self.inspection
            .app()
            .or(self.protocol)
            .or(self.is_decrypted().then_some(Protocol::Tls))
            .map(Protocol::name)
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline(always)]
    pub(crate) fn splice(&self) -> Option<&Splice> {
        self.extras.as_ref()?.splice.as_ref()
    }

    #[inline(always)]
    pub(crate) fn tcp(&self) -> Option<&Tcp> {
        if let Transport::Tcp(tcp) = &self.transport { Some(tcp) } else { None }
    }

    #[inline(always)]
    pub(crate) fn tcp_mut(&mut self) -> Option<&mut Tcp> {
        if let Transport::Tcp(tcp) = &mut self.transport { Some(tcp) } else { None }
    }

    pub(crate) fn icmp(&self) -> Option<[u8; 2]> {
        if let Transport::Icmp(first) = self.transport { Some(first) } else { None }
    }

    /// For the express lane: tracks an ordinary segment of an established connection and gives
    /// the new [lease](Self::lease), or changes nothing.
    #[inline(always)]
    pub(crate) fn advance_tcp(
        &mut self,
        direction: Direction,
        header: &Header<'_>,
        payload: usize,
        snapshot: &Snapshot,
    ) -> Option<(Duration, bool)> {
        let is_tracked =
            self.tcp_mut()?.track_ordinary(direction, header, payload, snapshot.is_tolerant());
        is_tracked.then_some((snapshot.timeouts.tcp_established, false))
    }

    /// The lease of a UDP flow once a datagram that goes this way has been counted.
    #[inline(always)]
    pub(crate) fn advance_udp(
        &self,
        direction: Direction,
        snapshot: &Snapshot,
    ) -> (Duration, bool) {
        match self.packets[direction.reverse().index()] {
            0 => (snapshot.timeouts.udp_opening, true),
            _ => (snapshot.timeouts.udp_established, false),
        }
    }

    /// Checks a packet against the flow's state, and advances that state if it fits.
    #[inline]
    pub(crate) fn track(
        &mut self,
        direction: Direction,
        datagram: &Datagram<'_>,
        tracking: Tracking,
    ) -> Result<Step, DropReason> {
        let (Some(header), Transport::Tcp(tcp)) = (datagram.tcp(), &mut self.transport) else {
            let is_request = datagram.icmp().is_some_and(|it| it.role() == icmp::Role::Request);
            // An id can be chosen so that a request has the key of a flow that goes the other way.
            let poses_as_reply = is_request && direction == Direction::ToClient;
            let refused = poses_as_reply && tracking != Tracking::Tolerant;
            return if refused { Err(DropReason::NoFlow) } else { Ok(Step::Accept) };
        };
        if self.treatment.is_refused() && tracking != Tracking::Tolerant {
            // The ends see none of these packets, so none closes the flow. Replacing it is safe
            // only where the old connection cannot be picked up again, or has been reset.
            let is_over = tracking == Tracking::Strict || self.treatment == Treatment::Killed;
            let fresh = is_over && tcp.is_fresh_syn(direction, &header);
            return Ok(if fresh { Step::Reopen } else { Step::Accept });
        }
        tcp.track(direction, &header, datagram.payload().len(), tracking)
    }

    #[inline(always)]
    pub(crate) fn count(&mut self, direction: Direction, packets: u64, bytes: u64, now: Time) {
        self.packets[direction.index()] += packets;
        self.bytes[direction.index()] += bytes;
        self.last = now;
    }

    /// Whether the flow was ever established.
    #[inline]
    pub(crate) fn is_established(&self) -> bool {
        self.tcp().map_or(self.packets[0] > 0 && self.packets[1] > 0, Tcp::is_established)
    }

    #[inline]
    pub(crate) fn is_half_open(&self) -> bool {
        self.tcp().is_some_and(|tcp| !tcp.is_established() && tcp.phase() == FlowPhase::New)
    }

    #[inline]
    fn phase(&self) -> FlowPhase {
        match &self.transport {
            Transport::Tcp(tcp) => tcp.phase(),
            _ if self.is_established() => FlowPhase::Established,
            _ => FlowPhase::New,
        }
    }

    /// How long the flow may now be idle, and whether it gives way in a full table.
    #[inline]
    pub(crate) fn lease(&self, snapshot: &Snapshot) -> (Duration, bool) {
        let timeouts = &snapshot.timeouts;
        let phase = match (self.treatment, snapshot.tracking) {
            (Treatment::Killed, Tracking::Strict) => FlowPhase::Closed,
            (Treatment::Killed, _) => FlowPhase::Established,
            _ => self.phase(),
        };
        // Strict tracking goes on refusing a blocked connection after it has forgotten it.
        let forgettable = self.treatment == Treatment::Block
            && snapshot.tracking == Tracking::Strict
            && self.tcp().is_some();
        let timeout = match (&self.transport, phase) {
            (Transport::Tcp(_), FlowPhase::New) => timeouts.tcp_opening,
            (Transport::Tcp(_), FlowPhase::Established) if !forgettable => timeouts.tcp_established,
            (Transport::Tcp(tcp), FlowPhase::Closing)
                if !forgettable && tcp.is_half_closed(self.is_relayed()) =>
            {
                timeouts.tcp_established
            }
            (Transport::Tcp(_), FlowPhase::Closed) => timeouts.tcp_closed,
            (Transport::Tcp(_), _) => timeouts.tcp_closing,
            (Transport::Udp, FlowPhase::New) => timeouts.udp_opening,
            (Transport::Udp, _) => timeouts.udp_established,
            (Transport::Icmp(_), _) => timeouts.icmp,
            _ => timeouts.other,
        };
        (timeout, forgettable || matches!(phase, FlowPhase::New | FlowPhase::Closed))
    }

    pub(crate) fn summary(&self, key: &FlowKey) -> FlowSummary {
        let id = ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one((key, self.start));
        FlowSummary {
            id: id >> (u64::BITS - f64::MANTISSA_DIGITS),
            start: self.start,
            last: self.last,
            packets: self.packets,
            bytes: self.bytes,
            tcp_flags: self.tcp().map_or([0; 2], Tcp::flags),
            phase: self.phase(),
            alerted: self.alerted,
            blocked: self.treatment.is_refused(),
            decrypted: self.is_decrypted(),
        }
    }
}

/// A sender chooses its own port, so ports may `guess` only where no policy hangs on the answer.
pub(crate) fn first_direction(datagram: &Datagram<'_>, guess: bool) -> Direction {
    let tuple = &datagram.layout.tuple;
    let [source, destination] = tuple.ports;
    let is_from_server = match datagram.tcp() {
        Some(header) if header.has(SYN) => header.has(ACK),
        Some(header) => guess && header.has(ACK) && source < 1024 && destination >= 1024,
        None => guess && tuple.protocol == UDP && source == 53 && destination >= 1024,
    };
    if is_from_server { Direction::ToClient } else { Direction::ToServer }
}
