//! A parser's calls to its sink, kept so that they can be made again elsewhere.

use std::net::IpAddr;
use std::ops::Range;

use ngfwd_protocols::{Announcement, Field, Limit, Protocol, Sink, Tx};

/// The ranges are in the tape's bytes.
pub(super) enum Call {
    Recognised(Protocol),
    Begin,
    Field(Tx, Field, Range<usize>),
    Stream(Tx, Field, Range<usize>),
    Skipped(usize),
    EndFile(Tx),
    EndMessage(Tx),
    End(Tx),
    Limit(Limit, usize),
    Announce { active: bool, address: Option<IpAddr>, port: u16, note: Range<usize> },
}

#[derive(Default)]
pub(super) struct Tape {
    calls: Vec<Call>,
    bytes: Vec<u8>,
}

impl Tape {
    pub(super) fn calls(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.calls[..])
    }

    pub(super) fn push(&mut self, call: Call) {
        self.calls.push(call);
    }

    pub(super) fn push_with(&mut self, bytes: &[u8], call: impl FnOnce(Range<usize>) -> Call) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.push(call(start..self.bytes.len()));
    }

    pub(super) fn clear(&mut self) {
        self.calls.clear();
        self.bytes.clear();
    }

    /// The sink's answers are not needed: the parser has had them from the recorder.
    pub(super) fn play(&self, calls: Range<usize>, sink: &mut impl Sink) {
        let bytes = |range: &Range<usize>| &self.bytes[range.clone()];
        for call in &self.calls[calls] {
            match *call {
                Call::Recognised(protocol) => sink.recognised(protocol),
                Call::Begin => _ = sink.begin(),
                Call::Field(tx, field, ref value) => sink.field(tx, field, bytes(value)),
                Call::Stream(tx, field, ref piece) => {
                    sink.stream(tx, field, bytes(piece));
                    sink.pause();
                }
                Call::Skipped(len) => sink.skipped(len),
                Call::EndFile(tx) => sink.end_file(tx),
                Call::EndMessage(tx) => sink.end_message(tx),
                Call::End(tx) => sink.end(tx),
                Call::Limit(limit, len) => sink.limit(limit, len),
                Call::Announce { active, address, port, ref note } => {
                    sink.announce(Announcement { active, address, port, note: bytes(note) })
                }
            }
        }
    }
}
