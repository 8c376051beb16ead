//! The fields of a message's head, for every version of HTTP.

use ngfwd_wire::Direction::{ToClient, ToServer};

use super::uri::{Target, is_valid_authority, split_port};
use crate::headers::{Headers, Known};
use crate::parser::Context;
use crate::text::append;
use crate::{Buffer, Field, Tx};

const REQUEST_VALUES: &[(Known, Field)] = &[
    (Known::UserAgent, Field::HttpUserAgent),
    (Known::Cookie, Field::HttpCookie),
    (Known::Accept, Field::HttpAccept),
    (Known::AcceptEncoding, Field::HttpAcceptEnc),
    (Known::AcceptLanguage, Field::HttpAcceptLang),
    (Known::Referer, Field::HttpReferer),
];
const RESPONSE_VALUES: &[(Known, Field)] = &[
    (Known::SetCookie, Field::HttpCookie),
    (Known::Server, Field::HttpServer),
    (Known::Location, Field::HttpLocation),
];
const COMMON_VALUES: &[(Known, Field)] = &[
    (Known::Connection, Field::HttpConnection),
    (Known::ContentLength, Field::HttpContentLen),
    (Known::ContentType, Field::HttpContentType),
];

/// Raises the request's or the response's name for an anomaly.
pub(super) fn directed_anomaly(tx: Tx, names: [&str; 2], cx: &mut Context<'_>) {
    cx.give_anomaly(tx, names[cx.direction.index()]);
}

/// Gives the URI, and returns its path if files need it for their names.
pub(crate) fn target(tx: Tx, method: &[u8], raw: &[u8], cx: &mut Context<'_>) -> Buffer {
    cx.sink.field(tx, Field::HttpUriRaw, raw);
    let mut path = Buffer::default();
    let wants_path = cx.sink.wants(Field::FileName) || cx.sink.wants(Field::JsData);
    if wants_path || cx.sink.wants(Field::HttpUri) {
        let uri = &mut cx.pools.text;
        let path_len = Target::parse(method, raw).normalise(cx.sink.keeps_letters(), uri);
        cx.sink.field(tx, Field::HttpUri, uri);
        if wants_path {
            path.extend(&uri[..path_len], &mut cx.pools.buffers);
        }
    }
    path
}

/// Gives all that is made from the headers and the pieces of the start `line`.
pub(crate) fn head(tx: Tx, line: &[&[u8]], headers: &Headers, cx: &mut Context<'_>) {
    let values = if cx.direction == ToServer { REQUEST_VALUES } else { RESPONSE_VALUES };
    for &(known, field) in values.iter().chain(COMMON_VALUES) {
        if let Some(value) = headers.get(known) {
            cx.sink.field(tx, field, value);
        }
    }
    header_lines(tx, headers, cx);
    let ending: &[u8] = if headers.text().is_empty() { b"" } else { b"\r\n" };
    cx.give_text(tx, Field::HttpHeaderNames, |out| {
        for name in headers.names() {
            out.extend_from_slice(b"\r\n");
            out.extend_from_slice(name);
        }
        append(out, &[ending, ending]);
    });
    cx.give_text(tx, Field::HttpStart, |out| {
        append(out, line);
        append(out, &[b"\r\n", headers.text(), ending]);
    });
}

/// Gives the fields that trailers have too.
pub(crate) fn header_lines(tx: Tx, headers: &Headers, cx: &mut Context<'_>) {
    let (cookie, each) = match cx.direction {
        ToServer => (Known::Cookie, Field::HttpRequestHeader),
        ToClient => (Known::SetCookie, Field::HttpResponseHeader),
    };
    match headers.around(cookie) {
        Some(rest) => cx.give_text(tx, Field::HttpHeader, |out| append(out, &rest)),
        None => cx.sink.field(tx, Field::HttpHeader, headers.text()),
    }
    if cx.sink.wants(each) {
        headers.lines().for_each(|line| cx.sink.field(tx, each, line));
    }
    let odd = headers.oddities;
    let missing_colon = ["http.request_field_missing_colon", "http.response_field_missing_colon"];
    let folding = ["http.invalid_request_field_folding", "http.invalid_response_field_folding"];
    let repeats = ["http.request_header_repetition", "http.response_header_repetition"];
    let lengths = [
        "http.duplicate_content_length_field_in_request",
        "http.duplicate_content_length_field_in_response",
    ];
    for (seen, names) in [
        (odd.missing_colon, missing_colon),
        (odd.invalid_name, ["http.request_header_invalid", "http.response_header_invalid"]),
        (odd.invalid_folding, folding),
        (odd.many_repeats, repeats),
        (odd.conflicting_length, lengths),
    ] {
        if seen {
            directed_anomaly(tx, names, cx);
        }
    }
}

/// Gives a request's host, which an absolute target decides, and judges its credentials.
pub(crate) fn request(tx: Tx, method: &[u8], uri: &[u8], headers: &Headers, cx: &mut Context<'_>) {
    let header = headers.get(Known::Authority).or(headers.get(Known::Host));
    let absolute = if uri.starts_with(b"/") { None } else { Target::parse(method, uri).authority };
    if let Some(authority) = absolute.or(header) {
        let host = &mut cx.pools.text;
        host.clear();
        host.extend_from_slice(split_port(authority).0);
        host.make_ascii_lowercase();
        if !host.is_empty() {
            cx.sink.field(tx, Field::HttpHost, host);
        }
        cx.sink.field(tx, Field::HttpHostRaw, if absolute.is_some() { host } else { authority });
    }
    if !cx.sink.wants(Field::Anomaly) {
        return;
    }
    if header.is_some_and(|host| !is_valid_authority(host)) {
        cx.give_anomaly(tx, "http.request_header_host_invalid");
    }
    if let Some(absolute) = absolute {
        if !is_valid_authority(absolute) {
            cx.give_anomaly(tx, "http.request_uri_host_invalid");
        }
        if header.is_some_and(|h| !split_port(h).0.eq_ignore_ascii_case(split_port(absolute).0)) {
            cx.give_anomaly(tx, "http.host_header_ambiguous");
        }
    }
    let known = |scheme: &&str| headers.begins(Known::Authorization, scheme);
    if headers.get(Known::Authorization).is_some()
        && !["basic", "digest", "bearer"].iter().any(known)
    {
        cx.give_anomaly(tx, "http.request_auth_unrecognized");
    }
}
