//! Puts a TCP segment in its stream, and has the bytes that this brings in order inspected.

use ngfwd_protocols::Phase;
use ngfwd_wire::Direction;
use ngfwd_wire::tcp::{ACK, FIN, Header, RST, SYN};

use super::core::{Core, Event, Moment};
use super::flow::Flow;
use super::judge::{Payload, Stream};
use crate::counters::Counter;
use crate::stream::{Arrival, Forecast, Reassembly, Refusal, Storage};
use crate::{Input, Limit, Settings, Skip};

/// How far before a packet's own bytes a match can be confirmed: Suricata's window.
const LOOKBACK: u64 = 2560;
/// The same across the boundary between two messages, so that an idle flow holds little.
const IDLE_LOOKBACK: u64 = 256;

pub(super) struct Side {
    pub(super) stream: Reassembly,
    /// Rules may look no further back than this.
    floor: u64,
    /// Where the sender's latest turn began.
    turn: u64,
    /// Where the stream ends, once a FIN has said.
    fin: Option<u64>,
    /// The receiver has taken that FIN.
    fin_acknowledged: bool,
    closed: bool,
    too_deep: bool,
    /// How many times too large its buffer may be between messages.
    slack: u8,
}

/// Sequence number, acknowledgement number and flags.
pub(super) fn header(packet: &Input<'_>) -> (u32, u32, u8) {
    Header::new(packet.transport)
        .map_or((0, 0, 0), |it| (it.sequence(), it.acknowledgement(), it.flags()))
}

pub(super) fn opens(packet: &Input<'_>) -> bool {
    header(packet).2 & SYN != 0
}

impl Side {
    pub(super) fn new(settings: &Settings, first: &Input<'_>) -> Self {
        let lossy = settings.skip_acknowledged_gaps || !opens(first);
        Self {
            stream: Reassembly::new(settings.stream_depth, lossy),
            floor: 0,
            turn: 0,
            fin: None,
            fin_acknowledged: false,
            closed: false,
            too_deep: false,
            slack: 2,
        }
    }

    /// The first byte that rules can still want, when the new ones start at `fresh`.
    fn keep(&self, fresh: u64) -> u64 {
        self.floor.max(fresh.saturating_sub(LOOKBACK))
    }

    #[inline]
    pub(super) fn acknowledge(&mut self, ack: u32, storage: &mut Storage) {
        self.stream.acknowledge(ack);
        self.shrink(storage);
    }

    /// A busy stream would only have to grow again, so it gives back none but large buffers.
    fn shrink(&mut self, storage: &mut Storage) {
        let end = self.stream.window.end();
        let factor = if self.floor + IDLE_LOOKBACK >= end { self.slack } else { 16 };
        self.stream.shrink(self.keep(end), factor.into(), storage);
    }

    /// `None` unless the next segment in order would do nothing but add to the stream.
    pub(super) fn forecast(&self) -> Option<Forecast> {
        self.stream.forecast().filter(|_| self.fin.is_none())
    }

    pub(super) fn grown(&self, fresh: u64) -> Stream<'_> {
        Stream { window: self.stream.window.view(self.keep(fresh), false), fresh, turn: self.turn }
    }
}

impl Core {
    /// `Ok(Some(_))` when no later segment of the flow needs to be seen.
    pub(super) fn segment(
        &mut self,
        flow: &mut Flow,
        packet: &Input<'_>,
        moment: Moment<'_>,
    ) -> Result<Option<Skip>, Refusal> {
        let (direction, (seq, ack, flags)) = (packet.direction, header(packet));
        let seq = seq.wrapping_add((flags & SYN != 0).into());
        if flags & (SYN | RST) == SYN {
            flow.sides[direction.index()].stream.synchronise(seq)?;
        }
        if flags & (ACK | RST) == ACK {
            let peer = &mut flow.sides[direction.reverse().index()];
            peer.acknowledge(ack, &mut self.storage);
            peer.fin_acknowledged |=
                peer.fin.is_some_and(|fin| peer.stream.offset_of(ack) > fin as i64);
            self.skip_gaps(flow, direction.reverse(), false, moment);
        }

        let side = &mut flow.sides[direction.index()];
        let (fresh, data) = (side.stream.window.end(), packet.payload);
        let offset = side.stream.offset_of(seq);
        let end = u64::try_from(offset + data.len() as i64).ok();
        // The data of a reset reaches no application.
        let arrival = match data.is_empty() || flags & RST != 0 {
            true => Arrival::Outside,
            // The parser ends its message at a FIN, which the receiver may never have got.
            false if side.fin.is_some() && end > side.fin && !side.fin_acknowledged => {
                return Err(Refusal::Conflict);
            }
            false => side.stream.accept(seq, data, side.keep(fresh), &mut self.storage)?,
        };
        if flags & (FIN | RST) == FIN {
            side.fin = side.fin.or(end.filter(|&end| end >= side.stream.sent()));
        }
        let alone = side.stream.is_alone(arrival, offset);
        let skipped = side.stream.past_limit(offset, data.len());
        if skipped != 0 {
            let why = Self::why_stopped(flow);
            self.work.counters.add(why, skipped);
            if why == Skip::StreamDepth
                && !std::mem::replace(&mut flow.sides[direction.index()].too_deep, true)
            {
                self.work.hit_limit(Limit::StreamDepth, &self.engine);
            }
        }
        self.work.counters.add(Counter::OutOfOrderSegments, (arrival == Arrival::Ahead).into());

        let packet_bytes = if skipped == data.len() { &[] } else { data };
        let payload = Payload { packet: packet_bytes, alone, stream: None };
        let event = if arrival == Arrival::InOrder { Event::Grown(fresh) } else { Event::Packet };
        self.advance(flow, direction, moment, Some(packet), payload, event);
        self.skip_gaps(flow, direction, false, moment);
        Ok(flow.sides.iter().all(|side| side.stream.is_settled()).then(|| Self::why_stopped(flow)))
    }

    /// Inspects what waited behind bytes that will never come.
    pub(super) fn skip_gaps(
        &mut self,
        flow: &mut Flow,
        direction: Direction,
        forced: bool,
        moment: Moment<'_>,
    ) {
        while let Some(len) =
            flow.sides[direction.index()].stream.skip_gap(forced, &mut self.storage)
        {
            let fresh = flow.sides[direction.index()].stream.window.origin();
            let scan = &mut flow.payloads[direction.index()];
            self.work.counters.add(Counter::SkippedGap, len as usize);
            self.work.scans.close(&mut scan.progress);
            scan.waiting.clear();
            flow.sides[direction.index()].turn = fresh;
            self.visit(flow, direction, moment, None, Payload::default(), Event::Gap(len));
            self.advance(flow, direction, moment, None, Payload::default(), Event::Grown(fresh));
        }
    }

    /// Tells the parser that nothing more will come this way.
    pub(super) fn close(
        &mut self,
        flow: &mut Flow,
        direction: Direction,
        whole: bool,
        moment: Moment<'_>,
    ) {
        if !std::mem::replace(&mut flow.sides[direction.index()].closed, true)
            && flow.reader.phase() == Phase::Parsing
        {
            self.visit(flow, direction, moment, None, Payload::default(), Event::Closed { whole });
        }
    }

    fn advance(
        &mut self,
        flow: &mut Flow,
        direction: Direction,
        moment: Moment<'_>,
        packet: Option<&Input<'_>>,
        payload: Payload<'_>,
        event: Event,
    ) {
        self.visit(flow, direction, moment, packet, payload, event);
        let end = flow.sides[direction.index()].stream.window.end();
        if matches!(event, Event::Grown(_)) {
            let peer = &mut flow.sides[direction.reverse().index()];
            let answers = std::mem::replace(&mut peer.turn, peer.stream.window.end()) != peer.turn;
            // Without a parser, an answer is the only sign that a message has ended.
            if answers && flow.reader.phase() == Phase::Unknown {
                let waiting = &flow.payloads[direction.reverse().index()].waiting;
                let needed =
                    waiting.iter().fold(peer.turn, |first, rule| first.min(rule.first_hit));
                peer.floor = peer.floor.max(needed.saturating_sub(IDLE_LOOKBACK));
                peer.shrink(&mut self.storage);
                // A dialogue that goes on would shrink and grow again at every turn.
                peer.slack = 8;
            }
            if flow.reader.between_messages(direction) {
                flow.sides[direction.index()].floor = end.saturating_sub(IDLE_LOOKBACK);
            }
            if flow.reader.phase() == Phase::Encrypted {
                flow.sides.iter_mut().for_each(|side| side.stream.stop(&mut self.storage));
            }
        }
        let side = &mut flow.sides[direction.index()];
        let whole = side.fin == Some(end);
        if whole || side.stream.is_stopped() {
            // The receiver may ignore a FIN, so a little stays for a match that goes on past it.
            side.floor = side.floor.max(end.saturating_sub(IDLE_LOOKBACK));
            self.close(flow, direction, whole, moment);
        }
    }

    fn why_stopped(flow: &Flow) -> Skip {
        if flow.reader.phase() == Phase::Encrypted { Skip::Encrypted } else { Skip::StreamDepth }
    }
}
