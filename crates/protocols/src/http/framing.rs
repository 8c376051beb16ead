//! Where a body ends: its declared length, or its chunks.

use memchr::memchr;

use super::fields::directed_anomaly;
use crate::Tx;
use crate::gather::{number, split_where};
use crate::headers::{Headers, Known};
use crate::parser::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    Length(u64),
    /// Within the digits of a chunk's size, or before them.
    ChunkSize(Option<u64>),
    /// On the rest of the line that gave this size.
    ChunkLine(u64),
    ChunkData(u64),
    /// On the line ending after a chunk's data.
    ChunkEnd,
    UntilClose,
}

pub(super) enum Piece<'a> {
    Data(&'a [u8]),
    /// Only framing was taken.
    Nothing,
    Trailers,
    /// What follows is not a chunk.
    Invalid,
}

impl Framing {
    /// What the headers declare, if they do so validly. Chunks win over a length.
    pub(super) fn declared(tx: Tx, headers: &Headers, cx: &mut Context<'_>) -> Option<Self> {
        if let Some(codings) = headers.get(Known::TransferEncoding) {
            let mut codings = codings.split(|byte| b", \t\0".contains(byte));
            if codings.any(|coding| coding.eq_ignore_ascii_case(b"chunked")) {
                return Some(Self::ChunkSize(None));
            }
            let names = [
                "http.invalid_transfer_encoding_value_in_request",
                "http.invalid_transfer_encoding_value_in_response",
            ];
            directed_anomaly(tx, names, cx);
        }
        let digits = split_where(headers.get(Known::ContentLength)?, u8::is_ascii_digit).1;
        let length = number(split_where(digits, |byte| !byte.is_ascii_digit()).0, 10);
        if length.is_none() {
            let names = [
                "http.invalid_content_length_field_in_request",
                "http.invalid_content_length_field_in_response",
            ];
            directed_anomaly(tx, names, cx);
        }
        length.map(Self::Length)
    }

    /// Takes the next piece from `data`, which is not empty.
    pub(super) fn next<'a>(&mut self, data: &mut &'a [u8]) -> Piece<'a> {
        match *self {
            Self::UntilClose => return Piece::Data(std::mem::take(data)),
            Self::Length(left) | Self::ChunkData(left) => {
                let piece;
                (piece, *data) = data.split_at(left.min(data.len() as u64) as usize);
                self.pass(piece.len() as u64);
                return Piece::Data(piece);
            }
            Self::ChunkSize(mut size) => {
                // What turns out to be no size is left for the body.
                let mut digits = *data;
                while let [byte, rest @ ..] = digits {
                    match (char::from(*byte).to_digit(16), size) {
                        (Some(_), Some(0x1_0000_0000..)) => return Piece::Invalid,
                        (Some(digit), _) => size = Some(size.unwrap_or(0) << 4 | u64::from(digit)),
                        (None, None) if byte.is_ascii_whitespace() => {}
                        (None, Some(size)) if byte.is_ascii_whitespace() || *byte == b';' => {
                            (*self, *data) = (Self::ChunkLine(size), digits);
                            return Piece::Nothing;
                        }
                        (None, _) => return Piece::Invalid,
                    }
                    digits = rest;
                }
                (*self, *data) = (Self::ChunkSize(size), digits);
            }
            Self::ChunkLine(_) | Self::ChunkEnd => {
                let end = memchr(b'\n', data);
                *data = end.map_or(&[], |end| &data[end + 1..]);
                match (end, *self) {
                    (None, _) => {}
                    (_, Self::ChunkLine(0)) => return Piece::Trailers,
                    (_, Self::ChunkLine(size)) => *self = Self::ChunkData(size),
                    _ => *self = Self::ChunkSize(None),
                }
            }
        }
        Piece::Nothing
    }

    /// Steps over `len` bytes of data. False if they reach into the framing or beyond.
    pub(super) fn pass(&mut self, len: u64) -> bool {
        *self = match *self {
            Self::UntilClose => Self::UntilClose,
            Self::Length(left) if len <= left => Self::Length(left - len),
            Self::ChunkData(left) if len < left => Self::ChunkData(left - len),
            Self::ChunkData(left) if len == left => Self::ChunkEnd,
            _ => return false,
        };
        true
    }
}
