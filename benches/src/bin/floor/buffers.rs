//! The bytes of a flow that any engine must scan, and those that it must inflate.

use std::collections::BTreeMap;

use flate2::bufread::GzDecoder;
use ngfwd_inspect::measuring::Haystack;
use ngfwd_protocols::{
    Announcement, Field, Limit, Phase, Pools, Protocol, Session, Sink, Transport, Tx,
};
use ngfwd_wire::Direction;

use crate::capture::Flow;

#[derive(Default)]
pub(crate) struct Buffers {
    pub(crate) to_scan: Vec<(Haystack, Direction, Vec<u8>)>,
    /// Bare deflate data, and how many bytes of its output are inspected.
    pub(crate) to_inflate: Vec<(Vec<u8>, usize)>,
}

impl Buffers {
    pub(crate) fn add(&mut self, mut flow: Flow, depth: usize) {
        let (bodies, clear) = parse(&flow, depth);
        flow.pieces.truncate(clear);
        if !flow.is_tcp {
            let datagrams = flow.pieces.into_iter();
            self.to_scan.extend(datagrams.map(|(way, bytes)| (Haystack::Datagram, way, bytes)));
            return;
        }
        for direction in Direction::BOTH {
            let pieces = flow.pieces.iter().filter(|piece| piece.0 == direction);
            let stream = Vec::from_iter(pieces.map(|piece| &piece.1[..])).concat();
            self.to_scan.push((Haystack::Stream, direction, stream));
        }
        // A parser that finds no Content-Encoding gives the bodies as they were sent.
        flow.pieces.iter_mut().for_each(|(_, bytes)| hide_codings(bytes));
        let (as_sent, _) = parse(&flow, depth);
        let mut inflated = None;
        for (key, body) in bodies {
            // A request's body is also its file, from a single inflation.
            let message = Some((key.tx, key.side));
            if let Some(sent) = as_sent.get(&key).filter(|&sent| *sent != body)
                && let Some(deflate) = unwrap(sent)
                && std::mem::replace(&mut inflated, message) != message
            {
                self.to_inflate.push((deflate.into(), body.len()));
            }
            self.to_scan.push((Haystack::Body(key.field), Direction::BOTH[key.side], body));
        }
    }
}

fn hide_codings(bytes: &mut [u8]) {
    const NAME: &[u8] = b"\ncontent-encoding:";
    for at in 0..(bytes.len() + 1).saturating_sub(NAME.len()) {
        if bytes[at] == b'\n' && bytes[at..at + NAME.len()].eq_ignore_ascii_case(NAME) {
            bytes[at + 1] = b'x';
        }
    }
}

/// What follows a gzip or zlib header.
fn unwrap(body: &[u8]) -> Option<&[u8]> {
    match body {
        [0x1f, 0x8b, ..] => Some(GzDecoder::new(body).into_inner()),
        [method, _, rest @ ..] if method & 0x8f == 8 => Some(rest),
        _ => None,
    }
}

/// The flow's bodies and files, and how many of its pieces came before encryption began.
fn parse(flow: &Flow, depth: usize) -> (BTreeMap<Key, Vec<u8>>, usize) {
    let transport = if flow.is_tcp { Transport::Tcp } else { Transport::Udp };
    let (mut session, mut pools) = (Session::new(transport, flow.server_port), Pools::default());
    let mut sink = Bodies { depth, ..Bodies::default() };
    let mut clear = 0;
    for (direction, bytes) in &flow.pieces {
        if session.phase() == Phase::Encrypted {
            break;
        }
        (sink.side, clear) = (direction.index(), clear + 1);
        session.feed(*direction, bytes, &mut pools, &mut sink);
    }
    (sink.found, clear)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    tx: u32,
    side: usize,
    field: Field,
    file: u32,
}

#[derive(Default)]
struct Bodies {
    depth: usize,
    side: usize,
    transactions: u32,
    /// How many have ended, by transaction and side.
    files: BTreeMap<(u32, usize), u32>,
    found: BTreeMap<Key, Vec<u8>>,
}

impl Sink for Bodies {
    fn wants(&self, field: Field) -> bool {
        matches!(field, Field::FileData | Field::HttpRequestBody)
    }

    fn begin(&mut self) -> Tx {
        self.transactions += 1;
        Tx(self.transactions)
    }

    fn stream(&mut self, Tx(tx): Tx, field: Field, piece: &[u8]) -> bool {
        if !self.wants(field) {
            return false;
        }
        let ended = self.files.get(&(tx, self.side)).filter(|_| field == Field::FileData);
        let key = Key { tx, side: self.side, field, file: ended.copied().unwrap_or(0) };
        let body = self.found.entry(key).or_default();
        body.extend(&piece[..piece.len().min(self.depth - body.len())]);
        body.len() < self.depth
    }

    fn end_file(&mut self, Tx(tx): Tx) {
        *self.files.entry((tx, self.side)).or_default() += 1;
    }

    fn recognised(&mut self, _: Protocol) {}
    fn field(&mut self, _: Tx, _: Field, _: &[u8]) {}
    fn skipped(&mut self, _: usize) {}
    fn end_message(&mut self, _: Tx) {}
    fn end(&mut self, _: Tx) {}
    fn limit(&mut self, _: Limit, _: usize) {}
    fn announce(&mut self, _: Announcement<'_>) {}
}

#[cfg(test)]
mod tests {
    use ngfwd_benches::traffic::{get, gzip, response};

    use super::*;

    #[test]
    fn only_a_coded_body_is_inflated_and_only_to_the_depth() {
        let (page, mut flow) = ([b'a'; 500], Flow::default());
        (flow.is_tcp, flow.server_port) = (true, 80);
        for headers in ["Content-Encoding: gzip\r\n", ""] {
            flow.pieces.push((Direction::ToServer, get(b"page")));
            flow.pieces.push((Direction::ToClient, response(headers, &gzip(&page))));
        }
        let mut buffers = Buffers::default();
        buffers.add(flow, 300);
        assert_eq!(buffers.to_inflate, [(gzip(&page)[10..].to_vec(), 300)]);
        let bodies = Vec::from_iter(buffers.to_scan[2..].iter().map(|buffer| &buffer.2[..]));
        assert_eq!(bodies, [&page[..300], &gzip(&page)]);
    }
}
