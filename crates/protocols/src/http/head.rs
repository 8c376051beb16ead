//! What the start line and headers of an HTTP/1.x message decide: its transaction and its body.

use ngfwd_wire::Direction::{ToClient, ToServer};

use super::body::uploads;
use super::fields;
use super::framing::Framing;
use super::start_line::{split, status_code};
use super::{Exchange, Http, Method, State};
use crate::headers::{Headers, Known};
use crate::parser::Context;
use crate::{Buffer, Field, Limit, Protocol, Tx};

/// Requests that await a response. With one more, the newest is no longer waited for, which
/// keeps the others paired.
const MAX_PIPELINED: usize = 128;

/// What follows a head.
enum Next {
    Nothing,
    Body(Framing),
    /// No body should, but what comes before the next start line is taken for one.
    Undeclared,
    FinalResponse,
    Switch(Option<Protocol>),
}

impl Http {
    pub(super) fn begin_message(&mut self, line: &[u8], cx: &mut Context<'_>) {
        // Stray bytes and informational responses have not answered the request.
        let awaited = self.exchanges.front().map(|first| first.tx);
        if cx.direction == ToClient && !self.side(cx).headed && self.side(cx).tx == awaited {
            self.side(cx).body.end(false, cx);
        } else {
            self.end_message(true, cx);
        }
        let tx = match cx.direction {
            ToServer => self.request_line(line, cx),
            ToClient => self.status_line(line, cx),
        };
        let side = self.side(cx);
        side.line.extend(line, &mut cx.pools.buffers);
        (side.state, side.tx, side.lost) = (State::Headers, Some(tx), false);
    }

    fn request_line(&mut self, line: &[u8], cx: &mut Context<'_>) -> Tx {
        let tx = cx.sink.begin();
        let [method, target, protocol] = split(line);
        cx.sink.field(tx, Field::HttpRequestLine, line);
        cx.sink.field(tx, Field::HttpMethod, method);
        let mut path = Buffer::default();
        if !target.is_empty() {
            path = fields::target(tx, method, target, cx);
        }
        if protocol.is_empty() {
            cx.give_anomaly(tx, "http.request_line_missing_protocol");
        } else {
            cx.sink.field(tx, Field::HttpProtocol, protocol);
        }
        if !line.starts_with(method) {
            cx.give_anomaly(tx, "http.request_line_leading_whitespace");
        }
        if let Some(mut newest) = self.exchanges.remove(MAX_PIPELINED - 1) {
            newest.path.release(&mut cx.pools.buffers);
            cx.sink.end(newest.tx);
            cx.sink.limit(Limit::Oversized, 0);
        }
        let method = match method {
            b"HEAD" => Method::Head,
            b"CONNECT" => Method::Connect,
            _ => Method::Other,
        };
        self.exchanges.push_back(Exchange { tx, method, path });
        tx
    }

    /// The transaction that the next response belongs to.
    pub(super) fn answered(&mut self, cx: &mut Context<'_>) -> Tx {
        self.exchanges.front().map(|first| first.tx).unwrap_or_else(|| {
            let tx = cx.sink.begin();
            cx.give_anomaly(tx, "http.unable_to_match_response_to_request");
            tx
        })
    }

    fn status_line(&mut self, line: &[u8], cx: &mut Context<'_>) -> Tx {
        let tx = self.answered(cx);
        let code = status_code(split(line)[1]);
        if code.is_none() {
            cx.give_anomaly(tx, "http.response_invalid_status");
        }
        if !is_informational(code) {
            status_fields(tx, line, cx);
        }
        // A client that is refused may send its body all the same, or its next request.
        let client = &mut self.sides[ToServer.index()];
        let waits = client.expects && matches!(client.state, State::Body(_));
        if waits && client.tx == Some(tx) && matches!(code, Some(400..500)) {
            client.state = State::StartLine;
        }
        tx
    }

    /// Takes a block of headers or trailers. Says what follows, if that is no longer HTTP/1.x.
    pub(super) fn headers(
        &mut self,
        block: &[u8],
        cx: &mut Context<'_>,
    ) -> Option<Option<Protocol>> {
        let side = self.side(cx);
        let tx = side.tx?;
        let mut headers = Headers::borrow(cx.pools);
        headers.parse(block, cx.direction == ToClient);
        let mut line = std::mem::take(&mut side.line);
        let trailers = side.state == State::Trailers;
        if !trailers || !headers.text().is_empty() {
            cx.sink.field(tx, Field::HttpHeaderRaw, block);
        }
        let next = match cx.direction {
            _ if trailers => {
                if !headers.text().is_empty() {
                    fields::header_lines(tx, &headers, cx);
                }
                Next::Nothing
            }
            ToServer => request(tx, &line, &headers, cx),
            ToClient => {
                let method = self.exchange(tx).map_or(Method::Other, |request| request.method);
                response(tx, &line, method, &headers, cx)
            }
        };
        let is_file = cx.direction == ToClient || uploads(split(&line)[0]);
        self.side(cx).headed = !matches!(next, Next::FinalResponse);
        match next {
            Next::Nothing | Next::Switch(_) | Next::Body(Framing::Length(0)) => {
                self.end_message(true, cx);
            }
            Next::Body(framing) => {
                self.begin_body(tx, &headers, is_file, cx);
                self.side(cx).state = State::Body(framing);
                self.side(cx).expects = headers.begins(Known::Expect, "100-continue");
            }
            Next::Undeclared => {
                self.begin_body(tx, &headers, is_file, cx);
                self.side(cx).state = State::StartLine;
            }
            Next::FinalResponse => self.side(cx).state = State::StartLine,
        }
        line.release(&mut cx.pools.buffers);
        cx.pools.headers.give(headers);
        if let Next::Switch(to) = next { Some(to) } else { None }
    }

    fn exchange(&self, tx: Tx) -> Option<&Exchange> {
        [self.exchanges.front(), self.exchanges.back()].into_iter().flatten().find(|e| e.tx == tx)
    }

    pub(super) fn begin_body(
        &mut self,
        tx: Tx,
        headers: &Headers,
        is_file: bool,
        cx: &mut Context<'_>,
    ) {
        let mut body = std::mem::take(&mut self.side(cx).body);
        let path = self.exchange(tx).map_or(&[][..], |exchange| &exchange.path);
        body.begin(tx, headers, is_file.then_some(path), cx);
        self.side(cx).body = body;
    }
}

fn request(tx: Tx, line: &[u8], headers: &Headers, cx: &mut Context<'_>) -> Next {
    let [method, target, protocol] = split(line);
    fields::head(tx, &[line], headers, cx);
    fields::request(tx, method, target, headers, cx);
    if protocol == b"HTTP/1.1" && headers.get(Known::Host).is_none() {
        cx.give_anomaly(tx, "http.missing_host_header");
    }
    match Framing::declared(tx, headers, cx) {
        Some(framing) => Next::Body(framing),
        None if uploads(method) => Next::Undeclared,
        None => Next::Nothing,
    }
}

fn response(tx: Tx, line: &[u8], method: Method, headers: &Headers, cx: &mut Context<'_>) -> Next {
    let code = status_code(split(line)[1]);
    let framing = Framing::declared(tx, headers, cx);
    let declares_data = !matches!(framing, None | Some(Framing::Length(0)));
    if is_informational(code) {
        if !declares_data {
            return Next::FinalResponse;
        }
        status_fields(tx, line, cx);
    }
    fields::head(tx, &[line], headers, cx);
    match (code, method) {
        (Some(101), _) if !declares_data => {
            Next::Switch(headers.begins(Known::Upgrade, "h2c").then_some(Protocol::Http2))
        }
        (Some(200..300), Method::Connect) => Next::Switch(None),
        (_, Method::Head) => Next::Nothing,
        (Some(100..200 | 204 | 304), _) if declares_data => Next::Undeclared,
        (Some(100..200 | 204 | 304), _) => Next::Nothing,
        _ => Next::Body(framing.unwrap_or(Framing::UntilClose)),
    }
}

/// A transaction's status is that of its final response, which follows such a one.
fn is_informational(code: Option<u64>) -> bool {
    matches!(code, Some(100 | 102..200))
}

fn status_fields(tx: Tx, line: &[u8], cx: &mut Context<'_>) {
    cx.sink.field(tx, Field::HttpResponseLine, line);
    let fields = [Field::HttpProtocol, Field::HttpStatCode, Field::HttpStatMsg];
    for (field, word) in fields.into_iter().zip(split(line)) {
        if !word.is_empty() {
            cx.sink.field(tx, field, word);
        }
    }
}
