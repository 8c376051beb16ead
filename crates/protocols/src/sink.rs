use std::net::IpAddr;

use crate::{Field, Protocol};

/// Names a transaction: a request with its response, or what stands for them. Using one that
/// has ended is harmless and does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tx(pub u32);

/// Why a parser left bytes unparsed. The raw stream is inspected all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The bytes break the protocol.
    Malformed,
    /// A header, line or record is longer than the parser keeps, or too many are open.
    Oversized,
    /// Compressed data is corrupt, nested too deeply or expands too far.
    Decompression,
}

/// A connection that this one has arranged, such as an FTP data channel.
#[derive(Clone, Copy, Debug)]
pub struct Announcement<'a> {
    /// The client listens, rather than the server.
    pub active: bool,
    /// The address given, if any.
    pub address: Option<IpAddr>,
    pub port: u16,
    /// Handed to [`Session::announced`](crate::Session::announced); at most 256 bytes are kept.
    pub note: &'a [u8],
}

/// Receives what parsers find. Everything is taken to travel in the direction being parsed.
///
/// The sink copies what it needs and keeps it until [`end`](Self::end). It inspects what is new
/// once the current packet is parsed, so a parser gives each field as soon as it is whole.
pub trait Sink {
    /// The flow's protocol is known, or has changed.
    fn recognised(&mut self, protocol: Protocol);

    /// Whether a rule or a log uses the field. Only saves work: giving it anyway is harmless.
    fn wants(&self, field: Field) -> bool;

    /// Whether the path in [`Field::HttpUri`] is to be UTF-8, with the letters that fit no byte.
    /// Rules are written for Suricata, which makes each of those a `?`.
    fn keeps_letters(&self) -> bool {
        false
    }

    /// Opens a transaction. The sink ends those still open when the flow does, and the oldest
    /// when more than 256 are open.
    fn begin(&mut self) -> Tx;

    fn field(&mut self, tx: Tx, field: Field, value: &[u8]);

    /// Appends to a streamed field. False when no more of it is wanted: the sink has then
    /// counted these bytes, and the parser reports the rest to [`skipped`](Self::skipped).
    fn stream(&mut self, tx: Tx, field: Field, piece: &[u8]) -> bool;

    /// Bytes, as on the wire, that were not decoded since nothing more of them is wanted.
    fn skipped(&mut self, bytes: usize);

    /// Ends the current file; the file fields given after this belong to the next.
    fn end_file(&mut self, tx: Tx);

    /// This direction of the transaction is complete, its streams and its file included.
    fn end_message(&mut self, tx: Tx);

    fn end(&mut self, tx: Tx);

    /// `bytes` is how many went unparsed just now, as far as is known.
    fn limit(&mut self, limit: Limit, bytes: usize);

    /// Brackets a stretch of decompression, for profiles.
    fn decompressing(&mut self, _begins: bool) {}

    /// Some microseconds of work are done, and more may follow: the sink may attend to other things.
    fn pause(&mut self) {}

    fn announce(&mut self, announcement: Announcement<'_>);
}
