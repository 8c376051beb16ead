//! Holds a client's first bytes until it is clear whether to decrypt them.
//!
//! A client may wait for an acknowledgement before it sends the rest of its hello, so held bytes
//! are acknowledged after a while. If they then go on to the server, they are ours to repeat.

use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use ngfwd_tcp::{Outgoing, Pool, Socket, Terms};
use ngfwd_tls::{ClientHello, Failure, Opening, Profile};
use ngfwd_wire::tcp::{ACK, FIN, Header, PSH, RST, SYN};
use ngfwd_wire::{Direction, DropReason, Time};

use super::handshake::Handshake;
use super::{Label, Proof, Seat};

/// The longest hello, and early data.
const MOST_HELD: usize = 32 << 10;
const STALL: Duration = Duration::from_millis(20);
/// For a few bytes that may not be TLS at all, and for a hello.
const UNCLEAR_TIME: Duration = Duration::from_secs(1);
const HELLO_TIME: Duration = Duration::from_secs(10);
const FIRST_REPEAT: Duration = Duration::from_millis(200);
const REPEATS: u32 = 8;
/// A client that has taken this much without a word is no TLS client.
const MONOLOGUE: u32 = 256 << 10;

/// An exempt name that the server has yet to prove.
pub(crate) struct Claim {
    pub(crate) hello: ClientHello,
    pub(crate) profile: Arc<Profile>,
    pub(crate) label: Label,
    /// Once a probe is under way.
    pub(crate) proof: Option<Proof>,
}

impl Claim {
    /// `None` while there is hope. A probe that a panic has ended will never answer.
    pub(crate) fn result(&self) -> Option<Result<(), Failure>> {
        let proof = self.proof.as_ref()?;
        let is_abandoned = Arc::strong_count(proof) == 1;
        proof.get().copied().or(is_abandoned.then_some(Err(Failure::Timeout)))
    }
}

pub(crate) enum Heard {
    Foreign,
    Unsupported,
    Hello(ClientHello),
}

#[derive(Default)]
pub(crate) struct Watch {
    handshake: Handshake,
    /// The number of the client's first byte.
    origin: Option<u32>,
    bytes: Vec<u8>,
    /// With fewer bytes there is nothing new to read.
    needed: usize,
    /// Counts of those bytes: that may go to the server, that have, that it has acknowledged, and
    /// that were acknowledged in its name.
    released: usize,
    sent: usize,
    confirmed: usize,
    promised: usize,
    began: Time,
    ack_due: Option<Time>,
    /// When bytes last went to the server, and how often they have been repeated.
    repeats: (Time, u32),
    /// The connection cannot be taken over, so nothing is held.
    is_spoiled: bool,
    is_passing: bool,
    pub(crate) claim: Option<Box<Claim>>,
    /// From when it holds part of a hello, for as long as it keeps those bytes.
    pub(crate) seat: Option<Seat>,
}

impl Watch {
    pub(crate) fn new(is_spoiled: bool) -> Self {
        Self { is_spoiled, ..Self::default() }
    }

    pub(crate) fn may_hold(&self) -> bool {
        self.handshake.is_whole() && !self.is_spoiled && self.released == 0
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.released < self.bytes.len()
    }

    /// The server has the bytes that were judged, so no others can take their place.
    pub(crate) fn is_done(&self) -> bool {
        self.is_passing && self.confirmed >= self.bytes.len()
    }

    /// Takes a segment that tracking has accepted, other than a reset. No segment larger than
    /// `largest` may cross the firewall.
    pub(crate) fn see(
        &mut self,
        direction: Direction,
        (header, payload): (&Header<'_>, &[u8]),
        largest: u16,
        now: Time,
    ) -> Result<(), DropReason> {
        self.handshake.note(direction, header, largest, now);
        let after = |first: Option<u32>| {
            first.map_or(0, |it| header.acknowledgement().wrapping_sub(it).cast_signed().max(0))
        };
        if header.has(SYN) {
            return Ok(());
        } else if direction == Direction::ToClient {
            // Watching goes on, or a server could avoid decryption by being the first to speak.
            self.is_spoiled |= !payload.is_empty();
            self.confirmed = self.confirmed.max(self.sent.min(after(self.origin) as usize));
            return Ok(());
        } else if payload.is_empty() {
            let taken = after(self.handshake.first(Direction::ToClient));
            self.is_passing |= self.bytes.is_empty() && taken as u32 > MONOLOGUE;
        } else {
            self.take(header.sequence(), payload, now)?;
        }
        Ok(())
    }

    fn take(&mut self, sequence: u32, payload: &[u8], now: Time) -> Result<(), DropReason> {
        let first = self.handshake.first(Direction::ToServer);
        let offset = sequence.wrapping_sub(*self.origin.get_or_insert(first.unwrap_or(sequence)));
        let before = offset.cast_signed().min(0).unsigned_abs() as usize;
        let (offset, payload) = (offset.cast_signed().max(0) as usize, payload.get(before..));
        let (known, payload) = (self.bytes.get(offset..), payload.unwrap_or_default());
        if known.is_some_and(|known| known.iter().zip(payload).any(|(old, new)| old != new)) {
            return Err(DropReason::StreamConflict);
        } else if self.is_passing {
            return Ok(());
        }
        let known = known.filter(|_| offset + payload.len() <= MOST_HELD.max(payload.len()));
        let fresh = payload.get(known.ok_or(DropReason::HelloOutOfOrder)?.len()..);
        if self.bytes.is_empty() {
            self.began = now;
        }
        self.bytes.extend_from_slice(fresh.unwrap_or_default());
        self.ack_due =
            Some(if self.promised > 0 { now } else { self.ack_due.unwrap_or(now + STALL) });
        Ok(())
    }

    /// What the bytes are, if that has just become clear. With `is_last`, no more will come.
    pub(crate) fn listen(&mut self, is_last: bool, now: Time) -> Option<Heard> {
        let (age, may_wait) = (now.since(self.began), self.may_hold() && !is_last);
        let is_short = self.bytes.len() < self.needed && may_wait && age < HELLO_TIME;
        if is_short || self.claim.is_some() || !self.is_holding() {
            return None;
        }
        match Opening::read(&self.bytes) {
            Opening::Foreign => return Some(Heard::Foreign),
            Opening::Unclear if may_wait && age < UNCLEAR_TIME => {}
            Opening::Unclear => self.released = self.bytes.len(),
            Opening::Partial(needed) if may_wait && age < HELLO_TIME => self.needed = needed,
            Opening::Hello(hello) if self.may_hold() => return Some(Heard::Hello(hello)),
            _ => return Some(Heard::Unsupported),
        }
        None
    }

    /// Lets all go on, now and later.
    pub(crate) fn pass(&mut self) {
        (self.is_passing, self.released) = (true, self.bytes.len());
        self.claim = None;
    }

    /// Whether a segment of the client's that has been seen can go on as it is.
    pub(crate) fn lets_through(&mut self, header: &Header<'_>, length: usize) -> bool {
        let Some(origin) = self.origin.filter(|_| length > 0 || header.has(FIN)) else {
            return true;
        };
        let offset = header.sequence().wrapping_sub(origin).cast_signed().max(0) as usize;
        let is_next = offset <= self.sent || self.sent >= self.bytes.len();
        let goes = !self.is_holding() && is_next;
        if goes {
            self.sent = self.sent.max(self.released.min(offset + length));
        }
        goes
    }

    /// Takes the place of both ends. The first socket has all that was held.
    pub(crate) fn sockets(&self, now: Time, pool: &mut Pool) -> Option<[Socket; 2]> {
        let [client, server] = Direction::BOTH.map(|it| self.handshake.terms(it));
        let mut sockets = [client?, server?].map(|terms| Socket::new(terms, now));
        sockets[0].preload(&self.bytes, now, pool);
        Some(sockets)
    }

    /// By direction: the number of the next byte.
    pub(crate) fn numbers(&self) -> [u32; 2] {
        let [client, server] = Direction::BOTH.map(|it| self.handshake.first(it).unwrap_or(0));
        [client.wrapping_add(self.bytes.len() as u32), server]
    }

    /// The largest that both ends take.
    pub(crate) fn segment_size(&self) -> Option<u16> {
        Direction::BOTH.iter().filter_map(|&it| Some(self.handshake.terms(it)?.segment_size)).min()
    }

    pub(crate) fn reset(&self, send: &mut impl FnMut(Direction, &Outgoing<'_>) -> bool) {
        self.send(Direction::ToClient, (0, 0), RST | ACK, &[], send);
        self.send(Direction::ToServer, (self.sent, 0), RST | ACK, &[], send);
    }

    pub(super) fn transmit(
        &mut self,
        now: Time,
        send: &mut impl FnMut(Direction, &Outgoing<'_>) -> bool,
    ) -> Option<Time> {
        let may_promise = self.may_hold();
        if self.ack_due.take_if(|due| *due <= now || !may_promise).is_some() && may_promise {
            self.promised = self.bytes.len();
            self.send(Direction::ToClient, (0, self.promised), ACK, &[], send);
        }
        if self.repeat_due().is_some_and(|due| due <= now) {
            (self.sent, self.repeats.1) = (self.confirmed, self.repeats.1 + 1);
        }
        let room = usize::from(self.segment_size().unwrap_or(0).clamp(128, 1460)) - 12;
        for part in self.bytes.get(self.sent..self.released).unwrap_or_default().chunks(room) {
            self.send(Direction::ToServer, (self.sent, 0), ACK | PSH, part, send);
            (self.sent, self.repeats.0) = (self.sent + part.len(), now);
        }
        // A probe has no way to wake its flow. Asking ever less often adds 3% to its time.
        let pause = match &self.claim {
            Some(_) => now.since(self.began) / 32 + Duration::from_micros(250),
            None => UNCLEAR_TIME.saturating_sub(now.since(self.began)).max(10 * STALL),
        };
        let review = self.is_holding().then(|| now + pause);
        [self.ack_due, self.repeat_due(), review].into_iter().flatten().min()
    }

    fn repeat_due(&self) -> Option<Time> {
        let (last, count) = self.repeats;
        let is_owed = self.confirmed < self.promised.min(self.sent) && count < REPEATS;
        is_owed.then(|| last + FIRST_REPEAT * (1 << count))
    }

    /// The counts are of the sender's bytes before it, and of those that it acknowledges.
    fn send(
        &self,
        direction: Direction,
        (before, acknowledged): (usize, usize),
        flags: u8,
        payload: &[u8],
        send: &mut impl FnMut(Direction, &Outgoing<'_>) -> bool,
    ) {
        let Some(terms) = self.handshake.terms(direction.reverse()) else { return };
        let Terms { next, windows, scales, timestamps, .. } = terms;
        let words = timestamps.into_iter().flat_map(|[own, echo]| [0x0101_080a, own, echo]);
        let options: ArrayVec<u8, 12> = words.flat_map(u32::to_be_bytes).collect();
        let segment = Outgoing {
            sequence: next[0].wrapping_add(before as u32),
            acknowledgement: next[1].wrapping_add(acknowledged as u32),
            flags,
            window: u16::try_from(windows[0] >> scales[0]).unwrap_or(u16::MAX),
            options: &options,
            payload: [payload, &[]],
        };
        send(direction, &segment);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passed_hello_keeps_its_seat_while_the_server_has_not_confirmed_it() {
        let mut watch = Watch { bytes: vec![22], seat: Some(Seat::default()), ..Watch::default() };
        watch.pass();
        assert_eq!((watch.is_done(), watch.seat.is_some()), (false, true));
    }
}
