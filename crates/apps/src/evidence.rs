//! What has been seen of one flow.

use arrayvec::ArrayVec;
use ngfwd_protocols::{Phase, Protocol, Session, Transport};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{Direction, Time, Tuple};

use crate::clues::Clues;
use crate::model::Shape;
use crate::signature::Partials;
use crate::{App, Visit, Wanted};

/// One packet's payload, which is not empty.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// The flow's real ends, as its client sends.
    pub flow: &'a Tuple,
    pub direction: Direction,
    pub payload: &'a [u8],
    /// TCP: how many bytes come before it in its direction, modulo 2^32.
    pub offset: u32,
    pub now: Time,
}

pub struct Evidence {
    pub(crate) session: Session,
    pub(crate) clues: Clues,
    pub(crate) partials: Partials,
    /// The best signature that has matched: its rank, and its application.
    pub(crate) matched: Option<(u8, App)>,
    /// TCP: where each direction's next byte lies, and its first few, however they were cut.
    pub(crate) next: [u32; 2],
    pub(crate) heads: [ArrayVec<u8, 32>; 2],
    /// With payload.
    pub(crate) packets: u8,
    /// It has been seen from its first byte, without a gap.
    pub(crate) is_whole: bool,
    /// It is of the plaintext of a TLS connection.
    pub(crate) is_decrypted: bool,
    pub(crate) shape: Shape,
    pub waiting: Option<Waiting>,
}

/// The packet for whose score a flow waits.
pub struct Waiting {
    pub since: Time,
    pub direction: Direction,
    pub offset: u32,
    /// Its requests, unless the latest that the flow has begun is its only one.
    pub visits: Vec<Visit>,
}

impl Evidence {
    pub(crate) fn new(flow: &Tuple, is_whole: bool) -> Self {
        let transport = if flow.protocol == TCP { Transport::Tcp } else { Transport::Udp };
        Self {
            session: Session::new(transport, flow.ports[1]),
            clues: Clues::default(),
            partials: Partials::default(),
            matched: None,
            next: [0; 2],
            heads: Default::default(),
            packets: 0,
            is_whole,
            is_decrypted: false,
            shape: Shape::default(),
            waiting: None,
        }
    }

    /// Whether bytes are missing before this segment.
    pub fn skips(&self, sample: &Sample<'_>) -> bool {
        let next = self.next[sample.direction.index()];
        sample.flow.protocol == TCP
            && (self.is_whole || next != 0)
            && sample.offset.wrapping_sub(next).cast_signed() > 0
    }

    pub fn protocol(&self) -> Option<Protocol> {
        self.clues.protocol
    }

    pub fn visit(&self) -> &Visit {
        &self.clues.visit
    }

    /// The start of the latest request's file, once that is whole.
    pub fn file(&self) -> &[u8] {
        self.clues.file.as_ref().filter(|it| it.is_ripe).map_or(&[], |it| &it.bytes)
    }

    /// Whether this direction is in a file whose start has been seen.
    pub fn is_deep_in_a_file(&self, direction: Direction) -> bool {
        let file = self.clues.file.as_ref().filter(|it| it.is_ripe);
        file.and_then(|it| it.origin).is_some_and(|origin| origin.1 == direction)
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Whether more requests may follow in clear.
    pub fn may_ask_again(&self) -> bool {
        match self.session.phase() {
            Phase::Parsing if self.clues.protocol == Some(Protocol::Tls) => {
                self.clues.source != Some(crate::How::Sni)
            }
            Phase::Parsing | Phase::Recognising => {
                matches!(self.clues.protocol, Some(Protocol::Http | Protocol::Http2))
            }
            Phase::Unknown | Phase::Encrypted => false,
        }
    }

    /// Whether what is `wanted` of its requests cannot be known.
    pub fn is_garbled(&self, wanted: Wanted) -> bool {
        self.clues.is_ambiguous || wanted.paths && self.clues.is_garbled
    }

    /// Both ends of a TCP connection have said their first words, and no signature has begun.
    pub(crate) fn has_opened_as_nothing_known(&self) -> bool {
        self.is_whole
            && self.heads.iter().all(ArrayVec::is_full)
            && self.matched.is_none()
            && self.partials.is_empty()
    }

    /// The client has begun to say what it wants, and has not finished.
    pub(crate) fn is_owed_a_name(&self, flow: &Tuple) -> bool {
        match self.clues.protocol {
            Some(Protocol::Tls | Protocol::Http | Protocol::Http2) => {
                self.is_whole && !self.clues.is_introduced
            }
            Some(Protocol::Quic) => {
                self.session.phase() == Phase::Parsing && !self.clues.is_introduced
            }
            Some(_) => false,
            None => {
                flow.protocol == TCP
                    && self.next[1] == 0
                    && self.session.undecided(Direction::ToServer)
            }
        }
    }
}

impl std::fmt::Debug for Evidence {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.clues.visit.fmt(formatter)
    }
}
