//! One flow's application layer: recognises the protocol, then drives its parser.

use ngfwd_wire::Direction;

use crate::parser::{Context, Parser, Probe, Recognition, Step};
use crate::registry::REGISTRY;
use crate::{Buffer, Limit, Pools, Protocol, Sink, Transport};

/// A direction that is still undecided after this many bytes is not recognised.
const MAX_PROBE_BYTES: usize = 4096;
/// Tunnels within tunnels, each of which recognises its payload afresh.
const MAX_SWITCHES: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Recognising,
    Parsing,
    /// Neither direction began like a known protocol.
    Unknown,
    Encrypted,
}

#[derive(Default)]
struct Side {
    /// The first bytes, kept until the protocol is known.
    held: Buffer,
    unrecognised: bool,
    lost: Option<Limit>,
}

pub struct Session {
    transport: Transport,
    server_port: u16,
    phase: Phase,
    switches: u8,
    parser: Option<(Protocol, Box<dyn Parser>)>,
    sides: [Side; 2],
}

impl Session {
    pub fn new(transport: Transport, server_port: u16) -> Self {
        let (phase, sides) = (Phase::Recognising, Default::default());
        Self { transport, server_port, phase, switches: 0, parser: None, sides }
    }

    /// Makes this the connection that another announced with `note`. Call it before any data.
    pub fn announced(&mut self, _note: &[u8], pools: &mut Pools, sink: &mut dyn Sink) {
        self.start(Protocol::FtpData, pools, sink);
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The protocol may yet be recognised from this direction's bytes.
    pub fn undecided(&self, direction: Direction) -> bool {
        self.phase == Phase::Recognising && !self.sides[direction.index()].unrecognised
    }

    pub fn between_messages(&self, direction: Direction) -> bool {
        self.parser.as_ref().is_some_and(|(_, parser)| parser.between_messages(direction))
    }

    /// Takes the next bytes of a stream, or one datagram.
    pub fn feed(
        &mut self,
        direction: Direction,
        data: &[u8],
        pools: &mut Pools,
        sink: &mut dyn Sink,
    ) {
        match self.phase {
            Phase::Recognising => self.recognise(direction, data, pools, sink),
            Phase::Parsing => match self.sides[direction.index()].lost {
                Some(limit) => sink.limit(limit, data.len()),
                None => {
                    self.drive(direction, data, pools, sink, |parser, cx| parser.feed(data, cx))
                }
            },
            Phase::Unknown | Phase::Encrypted => {}
        }
    }

    /// `len` bytes of the stream will never be seen.
    pub fn gap(&mut self, direction: Direction, len: u64, pools: &mut Pools, sink: &mut dyn Sink) {
        let side = &mut self.sides[direction.index()];
        side.held.release(&mut pools.buffers);
        if self.phase == Phase::Parsing && side.lost.is_none() {
            self.drive(direction, &[], pools, sink, |parser, cx| parser.gap(len, cx));
        }
    }

    /// Nothing more will be fed in this direction; `whole` when its sender closed it.
    pub fn close(
        &mut self,
        direction: Direction,
        whole: bool,
        pools: &mut Pools,
        sink: &mut dyn Sink,
    ) {
        if let Some((_, parser)) = &mut self.parser {
            parser.close(whole, &mut Context { direction, transport: self.transport, sink, pools });
        }
    }

    /// Gives back the parser and all buffers.
    pub fn release(&mut self, pools: &mut Pools) {
        self.retire_parser(pools);
        self.sides.iter_mut().for_each(|side| side.held.release(&mut pools.buffers));
    }

    fn recognise(
        &mut self,
        direction: Direction,
        data: &[u8],
        pools: &mut Pools,
        sink: &mut dyn Sink,
    ) {
        let side = &mut self.sides[direction.index()];
        if side.unrecognised {
            return;
        }
        let mut held = std::mem::take(&mut side.held);
        if !held.is_empty() {
            held.extend(data, &mut pools.buffers);
        }
        let bytes = if held.is_empty() { data } else { &held };
        let (transport, server_port) = (self.transport, self.server_port);
        let probe = Probe { data: bytes, direction, transport, server_port };
        let mut need_more = false;
        let found = REGISTRY.iter().find(|entry| {
            let answer = (entry.recognise)(&probe);
            need_more |= answer == Recognition::NeedMore;
            answer == Recognition::Yes
        });
        if let Some(entry) = found {
            self.start(entry.protocol, pools, sink);
            self.feed(direction, bytes, pools, sink);
        } else if need_more && transport == Transport::Tcp && bytes.len() < MAX_PROBE_BYTES {
            if held.is_empty() {
                held.extend(data, &mut pools.buffers);
            }
            std::mem::swap(&mut side.held, &mut held);
        } else {
            side.unrecognised = true;
            if self.sides.iter().all(|side| side.unrecognised) {
                self.phase = Phase::Unknown;
            }
        }
        held.release(&mut pools.buffers);
    }

    fn start(&mut self, protocol: Protocol, pools: &mut Pools, sink: &mut dyn Sink) {
        let spare = pools.parsers[protocol as usize].take();
        let new = || REGISTRY.iter().find(|entry| entry.protocol == protocol).map(|e| (e.parser)());
        self.parser = spare.or_else(new).map(|parser| (protocol, parser));
        self.phase = Phase::Parsing;
        sink.recognised(protocol);
    }

    fn drive(
        &mut self,
        direction: Direction,
        data: &[u8],
        pools: &mut Pools,
        sink: &mut dyn Sink,
        call: impl FnOnce(&mut dyn Parser, &mut Context<'_>) -> Step,
    ) {
        let Some((_, parser)) = &mut self.parser else { return };
        let mut cx = Context { direction, transport: self.transport, sink, pools };
        // Bytes held while the other direction decided the protocol come first.
        let mut held = std::mem::take(&mut self.sides[direction.index()].held);
        let mut step = if held.is_empty() { Step::Continue } else { parser.feed(&held, &mut cx) };
        held.release(&mut cx.pools.buffers);
        if step == Step::Continue {
            step = call(parser.as_mut(), &mut cx);
        }
        match step {
            Step::Continue => {}
            Step::Encrypted => {
                self.retire_parser(pools);
                self.phase = Phase::Encrypted;
            }
            Step::Lost(limit) => {
                self.sides[direction.index()].lost = Some(limit);
                sink.limit(limit, 0);
            }
            Step::Switch { to, rest } => {
                self.switch(to, pools, sink);
                if rest != 0 {
                    self.feed(direction, &data[data.len().saturating_sub(rest)..], pools, sink);
                }
            }
        }
    }

    fn switch(&mut self, to: Option<Protocol>, pools: &mut Pools, sink: &mut dyn Sink) {
        self.release(pools);
        self.sides = Default::default();
        self.switches += 1;
        match to {
            _ if self.switches > MAX_SWITCHES => {
                self.phase = Phase::Unknown;
                sink.limit(Limit::Oversized, 0);
            }
            Some(protocol) => self.start(protocol, pools, sink),
            None => self.phase = Phase::Recognising,
        }
    }

    fn retire_parser(&mut self, pools: &mut Pools) {
        if let Some((protocol, mut parser)) = self.parser.take() {
            parser.reset(pools);
            pools.parsers[protocol as usize].give(parser);
        }
    }
}
