//! What rules can ask about frames themselves, rather than about the messages that they carry.

use super::{Frame, GOAWAY, HEADERS, PRIORITY_FRAME, RST_STREAM, SETTINGS, WINDOW_UPDATE};
use crate::parser::Context;
use crate::{Field, Tx};

pub(super) const FIELDS: &[Field] = &[
    Field::Http2FrameType,
    Field::Http2ErrorCode,
    Field::Http2Priority,
    Field::Http2Window,
    Field::Http2Setting,
];

/// How much of a frame's payload is kept: as many settings as a server accepts.
pub(super) const MAX_KEPT: usize = 64 * 6;

/// `payload` is the start of the frame's, after the length of any padding.
pub(super) fn describe(frame: Frame, payload: &[u8], tx: Tx, cx: &mut Context<'_>) {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
    let mut give = |field, at: usize, len: usize, mask: u64| {
        if let Some(bytes) = payload.get(at..at + len) {
            cx.give_number(tx, field, number(bytes) & mask);
        }
    };
    match frame.kind {
        HEADERS if frame.flags & super::PRIORITY == 0 => {}
        HEADERS | PRIORITY_FRAME => give(Field::Http2Priority, 4, 1, !0),
        RST_STREAM => give(Field::Http2ErrorCode, 0, 4, !0),
        GOAWAY => give(Field::Http2ErrorCode, 4, 4, !0),
        WINDOW_UPDATE => give(Field::Http2Window, 0, 4, 0x7fff_ffff),
        SETTINGS => {
            (0..payload.len()).step_by(6).for_each(|at| give(Field::Http2Setting, at, 6, !0))
        }
        _ => {}
    }
    cx.give_number(tx, Field::Http2FrameType, frame.kind);
}
