//! One end of one connection: its handshake, and its part of the script.

use std::time::Duration;

use ngfwd_tcp::{Outgoing, Pool, Socket, State, Terms};
use ngfwd_wire::tcp::{ACK, Header, RST, SYN};
use ngfwd_wire::{Time, Tuple};

use super::script::{CLIENT, SERVER};
use super::stream::Stream;
use super::{Credentials, Script, Tally};

pub(super) const CHUNK: usize = 16 << 10;
const SCALE: u8 = 7;
const SYN_REPEAT: Duration = Duration::from_millis(500);
/// A connection that gets nowhere for this long has failed.
const PATIENCE: Duration = Duration::from_secs(3);
/// A client that is to wait does so after its first transaction.
const WAITING_STEP: usize = 2;

/// What all ends share.
pub(super) struct Stage<'a> {
    pub(super) now: Time,
    pub(super) pool: Pool,
    pub(super) buffer: Box<[u8; CHUNK]>,
    pub(super) tally: Tally,
    pub(super) tls: Option<&'a Credentials>,
    pub(super) segment_size: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Busy,
    Waiting,
    Done,
    Failed,
}

pub(super) struct End<'a> {
    pub(super) side: usize,
    /// As it sends.
    pub(super) tuple: Tuple,
    script: &'a Script,
    /// The script's place among the load's, or `None` for the planted one.
    pub(super) place: Option<usize>,
    pub(super) is_to_wait: bool,
    /// The number of its SYN, and when that is to be sent next.
    first: u32,
    syn_due: Option<Time>,
    /// A server's is the number after the client's SYN.
    acknowledged: u32,
    stream: Option<Stream>,
    is_open: bool,
    is_ready: bool,
    has_failed: bool,
    /// The step in hand, and how many of its bytes are done.
    step: usize,
    done: usize,
    /// When its set-up, its latest request or its tear-down began, and when it last got anywhere.
    began: Time,
    progressed: Time,
}

impl<'a> End<'a> {
    pub(super) fn new(
        side: usize,
        tuple: Tuple,
        script: (&'a Script, Option<usize>),
        now: Time,
    ) -> Self {
        Self {
            side,
            tuple,
            script: script.0,
            place: script.1,
            is_to_wait: false,
            first: fastrand::u32(..),
            syn_due: Some(now),
            acknowledged: 0,
            stream: None,
            is_open: false,
            is_ready: false,
            has_failed: false,
            step: 0,
            done: 0,
            began: now,
            progressed: now,
        }
    }

    pub(super) fn receive(&mut self, header: &Header<'_>, payload: &[u8], stage: &mut Stage<'_>) {
        let (now, next) = (stage.now, self.first.wrapping_add(1));
        let is_answer = header.has(ACK) && header.acknowledgement() == next;
        match &mut self.stream {
            Some(_) if header.has(SYN) && !self.is_open => self.syn_due = Some(now),
            Some(stream) => {
                (self.is_open, self.syn_due) = (true, None);
                _ = stream.socket.receive(header, payload, false, now, &mut stage.pool);
            }
            None if header.has(RST) => self.has_failed |= is_answer,
            None if header.has(SYN) && is_answer == (self.side == CLIENT) => {
                self.acknowledged = header.sequence().wrapping_add(1);
                let terms = Terms {
                    next: [next, self.acknowledged],
                    windows: [u16::MAX, header.window()].map(u32::from),
                    scales: header.window_scale().map_or([0; 2], |scale| [SCALE, scale]),
                    timestamps: None,
                    segment_size: header.max_segment_size().unwrap_or(536).min(stage.segment_size),
                    has_sack: header.permits_sack(),
                    round_trip: now.since(self.began),
                };
                self.stream = Stream::new(Socket::new(terms, now), self.side, stage.tls);
                self.is_open = is_answer;
                self.syn_due = Some(now);
            }
            None => {}
        }
    }

    pub(super) fn resume(&mut self, now: Time) {
        (self.is_to_wait, self.progressed) = (false, now);
    }

    /// Plays as far as it can. Have it transmit afterwards.
    pub(super) fn advance(&mut self, stage: &mut Stage<'_>) -> Status {
        let is_played = !self.is_open || self.play(stage).is_some();
        let state = self.stream.as_ref().map_or(State::Open, |it| it.socket.state());
        let is_counted = self.side == CLIENT && self.place.is_some();
        if state == State::Closed && self.step == self.script.steps.len() {
            if is_counted {
                stage.tally.tear_down.note(stage.now.since(self.began));
            }
            Status::Done
        } else if state != State::Open || self.has_failed || !is_played {
            self.abort(&mut stage.pool);
            Status::Failed
        } else if self.is_waiting() {
            Status::Waiting
        } else if self.side == CLIENT && stage.now >= self.progressed + PATIENCE {
            self.abort(&mut stage.pool);
            Status::Failed
        } else {
            Status::Busy
        }
    }

    fn is_waiting(&self) -> bool {
        self.is_to_wait && self.step == WAITING_STEP
    }

    pub(super) fn abort(&mut self, pool: &mut Pool) {
        self.stream.iter_mut().for_each(|stream| stream.socket.abort(pool));
        self.syn_due = None;
    }

    /// `None` if it has been sent what it should not have.
    fn play(&mut self, stage: &mut Stage<'_>) -> Option<()> {
        let (script, is_counted) = (self.script, self.side == CLIENT && self.place.is_some());
        loop {
            let is_waiting = self.is_waiting();
            let stream = self.stream.as_mut()?;
            let step =
                script.steps.get(self.step).map(|(speaker, said)| (*speaker, &said[self.done..]));
            let wanted = step.filter(|it| it.0 != self.side).map_or(&[][..], |it| it.1);
            let room = &mut stage.buffer[..wanted.len().clamp(1, CHUNK)];
            let mut count = stream.read(room, &mut stage.pool).ok()?;
            if !wanted.starts_with(&room[..count]) {
                stage.tally.corrupted += 1;
                return None;
            } else if !self.is_ready && stream.is_ready() && is_counted {
                stage.tally.set_up.note(stage.now.since(self.began));
                stage.tally.decrypted +=
                    u64::from(stage.tls.is_some_and(|it| stream.is_decrypted(it)));
            }
            self.is_ready = stream.is_ready();
            match step {
                _ if count > 0 || !self.is_ready || is_waiting => {}
                Some((speaker, said))
                    if speaker == self.side && stream.socket.has_room(&stage.pool) =>
                {
                    count = said.len().min(CHUNK);
                    stream.write(&said[..count], &mut stage.pool).ok()?;
                }
                None if stream.socket.is_writable()
                    && (self.side == CLIENT || stream.socket.has_fin()) =>
                {
                    stream.finish(&mut stage.pool);
                    self.began = stage.now;
                }
                _ => {}
            }
            let Some((speaker, rest)) = step.filter(|_| count > 0) else { return Some(()) };
            self.note(speaker, count, count == rest.len(), stage);
        }
    }

    /// So many bytes of the step in hand have been said or heard.
    fn note(&mut self, speaker: usize, count: usize, is_last: bool, stage: &mut Stage<'_>) {
        let (tally, now, is_first) = (&mut stage.tally, stage.now, self.done == 0);
        match (self.side, speaker) {
            (SERVER, SERVER) if self.place.is_none() => tally.planted += u64::from(is_first),
            (CLIENT, SERVER) if self.place.is_none() => tally.leaked += u64::from(is_last),
            (CLIENT, CLIENT) if is_first => self.began = now,
            (CLIENT, SERVER) => {
                if is_first {
                    tally.first_byte.note(now.since(self.began));
                }
                if is_last {
                    tally.last_byte.note(now.since(self.began));
                    tally.transactions += 1;
                }
            }
            _ => {}
        }
        if speaker != self.side && self.place.is_some() {
            tally.content_bytes += count as u64;
        }
        (self.step, self.done) =
            if is_last { (self.step + 1, 0) } else { (self.step, self.done + count) };
        self.progressed = now;
    }

    /// Returns when it needs another turn, even if nothing arrives.
    pub(super) fn transmit(
        &mut self,
        stage: &mut Stage<'_>,
        send: &mut impl FnMut(&Outgoing<'_>) -> bool,
    ) -> Option<Time> {
        let now = stage.now;
        if self.syn_due.is_some_and(|due| due <= now) {
            let [high, low] = stage.segment_size.to_be_bytes();
            let syn = Outgoing {
                sequence: self.first,
                acknowledgement: self.acknowledged,
                flags: if self.side == CLIENT { SYN } else { SYN | ACK },
                window: u16::MAX,
                options: &[2, 4, high, low, 1, 3, 3, SCALE, 1, 1, 4, 2],
                payload: [&[]; 2],
            };
            let (sequence, window) = (self.first.wrapping_add(1), u16::MAX >> SCALE);
            let ack = Outgoing { sequence, flags: ACK, window, options: &[], ..syn };
            send(if self.is_open { &ack } else { &syn });
            // A server's is repeated when its client's is.
            self.syn_due = (self.stream.is_none()).then(|| now + SYN_REPEAT);
        }
        let own =
            self.stream.as_mut().and_then(|it| it.socket.transmit(now, &mut stage.pool, send));
        let deadline =
            (self.side == CLIENT && !self.is_waiting()).then(|| self.progressed + PATIENCE);
        [own, self.syn_due, deadline].into_iter().flatten().min()
    }
}
