//! The one form that rules of every dialect are lowered to.

mod exemption;
mod header;
mod needle;
mod op;
mod ranges;
mod test;

use std::sync::Arc;

use ngfwd_protocols::{Field, Protocol, Shape};

pub(crate) use exemption::Exemption;
pub(crate) use header::{Carrier, Ends, Header, NO_PORT, address_key};
pub(crate) use needle::{Needle, rarity};
pub(crate) use op::*;
pub(crate) use ranges::RangeSet;
pub(crate) use test::*;

use crate::{Notify, Signature};

/// Sections and steps are tracked in 64-bit masks.
pub(crate) const MAX_SECTIONS: usize = 64;
pub(crate) const MAX_VARIABLES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) signature: Arc<Signature>,
    pub(crate) action: Action,
    /// False for `noalert`, and for a pass rule without `alert`.
    pub(crate) logs: bool,
    /// Indexes the rule set's headers, which rules share.
    pub(crate) header: u32,
    pub(crate) apps: Apps,
    /// By [`Direction::index`](ngfwd_wire::Direction::index).
    pub(crate) directions: [bool; 2],
    pub(crate) tests: Box<[Test]>,
    /// All must match.
    pub(crate) sections: Box<[Section]>,
    pub(crate) raw: RawScope,
    /// On HTTP flows, its payload sections read the message body.
    pub(crate) payload_is_body: bool,
    /// A step stores a number that a later one reads, so sections run in order, every time.
    pub(crate) has_variables: bool,
    pub(crate) effects: Box<[Effect]>,
    pub(crate) rates: Box<[Rate]>,
    /// Consulted only after a match.
    pub(crate) exemptions: Vec<Exemption>,
}

impl Rule {
    /// The rule is matched against transactions rather than packets.
    pub(crate) fn reads_fields(&self) -> bool {
        self.sections.iter().any(|section| section.source.field().is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Pass,
    Drop,
    Reject(Notify),
    Alert,
}

/// A set of application protocols, in which "none recognised" counts as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Apps(u64);

impl Apps {
    pub(crate) const ANY: Self = Self(u64::MAX);
    pub(crate) const UNRECOGNISED: Self = Self(1 << 63);

    pub(crate) fn of(protocols: &[Protocol]) -> Self {
        Self(protocols.iter().fold(0, |bits, &protocol| bits | 1 << protocol as u32))
    }

    pub(crate) fn just(protocol: Option<Protocol>) -> Self {
        protocol.map_or(Self::UNRECOGNISED, |protocol| Self::of(&[protocol]))
    }

    pub(crate) fn contains(self, protocol: Option<Protocol>) -> bool {
        !self.and(Self::just(protocol)).is_empty()
    }

    /// Members are numbered from 0 to 63.
    pub(crate) fn has_index(self, index: usize) -> bool {
        self.0 >> index & 1 != 0
    }

    pub(crate) fn first_index(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn others(self) -> Self {
        Self(!self.0)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// What "the payload" of a TCP packet means to a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RawScope {
    /// The reassembled stream, or a packet that is no part of it.
    Stream,
    StreamOnly,
    /// The stream, seen from its first byte, from the start of the sender's turn and from the
    /// start of the packet: for rules that count from the beginning.
    Anchored,
    Packet,
}

/// Steps to run over one buffer.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub(crate) source: Source,
    pub(crate) transforms: Box<[Transform]>,
    pub(crate) ops: Box<[Op]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Payload,
    Packet(PacketPart),
    Field(Field),
}

impl Source {
    pub(crate) fn field(self) -> Option<Field> {
        match self {
            Self::Field(field) => Some(field),
            _ => None,
        }
    }

    /// More bytes may follow those that are there.
    pub(crate) fn grows(self) -> bool {
        self == Self::Payload || self.field().is_some_and(Field::is_stream)
    }

    pub(crate) fn is_per_file(self) -> bool {
        self.field()
            .is_some_and(|field| matches!(field.shape(), Shape::PerFile | Shape::FileStream))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PacketPart {
    Ipv4Header,
    Ipv6Header,
    /// The header of the transport with this IP protocol number.
    Transport(u8),
    SourceAddress,
    DestinationAddress,
}

/// What a match does besides its action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    FlowBit {
        bit: u32,
        change: Change,
    },
    FlowInt {
        int: u32,
        op: IntChange,
        value: IntOperand,
    },
    HostBit {
        /// A digest, so that it is the same in every rule set.
        name: u64,
        track: Track,
        change: Change,
        seconds: u32,
    },
    /// Stop inspecting the flow.
    Bypass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Set,
    Unset,
    Toggle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IntChange {
    Assign,
    Add,
    Subtract,
}

/// `threshold` and `detection_filter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rate {
    pub(crate) kind: RateKind,
    pub(crate) track: Track,
    pub(crate) count: u32,
    pub(crate) seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RateKind {
    /// Log the first `count` matches of each period.
    Limit,
    /// Act on every `count`th match.
    Threshold,
    /// Act from the `count`th match on, and log only that one.
    Both,
    /// Act on the matches after the first `count`.
    DetectionFilter,
}
