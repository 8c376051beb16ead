//! HTTP/2 (RFC 9113), into the fields of HTTP/1.x. This file takes the frames apart.

mod control;
mod hpack;
mod huffman;
mod streams;
#[cfg(test)]
mod tests;

use arrayvec::ArrayVec;
use ngfwd_wire::{Cap, Direction};

use self::streams::Streams;
use crate::headers::Headers;
use crate::parser::{Context, Parser, Probe, Recognition, Step};
use crate::{Buffer, Limit, Pools, Transport};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEADER_BYTES: usize = 9;
const MAX_BLOCK_BYTES: usize = 256 << 10;
/// How much larger than twice its size a header block may become when decoded.
const MAX_EXPANSION_BYTES: usize = 32 << 10;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const PRIORITY_FRAME: u8 = 2;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;

#[derive(Clone, Copy, Default)]
struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    /// The byte that gives the padding's length is still to come.
    padded: bool,
    /// What is still to come before the content, of it and after it.
    skip: usize,
    content: usize,
    padding: usize,
}

#[derive(Default)]
struct Side {
    preface_seen: usize,
    header: ArrayVec<u8, FRAME_HEADER_BYTES>,
    frame: Option<Frame>,
    /// The start of its payload, if rules ask about frames.
    kept: Buffer,
    /// An unfinished header block, and the frame that began it.
    block: Buffer,
    opener: Option<Frame>,
    table: hpack::Table,
}

#[derive(Default)]
pub(crate) struct Http2 {
    sides: [Side; 2],
    streams: Streams,
}

pub(crate) fn recognise(probe: &Probe<'_>) -> Recognition {
    // A server need not wait for the preface before it sends its settings.
    let settings = probe.data.get(2).copied().filter(|len| len % 6 == 0).unwrap_or(6);
    let expected = match probe.direction {
        Direction::ToServer => PREFACE,
        Direction::ToClient => &[0, 0, settings, SETTINGS, 0, 0, 0, 0, 0],
    };
    match probe.transport {
        Transport::Tcp if probe.data.starts_with(expected) => Recognition::Yes,
        Transport::Tcp if expected.starts_with(probe.data) => Recognition::NeedMore,
        _ => Recognition::No,
    }
}

fn take<'a>(data: &mut &'a [u8], left: &mut usize) -> &'a [u8] {
    let taken;
    (taken, *data) = data.split_at(data.len().min(*left));
    *left -= taken.len();
    taken
}

impl Frame {
    fn parse(header: [u8; FRAME_HEADER_BYTES]) -> Option<Self> {
        let [l0, l1, l2, kind, flags, stream @ ..] = header;
        let padded = matches!(kind, DATA | HEADERS | PUSH_PROMISE) && flags & PADDED != 0;
        let skip = match kind {
            HEADERS if flags & PRIORITY != 0 => 5,
            PUSH_PROMISE => 4,
            _ => 0,
        };
        let len = u32::from_be_bytes([0, l0, l1, l2]) as usize;
        let content = len.checked_sub(skip + usize::from(padded))?;
        let stream = u32::from_be_bytes(stream) & 0x7fff_ffff;
        Some(Self { kind, flags, stream, padded, skip, content, padding: 0 })
    }
}

impl Http2 {
    fn frames(&mut self, mut data: &[u8], cx: &mut Context<'_>) -> Result<(), Limit> {
        let describes = cx.wants_any(control::FIELDS);
        while !data.is_empty() {
            let side = &mut self.sides[cx.direction.index()];
            let mut frame = match side.frame.take() {
                Some(frame) => frame,
                None => {
                    let header = take(&mut data, &mut side.header.remaining_capacity());
                    side.header.extend(header.iter().copied());
                    if !side.header.is_full() {
                        break;
                    }
                    let header = side.header.take().into_inner().ok();
                    header.and_then(Frame::parse).ok_or(Limit::Malformed)?
                }
            };
            if frame.padded
                && let Some(&padding) = data.split_off_first()
            {
                (frame.padded, frame.padding) = (false, padding.into());
                frame.content = frame.content.checked_sub(frame.padding).ok_or(Limit::Malformed)?;
            }
            let skipped = take(&mut data, &mut frame.skip);
            let content = take(&mut data, &mut frame.content);
            take(&mut data, &mut frame.padding);
            let ended = !frame.padded && frame.skip + frame.content + frame.padding == 0;
            side.frame = (!ended).then_some(frame);
            if describes {
                self.describe(frame, [skipped, content], ended, cx);
            }
            self.content(frame, content, ended, cx)?;
        }
        Ok(())
    }

    /// A frame that belongs to no open stream is a transaction of its own.
    fn describe(&mut self, frame: Frame, pieces: [&[u8]; 2], ended: bool, cx: &mut Context<'_>) {
        let kept = &mut self.sides[cx.direction.index()].kept;
        for mut piece in pieces.into_iter().filter(|_| frame.kind != DATA) {
            let mut room = control::MAX_KEPT - kept.len();
            kept.extend(take(&mut piece, &mut room), &mut cx.pools.buffers);
            // A header block is gathered whole elsewhere.
            let is_block = matches!(frame.kind, HEADERS | PUSH_PROMISE | CONTINUATION);
            Cap::Http2ControlFrame.hit_if(!piece.is_empty() && !is_block);
        }
        if ended {
            let own = self.streams.tx(frame.stream, frame.kind == HEADERS, cx);
            let tx = own.unwrap_or_else(|| cx.sink.begin());
            control::describe(frame, kept, tx, cx);
            kept.release(&mut cx.pools.buffers);
            if own.is_none() {
                cx.sink.end(tx);
            }
        }
    }

    fn content(
        &mut self,
        frame: Frame,
        content: &[u8],
        ended: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Limit> {
        match frame.kind {
            DATA => {
                match self.streams.body(frame.stream, cx) {
                    Some(body) => body.write(content, cx),
                    None => cx.sink.skipped(content.len()),
                }
                if ended && frame.flags & END_STREAM != 0 {
                    self.streams.finish(frame.stream, cx);
                }
            }
            HEADERS | PUSH_PROMISE | CONTINUATION => {
                let side = &mut self.sides[cx.direction.index()];
                let opener = *side.opener.get_or_insert(frame);
                if side.block.len() + content.len() > MAX_BLOCK_BYTES {
                    return Err(Limit::Oversized);
                }
                side.block.extend(content, &mut cx.pools.buffers);
                if ended && frame.flags & END_HEADERS != 0 {
                    side.opener = None;
                    return self.header_block(opener, cx);
                }
            }
            RST_STREAM if ended => self.streams.abort(frame.stream, cx),
            _ => {}
        }
        Ok(())
    }

    fn header_block(&mut self, opener: Frame, cx: &mut Context<'_>) -> Result<(), Limit> {
        let side = &mut self.sides[cx.direction.index()];
        let mut headers = Headers::borrow(cx.pools);
        let mut room = Some(2 * side.block.len() + MAX_EXPANSION_BYTES);
        let decoded = side.table.decode(&side.block, cx.pools, |name, value| {
            room = room.and_then(|room| room.checked_sub(name.len() + value.len()));
            if room.is_some() {
                headers.add(name, value);
            }
        });
        side.block.release(&mut cx.pools.buffers);
        if room.is_none() {
            cx.sink.limit(Limit::Oversized, 0);
        }
        if decoded.is_none() {
            self.streams.anomaly(opener.stream, "http2.invalid_header", cx);
        }
        // A promised request is decoded only to keep the table right: no client sent it.
        if opener.kind == HEADERS {
            self.streams.headers(opener.stream, &headers, opener.flags & END_STREAM != 0, cx);
        }
        cx.pools.headers.give(headers);
        decoded.ok_or(Limit::Malformed)
    }
}

impl Parser for Http2 {
    fn feed(&mut self, mut data: &[u8], cx: &mut Context<'_>) -> Step {
        if cx.direction == Direction::ToServer {
            let seen = &mut self.sides[cx.direction.index()].preface_seen;
            let preface = take(&mut data, &mut (PREFACE.len() - *seen));
            if !PREFACE[*seen..].starts_with(preface) {
                return Step::Lost(Limit::Malformed);
            }
            *seen += preface.len();
        }
        self.frames(data, cx).map_or_else(Step::Lost, |()| Step::Continue)
    }

    /// Only a gap within a frame's data leaves the frames and the header table in step.
    fn gap(&mut self, len: u64, cx: &mut Context<'_>) -> Step {
        match &mut self.sides[cx.direction.index()].frame {
            Some(frame) if frame.kind == DATA && !frame.padded && len <= frame.content as u64 => {
                frame.content -= len as usize;
                self.streams.body(frame.stream, cx).into_iter().for_each(|body| body.gap(cx.pools));
                Step::Continue
            }
            _ => Step::Lost(Limit::Malformed),
        }
    }

    fn close(&mut self, _whole: bool, cx: &mut Context<'_>) {
        self.streams.close(cx);
    }

    fn between_messages(&self, direction: Direction) -> bool {
        let side = &self.sides[direction.index()];
        side.frame.is_none() && side.header.is_empty() && side.opener.is_none()
    }

    fn reset(&mut self, pools: &mut Pools) {
        for side in &mut self.sides {
            side.block.release(&mut pools.buffers);
            side.kept.release(&mut pools.buffers);
            side.table.reset(&mut pools.buffers);
            *side = Side { table: std::mem::take(&mut side.table), ..Side::default() };
        }
        self.streams.reset(pools);
    }
}
