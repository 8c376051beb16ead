use ngfwd_wire::Direction;

use crate::{Limit, Pools, Protocol, Sink, Transport};

/// How much of a stream recognition looks at, and keeps for the parser.
pub(crate) const MAX_OPENING_LEN: usize = 4096;

/// What a parser works with during one call.
pub(crate) struct Context<'a> {
    pub(crate) direction: Direction,
    pub(crate) transport: Transport,
    pub(crate) sink: &'a mut dyn Sink,
    pub(crate) pools: &'a mut Pools,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Continue,
    /// All that follows, both ways, is encrypted.
    Encrypted,
    /// From the last `rest` bytes just fed, both directions speak `to`, or, when that is
    /// `None`, something that must be recognised afresh.
    Switch {
        to: Option<Protocol>,
        rest: usize,
    },
    /// This direction cannot be parsed any further.
    Lost(Limit),
}

/// Both directions of one flow. The fields given must not depend on how the stream is cut up.
pub(crate) trait Parser: Send {
    /// The flow was announced with this note. Comes before any data.
    fn announced(&mut self, _note: &[u8], _pools: &mut Pools) {}

    /// Takes the next bytes of a stream, or one datagram.
    fn feed(&mut self, data: &[u8], cx: &mut Context<'_>) -> Step;

    /// `len` bytes of the stream will never be seen.
    fn gap(&mut self, _len: u64, _cx: &mut Context<'_>) -> Step {
        Step::Lost(Limit::Malformed)
    }

    /// Nothing more will be fed in this direction. `whole` when the sender closed it, rather
    /// than inspection giving up.
    fn close(&mut self, _whole: bool, _cx: &mut Context<'_>) {}

    /// Starts loading what the next bytes will need, one level of pointers with each step from 0.
    fn prefetch(&self, _step: usize, _direction: Direction) {}

    /// No message is half-way through in this direction.
    fn between_messages(&self, direction: Direction) -> bool;

    /// Gives back all that was borrowed and becomes as new, ready for another flow.
    fn reset(&mut self, pools: &mut Pools);
}

/// The first bytes of one direction.
pub(crate) struct Probe<'a> {
    pub(crate) data: &'a [u8],
    pub(crate) direction: Direction,
    pub(crate) transport: Transport,
    /// Only ever a tie-break between protocols that look alike.
    pub(crate) server_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recognition {
    Yes,
    No,
    NeedMore,
}
