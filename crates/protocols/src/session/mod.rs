//! One flow's application layer: recognises the protocol, then drives its parser.

mod opening;
#[cfg(test)]
mod tests;

use ngfwd_wire::{Direction, prefetch_bytes};

use self::opening::Opening;
use crate::parser::{Context, Parser, Probe, Recognition, Step};
use crate::registry::REGISTRY;
use crate::{Limit, Pools, Protocol, Sink, Transport};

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
    opening: Opening,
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

/// What is left where a session has been taken from.
impl Default for Session {
    fn default() -> Self {
        Self::new(Transport::Tcp, 0)
    }
}

impl Session {
    pub fn new(transport: Transport, server_port: u16) -> Self {
        let (phase, sides) = (Phase::Recognising, Default::default());
        Self { transport, server_port, phase, switches: 0, parser: None, sides }
    }

    /// Makes this the connection that another announced with `note`. Call it before any data.
    pub fn announced(&mut self, note: &[u8], pools: &mut Pools, sink: &mut dyn Sink) {
        self.start(Protocol::FtpData, pools, sink);
        if let Some((_, parser)) = &mut self.parser {
            parser.announced(note, pools);
        }
    }

    /// Starts loading the parser's state, one level of pointers with each step from 0.
    #[inline(always)]
    pub fn prefetch(&self, step: usize, direction: Direction) {
        match &self.parser {
            Some((_, parser)) if step == 0 => {
                prefetch_bytes(
                    std::ptr::from_ref(&**parser).cast(),
                    size_of_val(&**parser).min(256),
                );
            }
            Some((Protocol::Http, parser)) => parser.prefetch(step - 1, direction),
            _ => {}
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The protocol may yet be recognised from this direction's bytes.
    pub fn undecided(&self, direction: Direction) -> bool {
        self.phase == Phase::Recognising && self.sides[direction.index()].opening.undecided()
    }

    /// Whether `data`, the first of a flow whose start was missed, is of a known protocol only if
    /// the supposed client, on `client_port`, is really the server.
    pub fn is_backwards(&self, direction: Direction, data: &[u8], client_port: u16) -> bool {
        let is_known = |direction, server_port| {
            let probe = Probe { data, direction, transport: self.transport, server_port };
            REGISTRY.iter().any(|entry| (entry.recognise)(&probe) == Recognition::Yes)
        };
        !is_known(direction, self.server_port) && is_known(direction.reverse(), client_port)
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
        if data.is_empty() {
            return;
        }
        self.catch_up(direction, pools, sink);
        if self.phase == Phase::Recognising {
            if self.recognise(direction, data, pools, sink) {
                self.feed(direction, data, pools, sink);
            }
            return;
        }
        match self.sides[direction.index()].lost {
            Some(limit) if self.phase == Phase::Parsing => sink.limit(limit, data.len()),
            _ => self.drive(direction, data, pools, sink, |parser, cx| parser.feed(data, cx)),
        }
    }

    /// `len` bytes of the stream will never be seen.
    pub fn gap(&mut self, direction: Direction, len: u64, pools: &mut Pools, sink: &mut dyn Sink) {
        self.catch_up(direction, pools, sink);
        if self.phase == Phase::Recognising {
            self.sides[direction.index()].opening.miss(len, &mut pools.buffers);
            self.give_up_if_hopeless(pools);
        } else if self.sides[direction.index()].lost.is_none() {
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
        self.catch_up(direction, pools, sink);
        if let Some((_, parser)) = &mut self.parser {
            let whole = whole && self.sides[direction.index()].lost.is_none();
            parser.close(whole, &mut Context { direction, transport: self.transport, sink, pools });
        }
    }

    /// Gives back the parser and all buffers.
    pub fn release(&mut self, pools: &mut Pools) {
        self.retire_parser(pools);
        self.sides.iter_mut().for_each(|side| side.opening.held.release(&mut pools.buffers));
    }

    fn recognise(
        &mut self,
        direction: Direction,
        data: &[u8],
        pools: &mut Pools,
        sink: &mut dyn Sink,
    ) -> bool {
        let probe =
            Probe { data, direction, transport: self.transport, server_port: self.server_port };
        let found = self.sides[direction.index()].opening.recognise(probe, &mut pools.buffers);
        match found {
            Some(protocol) => self.start(protocol, pools, sink),
            None => self.give_up_if_hopeless(pools),
        }
        found.is_some()
    }

    fn give_up_if_hopeless(&mut self, pools: &mut Pools) {
        if self.sides.iter().all(|side| side.opening.hopeless()) {
            self.phase = Phase::Unknown;
            self.release(pools);
        }
    }

    /// Tells the parser what came in this direction before the protocol was known. That has to
    /// wait for the direction's next turn, since the sink listens to one direction at a time.
    #[inline]
    fn catch_up(&mut self, direction: Direction, pools: &mut Pools, sink: &mut dyn Sink) {
        let opening = &mut self.sides[direction.index()].opening;
        if self.phase != Phase::Parsing || (opening.held.is_empty() && opening.missed == 0) {
            return;
        }
        let Opening { mut held, missed, .. } = std::mem::take(opening);
        self.drive(direction, &held, pools, sink, |parser, cx| match missed {
            0 => parser.feed(&held, cx),
            _ => parser.gap(missed, cx),
        });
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
        match call(parser.as_mut(), &mut cx) {
            Step::Continue => {}
            Step::Encrypted => {
                self.release(pools);
                self.phase = Phase::Encrypted;
            }
            Step::Lost(limit) => {
                self.sides[direction.index()].lost = Some(limit);
                sink.limit(limit, 0);
            }
            Step::Switch { to, rest } => {
                self.switch(to, pools, sink);
                self.feed(direction, &data[data.len().saturating_sub(rest)..], pools, sink);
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
