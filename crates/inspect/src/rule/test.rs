//! Conditions on a packet's headers and on the state of its flow and hosts.

use super::{Apps, Comparison};

/// An inclusive range, or all that is outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    pub(crate) min: u64,
    pub(crate) max: u64,
    pub(crate) negated: bool,
}

impl Bounds {
    pub(crate) const ANY: Self = Self { min: 0, max: u64::MAX, negated: false };

    pub(crate) fn between(min: u64, max: u64) -> Self {
        Self { min, max, negated: false }
    }

    pub(crate) fn admits(self, value: u64) -> bool {
        (self.min..=self.max).contains(&value) != self.negated
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Established(bool),
    /// The first packet in its direction: rules about addresses alone fire once.
    FirstPacket,
    /// Whether the datagram was put together from fragments.
    Reassembled(bool),
    Number(Measure, Bounds),
    Bits {
        of: BitField,
        bits: u8,
        ignored: u8,
        mode: BitMode,
    },
    /// The IPv4 option with this number, or any.
    IpOption(Option<u8>),
    SameAddresses,
    /// Whole seconds since the flow began.
    Age(Bounds),
    /// Sequence numbers used so far, by direction; `both` when one is not enough.
    StreamSize {
        sides: [bool; 2],
        both: bool,
        bounds: Bounds,
    },
    /// Holds for no flow whose protocol is still undecided.
    App(Apps),
    /// Snort's `service`: the protocol if one is recognised, else the ports of this header.
    Service {
        apps: Apps,
        header: u32,
    },
    /// Not a stream that is about to be recognised as HTTP.
    NotOpeningHttp,
    /// Any or all of the bits are in this state.
    FlowBits {
        bits: Box<[u32]>,
        all: bool,
        set: bool,
    },
    FlowIntIsSet {
        int: u32,
        set: bool,
    },
    FlowInt {
        int: u32,
        test: Comparison,
        negated: bool,
        value: IntOperand,
    },
    HostBit {
        name: u64,
        track: Track,
        set: bool,
    },
}

impl Test {
    /// Another rule's match can change the answer.
    pub(crate) fn reads_state(&self) -> bool {
        matches!(
            self,
            Self::FlowBits { .. }
                | Self::FlowIntIsSet { .. }
                | Self::FlowInt { .. }
                | Self::HostBit { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Measure {
    PayloadSize,
    IpVersion,
    IpProtocol,
    Ttl,
    Tos,
    IpId,
    FragmentOffset,
    TcpSeq,
    TcpAck,
    TcpWindow,
    TcpMss,
    IcmpType,
    IcmpCode,
    IcmpId,
    IcmpSeq,
    Icmpv6Mtu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BitField {
    TcpFlags,
    /// Reserved, don't fragment and more fragments, as 4, 2 and 1.
    IpFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BitMode {
    Exactly,
    All,
    Any,
    NotAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IntOperand {
    Fixed(u32),
    Int(u32),
}

/// What a count or a bit is kept for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Track {
    Source,
    Destination,
    /// Both addresses, whichever is sending.
    Pair,
    Flow,
    Rule,
}
