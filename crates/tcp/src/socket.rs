//! Joins a sender and a receiver, and turns their offsets into segments and back.

use std::ops::Range;
use std::time::Duration;

use arrayvec::ArrayVec;
use ngfwd_wire::tcp::{ACK, CWR, ECE, FIN, Header, PSH, RST, SYN};
use ngfwd_wire::{DropReason, Time};

use crate::receiver::Receiver;
use crate::sender::Sender;
use crate::{MOST_BUFFERED, Pool, offset_of};

/// So that a segment fits any packet buffer, and lies in two blocks at most.
const LARGEST_SEGMENT: u16 = 1460;
const SMALLEST_SEGMENT: u16 = 128;
const TIMESTAMPS_LEN: u16 = 12;
/// Segments in one call of [`Socket::transmit`].
const TURN: usize = 64;
/// After this long without traffic, lists that traffic has grown are given back.
const IDLE: Duration = Duration::from_secs(1);

/// What a handshake has settled, for the end whose place a socket takes.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Its own next sequence number, and the peer's. The other pairs are in that order too.
    pub next: [u32; 2],
    /// In bytes.
    pub windows: [u32; 2],
    pub scales: [u8; 2],
    /// The latest that each has sent.
    pub timestamps: Option<[u32; 2]>,
    /// The largest that may go to the peer, options included.
    pub segment_size: u16,
    pub has_sack: bool,
    pub round_trip: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    /// Both FINs have arrived. It still answers a peer that missed that.
    Closed,
    /// By the peer, or by [`Socket::abort`].
    Reset,
    /// The peer stopped answering.
    Lost,
}

/// A segment to send.
#[derive(Debug)]
pub struct Outgoing<'a> {
    pub sequence: u32,
    pub acknowledgement: u32,
    pub flags: u8,
    pub window: u16,
    pub options: &'a [u8],
    pub payload: [&'a [u8]; 2],
}

pub struct Socket {
    terms: Terms,
    began: Time,
    sender: Sender,
    receiver: Receiver,
    state: State,
    /// The sequence number of a reset that is yet to be sent.
    owed_reset: Option<u32>,
    /// A router has marked a packet as congested, and the peer has yet to slow down (RFC 3168).
    echoes_congestion: bool,
    was_nudged: bool,
    /// The peer has sent nothing since it was nudged.
    awaits_answer: bool,
    /// Set while keep-alives go unanswered: whether any has.
    silence: Option<bool>,
    last_active: Time,
}

impl Socket {
    pub fn new(terms: Terms, now: Time) -> Self {
        let size = payload_room(&terms, terms.segment_size);
        Self {
            terms,
            began: now,
            sender: Sender::new(size, terms.windows[1], terms.round_trip, now),
            receiver: Receiver::new(terms.windows[0], now),
            state: State::Open,
            owed_reset: None,
            echoes_congestion: false,
            was_nudged: false,
            awaits_answer: false,
            silence: None,
            last_active: now,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Takes up to 64 KiB that the peer sent before the socket was made.
    pub fn preload(&mut self, data: &[u8], now: Time, pool: &mut Pool) {
        _ = self.receiver.accept(0, (data, false), self.sender.segment_size(), now, pool);
    }

    /// Takes a segment. Call [`transmit`](Self::transmit) soon after, even on an error.
    pub fn receive(
        &mut self,
        header: &Header<'_>,
        payload: &[u8],
        is_congested: bool,
        now: Time,
        pool: &mut Pool,
    ) -> Result<(), DropReason> {
        let [own_first, peer_first] = self.terms.next;
        let offset = offset_of(header.sequence(), peer_first, self.receiver.expected());
        let acknowledged = offset_of(header.acknowledgement(), own_first, self.sender.next);
        let is_plausible = (self.sender.acknowledged.cast_signed() - MOST_BUFFERED.cast_signed()
            ..=self.sender.next.cast_signed())
            .contains(&acknowledged);
        if header.has(RST) {
            return self.receive_reset(offset, now, pool);
        } else if matches!(self.state, State::Reset | State::Lost) {
            let is_answerable = header.has(ACK) && is_plausible;
            self.owed_reset = is_answerable.then(|| header.acknowledgement()).or(self.owed_reset);
            return Err(DropReason::TcpState);
        } else if header.has(SYN) {
            self.receiver.ack_by(now);
            return Err(DropReason::TcpState);
        } else if !header.has(ACK) {
            return Err(DropReason::TcpFlags);
        }
        let behind = self.receiver.expected().cast_signed() - offset;
        let is_near = (0..=MOST_BUFFERED.cast_signed()).contains(&behind);
        // It gets no answer, so that forged segments can neither be reflected nor learn anything.
        if !is_plausible || !is_near && !self.receiver.is_in_window(offset) {
            return Err(DropReason::TcpWindow);
        }
        (self.last_active, self.awaits_answer) = (now, false);
        if let Some(([_, recent], [sent, _])) =
            self.terms.timestamps.as_mut().zip(header.timestamps())
            && offset <= self.receiver.acknowledged.cast_signed()
            && sent.wrapping_sub(*recent).cast_signed() > 0
        {
            *recent = sent;
        }
        self.echoes_congestion = is_congested || self.echoes_congestion && !header.has(CWR);
        let is_bare = payload.is_empty() && !header.has(FIN);
        if let Ok(acknowledged) = u64::try_from(acknowledged) {
            let (next, window) =
                (self.sender.next, u64::from(header.window()) << self.terms.scales[1]);
            let blocks: ArrayVec<Range<u64>, 4> = (header.sack_blocks().take(4))
                .map(|edges| edges.map(|edge| offset_of(edge, own_first, next).max(0) as u64))
                .filter_map(|[start, end]| (start < end && end <= next).then_some(start..end))
                .collect();
            let blocks = self.terms.has_sack.then_some(&blocks[..]);
            self.sender.note_ack((acknowledged, window), blocks, is_bare, now, pool);
        }
        if behind == 1 && payload.len() <= 1 && !header.has(FIN) {
            self.was_nudged = true;
            if self.silence.is_none() {
                self.receiver.ack_by(now);
            }
            self.silence = self.silence.and(Some(true));
        }
        if !is_bare {
            let size = self.sender.segment_size();
            self.receiver.accept(offset, (payload, header.has(FIN)), size, now, pool)?;
            self.receiver.is_urgent |= !self.terms.has_sack && self.receiver.has_gap();
        }
        if self.receiver.has_fin() && self.sender.is_finishing && self.sender.is_drained() {
            self.state = State::Closed;
        }
        Ok(())
    }

    /// Only an exact one is obeyed, and one that is near is challenged (RFC 5961).
    fn receive_reset(&mut self, offset: i64, now: Time, pool: &mut Pool) -> Result<(), DropReason> {
        let (expected, told) = (self.receiver.expected(), self.receiver.acknowledged);
        let before_fin = expected - u64::from(self.receiver.has_fin());
        if [expected, before_fin, told].map(u64::cast_signed).contains(&offset) {
            self.end(State::Reset, pool);
            return Ok(());
        } else if self.receiver.is_in_window(offset) {
            self.receiver.ack_by(now);
        }
        Err(DropReason::TcpWindow)
    }

    fn end(&mut self, state: State, pool: &mut Pool) {
        if self.state == State::Open {
            self.state = state;
            self.sender.abandon(pool);
            self.receiver.drop_islands(pool);
        }
    }

    /// The peer should hear at once what has just arrived.
    pub fn is_urgent(&self) -> bool {
        self.receiver.is_urgent
    }

    /// What arrived in order stays readable after a reset.
    pub fn readable(&self) -> usize {
        self.receiver.readable()
    }

    /// Fills `out` with the next bytes, and leaves them unread. False if there are too few.
    pub fn peek(&self, out: &mut [u8]) -> bool {
        let suffices = out.len() <= self.readable();
        if suffices {
            self.receiver.peek(out);
        }
        suffices
    }

    pub fn consume(&mut self, count: usize, pool: &mut Pool) {
        self.receiver.consume(count, pool);
    }

    /// The peer has sent all that it will, and it has all arrived.
    pub fn has_fin(&self) -> bool {
        self.receiver.has_fin()
    }

    /// Whether the writer should go on. It may always finish what it has in hand.
    pub fn has_room(&self, pool: &Pool) -> bool {
        !self.is_writable() || self.sender.has_room(pool)
    }

    /// Once it is not, what is written is ignored.
    pub fn is_writable(&self) -> bool {
        self.state == State::Open && !self.sender.is_finishing
    }

    pub fn write(&mut self, data: &[u8], pool: &mut Pool) {
        if self.is_writable() {
            self.sender.write(data, pool);
        }
    }

    /// Sends a FIN after all that has been written.
    pub fn finish(&mut self) {
        self.sender.is_finishing = true;
    }

    /// Nothing that was written is still on its way.
    pub fn is_drained(&self) -> bool {
        self.state != State::Open || self.sender.is_drained()
    }

    /// Forgets all bytes, and resets the peer unless that has closed.
    pub fn abort(&mut self, pool: &mut Pool) {
        if self.state == State::Open {
            self.owed_reset = Some(self.terms.next[0].wrapping_add(self.sender.next as u32));
        }
        self.end(State::Reset, pool);
        self.consume(self.readable(), pool);
    }

    /// Passes its peer's keep-alives on to that of `other`. While that does not answer, neither does
    /// this, since a keep-alive asks about the whole path.
    pub fn relay_keep_alives(&mut self, other: &mut Self, now: Time) {
        if std::mem::take(&mut self.was_nudged) && other.state == State::Open && other.is_drained()
        {
            (other.sender.owes_nudge, other.awaits_answer) = (true, true);
        }
        if other.awaits_answer && other.state == State::Open {
            self.silence.get_or_insert(false);
        } else if self.silence.take() == Some(true) {
            self.receiver.ack_by(now);
        }
    }

    /// For an ICMP error that quotes `sequence`, and says that no more than `segment_size` fits
    /// the path. False if nothing with that number is in flight (RFC 5927).
    pub fn narrow(&mut self, sequence: u32, segment_size: Option<u16>) -> bool {
        let Sender { acknowledged, next, .. } = self.sender;
        let offset = offset_of(sequence, self.terms.next[0], next);
        let is_in_flight = (acknowledged.cast_signed()..next.cast_signed()).contains(&offset);
        if let Some(size) = segment_size.filter(|_| is_in_flight) {
            self.limit_segments(size);
        }
        is_in_flight
    }

    /// No more than `segment_size` fits the path.
    pub fn limit_segments(&mut self, segment_size: u16) {
        self.sender.narrow(payload_room(&self.terms, segment_size.max(512)));
    }

    /// How many segments have been sent again since this was last asked.
    pub fn take_repeats(&mut self) -> u64 {
        std::mem::take(&mut self.sender.repeats)
    }

    /// Runs the timers, and gives `send` what is due, which returns false if it has no buffer.
    /// Returns when to call again, if nothing arrives or is written before.
    pub fn transmit(
        &mut self,
        now: Time,
        pool: &mut Pool,
        send: &mut impl FnMut(&Outgoing<'_>) -> bool,
    ) -> Option<Time> {
        if self.state == State::Open && self.sender.wake(now).is_err() {
            self.abort(pool);
            self.state = State::Lost;
        }
        if self.state == State::Open && !self.receiver.has_fin() {
            self.receiver.tune(self.sender.round_trip.smoothed, now, pool);
        }
        let (options, first) = (self.options(now), self.terms.next[0]);
        let bare = Outgoing {
            sequence: first.wrapping_add(self.sender.next as u32),
            acknowledgement: self.terms.next[1].wrapping_add(self.receiver.expected() as u32),
            flags: if self.echoes_congestion { ACK | ECE } else { ACK },
            window: self.receiver.window(self.terms.scales[0]),
            options: &options,
            payload: [&[]; 2],
        };
        if let Some(sequence) = self.owed_reset.take() {
            send(&Outgoing { sequence, flags: RST | ACK, window: 0, options: &[], ..bare });
        }
        if matches!(self.state, State::Reset | State::Lost) {
            return None;
        }
        // A peer without SACK counts only bare acknowledgements as signs of loss.
        let mut has_sent = self.receiver.is_urgent && send(&bare);
        let timestamps = self.terms.timestamps.map_or(0, |_| TIMESTAMPS_LEN.into());
        let size = self.sender.segment_size() + timestamps - options.len() as u64;
        let has_more = self.sender.transmit(size, TURN, now, |sender, range| {
            let end = range.end.min(sender.written);
            let mut parts = sender.bytes.parts(range.start..end);
            let push = if end == sender.written { PSH } else { 0 };
            let is_sent = send(&Outgoing {
                sequence: first.wrapping_add(range.start as u32),
                flags: bare.flags | push | if range.end > end { FIN } else { 0 },
                payload: [(); 2].map(|()| parts.next().unwrap_or_default()),
                ..bare
            });
            has_sent |= is_sent;
            is_sent
        });
        if std::mem::take(&mut self.sender.owes_nudge) {
            let sequence = first.wrapping_add(self.sender.acknowledged as u32).wrapping_sub(1);
            send(&Outgoing { sequence, ..bare });
        }
        // An acknowledgement that finds no buffer is as good as lost on the way.
        if has_sent {
            self.receiver.note_sent();
        } else if self.receiver.ack_due.is_some_and(|due| due <= now) {
            send(&bare);
            self.receiver.note_sent();
        }
        let timer = self.sender.deadline().filter(|_| self.state == State::Open);
        let due = [has_more.then_some(now), self.receiver.ack_due, timer];
        due.into_iter().flatten().min().or_else(|| self.tidy(now))
    }

    fn tidy(&mut self, now: Time) -> Option<Time> {
        if !self.sender.is_oversized() && !self.receiver.is_oversized() {
            return None;
        } else if now < self.last_active + IDLE && self.state == State::Open {
            return Some(self.last_active + IDLE);
        }
        self.sender.shrink();
        self.receiver.shrink();
        None
    }

    fn options(&self, now: Time) -> ArrayVec<u8, 40> {
        let mut words = ArrayVec::<u32, 10>::new();
        if let Some([own, recent]) = self.terms.timestamps {
            // It goes on from the last that the peer saw, at the fastest rate that RFC 7323 allows.
            let clock = own.wrapping_add(now.since(self.began).as_millis() as u32);
            words.extend([0x0101_080a, clock, recent]);
        }
        let blocks = self.receiver.sack_blocks();
        if self.terms.has_sack && !blocks.is_empty() {
            words.push(0x0101_0502 + 8 * blocks.len() as u32);
            let edges = blocks.into_iter().flat_map(|block| [block.start, block.end]);
            words.extend(edges.map(|edge| self.terms.next[1].wrapping_add(edge as u32)));
        }
        words.into_iter().flat_map(u32::to_be_bytes).collect()
    }
}

fn payload_room(terms: &Terms, segment_size: u16) -> u64 {
    let size = segment_size.clamp(SMALLEST_SEGMENT, LARGEST_SEGMENT);
    (size - terms.timestamps.map_or(0, |_| TIMESTAMPS_LEN)).into()
}
