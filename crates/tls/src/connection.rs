//! A connection's life, from its client's hello to its last FIN.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_tcp::{Pool, Socket, State};
use ngfwd_wire::{Direction, Time};

use crate::bridge::{Bridge, Ending, Pause};
use crate::negotiation::{Negotiation, Progress};
use crate::{ClientHello, Desk, Failure, Profile, Reader};

const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// How long the ends have to take their last bytes and close.
const CLOSING_TIME: Duration = Duration::from_secs(10);
/// The least between two looks at whether a certificate or a ruling is ready.
const RETRY: Duration = Duration::from_micros(250);
/// A client that leaves this soon after its handshake, without a word, disliked something.
const AT_ONCE: Duration = Duration::from_secs(1);

enum Stage {
    Negotiating(Box<Negotiation>),
    Bridging(Box<Bridge>),
    /// What arrives is thrown away.
    Closing,
}

pub struct Connection {
    /// Towards the client, and towards the server.
    pub sockets: [Socket; 2],
    stage: Stage,
    since: Time,
    stops_if_asked: bool,
}

/// What has come of a turn.
#[derive(Default)]
pub struct Turn {
    pub failure: Option<Failure>,
    /// When it needs another, even if nothing arrives.
    pub again: Option<Time>,
}

impl Connection {
    /// The first socket holds the hello, and the client has chosen `address`. With `stops_if_asked`,
    /// a server that asks for a client's certificate is not tried without one.
    pub fn new(
        sockets: [Socket; 2],
        (profile, stops_if_asked): (Arc<Profile>, bool),
        hello: ClientHello,
        address: IpAddr,
        now: Time,
    ) -> Self {
        let stage = Stage::Negotiating(Negotiation::new(profile, hello, address, stops_if_asked));
        Self { sockets, stage, since: now, stops_if_asked }
    }

    /// Neither end will send anything new.
    pub fn is_over(&self) -> bool {
        self.sockets.iter().all(|socket| socket.state() != State::Open)
    }

    /// Resets the ends that have not closed.
    pub fn cut(&mut self, pool: &mut Pool) {
        self.stage = Stage::Closing;
        self.sockets.iter_mut().for_each(|socket| socket.abort(pool));
    }

    pub fn is_closing(&self) -> bool {
        matches!(self.stage, Stage::Closing)
    }

    /// Does a bounded amount of what the sockets allow. Have them transmit afterwards.
    pub fn take_turn(&mut self, now: Time, desk: &mut Desk, reader: &mut impl Reader) -> Turn {
        let mut turn = Turn::default();
        match self.advance(now, desk, reader, &mut turn) {
            Ok(()) => {}
            Err(Ending::Cut) => self.cut(&mut desk.pool),
            Err(Ending::Close(failure)) => {
                (self.stage, self.since, turn.failure) = (Stage::Closing, now, failure);
                self.sockets.iter_mut().for_each(Socket::finish);
            }
        }
        if self.is_over() || self.is_closing() && now >= self.since + CLOSING_TIME {
            self.cut(&mut desk.pool);
            turn.again = None;
        } else if self.is_closing() {
            self.sockets.iter_mut().for_each(|it| it.consume(it.readable(), &mut desk.pool));
            turn.again = Some(self.since + CLOSING_TIME);
        }
        turn
    }

    fn advance(
        &mut self,
        now: Time,
        desk: &mut Desk,
        reader: &mut impl Reader,
        turn: &mut Turn,
    ) -> Result<(), Ending> {
        let (sockets, age) = (&mut self.sockets, now.since(self.since));
        self.stage = match std::mem::replace(&mut self.stage, Stage::Closing) {
            Stage::Negotiating(_) if age >= HANDSHAKE_TIME => {
                return Err(Ending::Close(Some(Failure::Timeout)));
            }
            Stage::Negotiating(negotiation) => match negotiation.advance(sockets, desk) {
                Ok(Progress::Waiting(negotiation)) => {
                    turn.again = Some(match negotiation.is_signing() {
                        true => now + RETRY.max(age / 32),
                        false => self.since + HANDSHAKE_TIME,
                    });
                    Stage::Negotiating(negotiation)
                }
                Ok(Progress::Done(channels, transcript)) => {
                    let mut bridge = Box::new(Bridge::new(channels));
                    bridge.obey(reader.begin(&transcript), sockets, desk)?;
                    self.since = now;
                    Stage::Bridging(bridge)
                }
                Ok(Progress::Abandoned) => return Err(Ending::Cut),
                // A reset, since that is what a client is likeliest to try again after.
                Err(failure @ Failure::ClientCertificate) if self.stops_if_asked => {
                    turn.failure = Some(failure);
                    return Err(Ending::Cut);
                }
                Err(failure) => return Err(Ending::Close(Some(failure))),
            },
            other => other,
        };
        let Stage::Bridging(bridge) = &mut self.stage else { return Ok(()) };
        let was_open = !bridge.has_closed[0];
        let mut pause = Pause::Idle;
        for direction in Direction::BOTH {
            pause = pause.max(bridge.pump(direction, sockets, desk, reader)?);
        }
        turn.again = match pause {
            Pause::Idle => None,
            Pause::Reader => Some(now + 2 * RETRY),
            Pause::Tired => Some(now),
        };
        let has_left = was_open && bridge.has_closed == [true, false] && !bridge.client_has_spoken;
        if std::mem::take(&mut bridge.was_asked) {
            turn.failure = Some(Failure::ClientCertificate);
        } else if has_left && now.since(self.since) < AT_ONCE {
            turn.failure = Some(Failure::ClientLeft);
        }
        Ok(())
    }
}
