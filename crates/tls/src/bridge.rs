//! Passes plaintext from one end to the other, a record at a time, once it has been read.

use ngfwd_tcp::{Socket, State};
use ngfwd_wire::Direction;

use crate::record::{CLOSE_NOTIFY, Channel, FATAL, LONGEST_PLAINTEXT, Record};
use crate::{Desk, Failure};

/// What one direction may pass in a turn, in bytes; and what any record counts for.
const TURN: usize = 64 << 10;
const RECORD_COST: usize = 512;
const BAD_RECORD_MAC: u8 = 20;
const CERTIFICATE_REQUIRED: u8 = 116;

#[derive(PartialEq, Eq)]
pub enum Ruling {
    Pass,
    /// The same bytes are to be shown again shortly.
    Wait,
    /// Reset both ends.
    Cut,
    /// Send this to the client, and close.
    Answer(Vec<u8>),
}

/// Judges what a connection carries. Nothing that it has not passed reaches the other end.
pub trait Reader {
    /// Both handshakes are done. `transcript` has the server's hello and certificates, in clear.
    fn begin(&mut self, transcript: &[u8]) -> Ruling;

    fn read(&mut self, direction: Direction, plaintext: &[u8]) -> Ruling;

    /// The sender has closed.
    fn end(&mut self, direction: Direction) -> Ruling;
}

/// Why a direction has stopped for now.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pause {
    /// A segment will wake it.
    Idle,
    Reader,
    Tired,
}

pub(crate) enum Ending {
    Cut,
    /// Both ends have been told all that they will be.
    Close(Option<Failure>),
}

/// Arrays are by the end, the client first, or by the direction in which that end sends.
pub(crate) struct Bridge {
    channels: [Channel; 2],
    /// Plaintext that the reader has yet to pass.
    held: [Vec<u8>; 2],
    pub(crate) has_closed: [bool; 2],
    pub(crate) client_has_spoken: bool,
    /// A TLS 1.2 server has asked for a new handshake, which is how one asks for a certificate late.
    pub(crate) was_asked: bool,
}

impl Bridge {
    pub(crate) fn new(channels: [Channel; 2]) -> Self {
        let (held, has_closed) = Default::default();
        Self { channels, held, has_closed, client_has_spoken: false, was_asked: false }
    }

    pub(crate) fn pump(
        &mut self,
        direction: Direction,
        sockets: &mut [Socket; 2],
        desk: &mut Desk,
        reader: &mut impl Reader,
    ) -> Result<Pause, Ending> {
        let (from, to, mut spent) = (direction.index(), direction.reverse().index(), 0);
        while !self.has_closed[from] && sockets[to].is_writable() {
            if !sockets[to].has_room(&desk.pool) {
                return Ok(Pause::Idle);
            } else if spent >= TURN {
                return Ok(Pause::Tired);
            }
            let record = match std::mem::take(&mut self.held[from]) {
                held if held.is_empty() => self.channels[from].read(&mut sockets[from], desk),
                held => Ok(Some(Record::Data(desk.slate.put(&held)))),
            };
            let record = record.map_err(|it| self.fail(BAD_RECORD_MAC, Some(it), sockets, desk))?;
            spent += RECORD_COST;
            match record {
                Some(Record::Data(length)) => {
                    self.client_has_spoken |= direction == Direction::ToServer;
                    spent += length;
                    match reader.read(direction, desk.slate.text(length)) {
                        Ruling::Wait => {
                            self.held[from] = desk.slate.text(length).to_vec();
                            return Ok(Pause::Reader);
                        }
                        ruling => self.obey(ruling, sockets, desk)?,
                    }
                    let written = self.channels[to].write(length, &mut sockets[to], desk);
                    written.map_err(|failure| Ending::Close(Some(failure)))?;
                }
                Some(Record::Closed) => {
                    self.close(direction, sockets, desk, reader)?;
                    self.channels[to].alert(CLOSE_NOTIFY, &mut sockets[to], desk);
                }
                Some(Record::Fatal(code)) => {
                    let failure = (code == CERTIFICATE_REQUIRED
                        && direction == Direction::ToClient)
                        .then_some(Failure::ClientCertificate);
                    sockets[from].finish();
                    return Err(self.fail(code, failure, sockets, desk));
                }
                Some(Record::Renegotiation) => self.was_asked |= direction == Direction::ToClient,
                Some(Record::Other) => {}
                // Without `close_notify`, so that the other end can tell what may be cut short.
                None if sockets[from].has_fin() => self.close(direction, sockets, desk, reader)?,
                None if sockets[from].state() == State::Open => return Ok(Pause::Idle),
                None => self.has_closed[from] = true,
            }
        }
        // Nothing more goes this way. What the sender has done to TCP follows its last byte.
        let [source, sink] = sockets.get_disjoint_mut([from, to]).or(Err(Ending::Cut))?;
        source.consume(source.readable(), &mut desk.pool);
        if source.has_fin() {
            sink.finish();
        }
        if matches!(source.state(), State::Reset | State::Lost) && sink.is_drained() {
            sink.abort(&mut desk.pool);
        }
        Ok(Pause::Idle)
    }

    fn close(
        &mut self,
        direction: Direction,
        sockets: &mut [Socket; 2],
        desk: &mut Desk,
        reader: &mut impl Reader,
    ) -> Result<(), Ending> {
        self.has_closed[direction.index()] = true;
        self.obey(reader.end(direction), sockets, desk)
    }

    pub(crate) fn obey(
        &mut self,
        ruling: Ruling,
        sockets: &mut [Socket; 2],
        desk: &mut Desk,
    ) -> Result<(), Ending> {
        let answer = match ruling {
            Ruling::Pass => return Ok(()),
            Ruling::Cut | Ruling::Wait => return Err(Ending::Cut),
            Ruling::Answer(answer) => answer,
        };
        let ([client, server], channel) = (sockets, &mut self.channels[0]);
        for part in answer.chunks(LONGEST_PLAINTEXT) {
            channel.write(desk.slate.put(part), client, desk).or(Err(Ending::Cut))?;
        }
        channel.alert(CLOSE_NOTIFY, client, desk);
        server.abort(&mut desk.pool);
        Err(Ending::Close(None))
    }

    fn fail(
        &mut self,
        alert: u8,
        failure: Option<Failure>,
        sockets: &mut [Socket; 2],
        desk: &mut Desk,
    ) -> Ending {
        for (channel, socket) in self.channels.iter_mut().zip(sockets) {
            channel.alert([FATAL, alert], socket, desk);
        }
        Ending::Close(failure)
    }
}
