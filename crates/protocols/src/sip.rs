//! SIP over UDP and TCP (RFC 3261, 7). Each message is a transaction.

use ngfwd_wire::Direction;

use crate::Field::*;
use crate::dialogue::{number, opens_with, split_at_byte};
use crate::framer::{Frame, Framer, Messages};
use crate::parser::{Context, Parser, Probe, Recognition, Step};
use crate::{Field, Limit, Pools, Transport};

/// For the head, and again for the body, of a message on TCP.
const MAX_LEN: usize = 64 << 10;
const MAX_METHOD_LEN: usize = 16;
/// Each with its compact form.
const HEADERS: [(&str, &str, Field); 6] = [
    ("from", "f", SipFrom),
    ("to", "t", SipTo),
    ("via", "v", SipVia),
    ("user-agent", "user-agent", SipUserAgent),
    ("content-type", "c", SipContentType),
    ("content-length", "l", SipContentLength),
];

pub(crate) fn recognise(probe: &Probe<'_>) -> Recognition {
    // Line endings alone keep a connection alive.
    let blank = probe.data.iter().take(8).take_while(|byte| b"\r\n".contains(byte)).count();
    let data = &probe.data[blank..];
    let method = data.iter().take(MAX_METHOD_LEN).take_while(|b| b.is_ascii_uppercase()).count();
    let answer = match &data[method..] {
        [] => Recognition::NeedMore,
        [b'/', ..] => opens_with(data, &["SIP/2.0 "]),
        _ if method == 0 => Recognition::No,
        rest => opens_with(rest, &[" sip:", " sips:", " tel:", " urn:", " * SIP/"]),
    };
    // Only a datagram's first line can be seen whole at no cost, whatever its target.
    let first_line = || split_at_byte(data, b'\n').0.trim_ascii_end();
    if probe.transport == Transport::Udp && method != 0 && first_line().ends_with(b" SIP/2.0") {
        return Recognition::Yes;
    }
    answer
}

#[derive(Default)]
pub(crate) struct Sip {
    framers: [Framer; 2],
    streams: [Stream; 2],
}

/// How far the head of the current message has been read, so that no line is read twice.
#[derive(Default)]
struct Stream {
    read: usize,
    head_ended: bool,
    body_len: usize,
}

impl Parser for Sip {
    fn feed(&mut self, data: &[u8], cx: &mut Context<'_>) -> Step {
        let side = cx.direction.index();
        if cx.transport == Transport::Tcp {
            return self.framers[side].feed(data, &mut self.streams[side], cx);
        }
        let (data, mut stream) = (data.trim_ascii_start(), Stream::default());
        if !data.is_empty() {
            stream.read_head(data);
            give(data, if stream.head_ended { stream.read } else { data.len() }, cx);
        }
        Step::Continue
    }

    fn gap(&mut self, len: u64, cx: &mut Context<'_>) -> Step {
        self.framers[cx.direction.index()].gap(len, cx.pools);
        self.streams[cx.direction.index()] = Stream::default();
        Step::Continue
    }

    fn between_messages(&self, direction: Direction) -> bool {
        self.framers[direction.index()].between_messages()
    }

    fn reset(&mut self, pools: &mut Pools) {
        self.framers.iter_mut().for_each(|framer| framer.reset(pools));
        self.streams = Default::default();
    }
}

impl Stream {
    fn read_head(&mut self, bytes: &[u8]) {
        while !self.head_ended
            && let Some(end) = memchr::memchr(b'\n', &bytes[self.read..])
        {
            let line = &bytes[self.read..][..end];
            self.read += end + 1;
            self.head_ended = matches!(line, b"" | b"\r");
            if let Some((SipContentLength, value)) = header(line) {
                self.body_len = number(value).unwrap_or(0);
            }
        }
    }
}

impl Messages for Stream {
    fn head(&mut self, bytes: &[u8], cx: &mut Context<'_>) -> Frame {
        if bytes.first().is_some_and(u8::is_ascii_whitespace) {
            return Frame::Parsed { head: 1, body: 0 };
        }
        self.read_head(bytes.get(..MAX_LEN).unwrap_or(bytes));
        if !self.head_ended && bytes.len() < MAX_LEN {
            return Frame::NeedLine(MAX_LEN);
        } else if !self.head_ended {
            give(&bytes[..MAX_LEN], MAX_LEN, cx);
            return Frame::Stop(Step::Lost(Limit::Oversized));
        }
        let head = self.read + self.body_len.min(MAX_LEN);
        let Some(message) = bytes.get(..head) else { return Frame::Need(head) };
        give(message, self.read, cx);
        let body = std::mem::take(self).body_len.saturating_sub(MAX_LEN);
        if body != 0 {
            cx.sink.limit(Limit::Oversized, body);
        }
        Frame::Parsed { head, body }
    }

    fn find_start(&self, segment: &[u8]) -> Option<usize> {
        memchr::memmem::find(split_at_byte(segment, b'\n').0, b"SIP/2.0").map(|_| 0)
    }
}

fn header(line: &[u8]) -> Option<(Field, &[u8])> {
    let (name, value) = split_at_byte(line, b':');
    let is = |known: &str| name.trim_ascii_end().eq_ignore_ascii_case(known.as_bytes());
    let &(.., field) = HEADERS.iter().find(|(full, compact, _)| is(full) || is(compact))?;
    Some((field, value.trim_ascii()))
}

fn give(message: &[u8], head_len: usize, cx: &mut Context<'_>) {
    let (head, body) = message.split_at(head_len);
    let (line, headers) = split_at_byte(head, b'\n');
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let (first, rest) = split_at_byte(line, b' ');
    let (second, third) = split_at_byte(rest.trim_ascii_start(), b' ');
    let fields = match first {
        [b'S', b'I', b'P', b'/', ..] => [SipResponseLine, SipProtocol, SipStatCode, SipStatMsg],
        _ if third.trim_ascii_start().starts_with(b"SIP/") => {
            [SipRequestLine, SipMethod, SipUri, SipProtocol]
        }
        _ => return cx.sink.limit(Limit::Malformed, message.len()),
    };
    let tx = cx.sink.begin();
    let values = [line, first, second, third.trim_ascii_start(), headers, body];
    for (field, value) in fields.into_iter().chain([SipHeader, SipBody]).zip(values) {
        // Either end may call the other, but rules see only a client's requests.
        if field.direction().is_none_or(|direction| direction == cx.direction) {
            cx.sink.field(tx, field, value);
        }
    }
    if cx.wants_any(&HEADERS.map(|(.., field)| field)) {
        for (field, value) in headers.split(|&byte| byte == b'\n').filter_map(header) {
            cx.sink.field(tx, field, value);
        }
    }
    cx.sink.end_message(tx);
    cx.sink.end(tx);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{DOWN, Script, UP, any_segmentation, play, survives_mutation};

    const CALL: &Script<'_> = &[
        (UP, b"\r\n\r\n"),
        (UP, b"OPTIONS sip:b@x SIP/2.0\r\nv: one\r\nVIA : two \r\nl: 5\r\n\r\nv=0\r\n"),
        (DOWN, b"SIP/2.0 486 Busy Here\nFrom: a\n\n"),
        (UP, b"ACK sip:b@x SIP/2.0\r\n\r\n"),
    ];

    #[test]
    fn gives_the_same_fields_over_udp_and_tcp() {
        let seen = any_segmentation(5080, CALL);
        assert_eq!(seen.transactions, play(Transport::Udp, 5080, CALL).transactions);
        assert_eq!(seen.text(SipMethod), ["OPTIONS", "ACK"]);
        assert_eq!(seen.text(SipUri), ["sip:b@x"; 2]);
        assert_eq!(seen.text(SipProtocol), ["SIP/2.0"; 3]);
        assert_eq!(seen.text(SipRequestLine)[1], "ACK sip:b@x SIP/2.0");
        assert_eq!(seen.text(SipResponseLine), ["SIP/2.0 486 Busy Here"]);
        assert_eq!([seen.text(SipStatCode), seen.text(SipStatMsg)], [["486"], ["Busy Here"]]);
        assert_eq!(seen.text(SipVia), ["one", "two"]);
        assert_eq!(seen.text(SipHeader)[1], "From: a\n\n");
        assert_eq!(seen.text(SipBody), ["v=0\r\n", "", ""]);
    }

    #[test]
    fn steps_over_the_end_of_a_long_body() {
        let long = format!("INFO sip:a SIP/2.0\nl: 70000\n\n{}", "x".repeat(70_000));
        let seen = any_segmentation(5060, &[(UP, long.as_bytes()), CALL[3]]);
        assert_eq!(seen.text(SipMethod), ["INFO", "ACK"]);
        assert_eq!(
            (seen.bytes(SipBody)[0].len(), &seen.limits[..]),
            (MAX_LEN, &[Limit::Oversized][..])
        );
    }

    #[test]
    fn survives_damage() {
        survives_mutation(Transport::Tcp, 5060, CALL);
        survives_mutation(Transport::Udp, 5060, CALL);
    }
}
