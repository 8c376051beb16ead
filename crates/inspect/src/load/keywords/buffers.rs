//! Choosing the buffer that the next keywords read, and transforming it.

use std::collections::HashMap;
use std::sync::LazyLock;

use ngfwd_protocols::{Field, Shape};

use super::{Keyword, content, no_value, unknown_option};
use crate::ffi::pcre::Options;
use crate::load::draft::{Draft, Place};
use crate::load::syntax::{self, named, number, parts, quoted};
use crate::load::{Dialect, Parsed};
use crate::rule::{Bounds, Op, PacketPart, Source, Transform};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("pkt_data", |draft, value| select(draft, Source::Payload, value)),
    ("raw_data", |draft, value| {
        select(draft, Source::Payload, value).map(|()| draft.raw_data = true)
    }),
    ("ipv4.hdr", |draft, value| select(draft, Source::Packet(PacketPart::Ipv4Header), value)),
    ("ipv6.hdr", |draft, value| select(draft, Source::Packet(PacketPart::Ipv6Header), value)),
    ("tcp.hdr", |draft, value| select(draft, Source::Packet(PacketPart::Transport(6)), value)),
    ("udp.hdr", |draft, value| select(draft, Source::Packet(PacketPart::Transport(17)), value)),
    ("icmpv4.hdr", |draft, value| select(draft, Source::Packet(PacketPart::Transport(1)), value)),
    ("icmpv6.hdr", |draft, value| select(draft, Source::Packet(PacketPart::Transport(58)), value)),
    ("ip.src", |draft, value| select(draft, Source::Packet(PacketPart::SourceAddress), value)),
    ("ip.dst", |draft, value| select(draft, Source::Packet(PacketPart::DestinationAddress), value)),
    ("http.response_body", |draft, value| {
        response_body(draft).and_then(|body| select(draft, body, value))
    }),
    ("http_server_body", |draft, _| {
        response_body(draft).and_then(|body| content::move_content(draft, body))
    }),
    ("http_param", parameter),
    ("base64_decode", base64_decode),
    ("base64_data", base64_data),
    ("dotprefix", |draft, value| transform(draft, Transform::DotPrefix, value)),
    ("to_lowercase", |draft, value| transform(draft, Transform::Lowercase, value)),
    ("to_uppercase", |draft, value| transform(draft, Transform::Uppercase, value)),
    ("strip_whitespace", |draft, value| transform(draft, Transform::StripWhitespace, value)),
    ("compress_whitespace", |draft, value| transform(draft, Transform::CompressWhitespace, value)),
    ("url_decode", |draft, value| transform(draft, Transform::UrlDecode, value)),
    ("header_lowercase", |draft, value| transform(draft, Transform::HeaderLowercase, value)),
    ("strip_pseudo_headers", |draft, value| transform(draft, Transform::StripPseudoHeaders, value)),
    ("to_md5", |draft, value| transform(draft, Transform::Md5, value)),
    ("to_sha1", |draft, value| transform(draft, Transform::Sha1, value)),
    ("to_sha256", |draft, value| transform(draft, Transform::Sha256, value)),
    ("xor", xor),
    ("pcrexform", capture),
    ("from_base64", from_base64),
];

/// Modifiers of the content before them, except in Snort 3, where they are sticky.
const MODIFIERS: &[(&str, Field)] = &[
    ("http_uri", Field::HttpUri),
    ("http_raw_uri", Field::HttpUriRaw),
    ("http_method", Field::HttpMethod),
    ("http_header", Field::HttpHeader),
    ("http_raw_header", Field::HttpHeaderRaw),
    ("http_cookie", Field::HttpCookie),
    ("http_raw_cookie", Field::HttpCookie),
    ("http_client_body", Field::HttpRequestBody),
    ("http_stat_code", Field::HttpStatCode),
    ("http_stat_msg", Field::HttpStatMsg),
    ("http_user_agent", Field::HttpUserAgent),
    ("http_host", Field::HttpHost),
    ("http_raw_host", Field::HttpHostRaw),
];

/// Other names of sticky buffers. Each also answers to its own with underscores for dots.
const ALIASES: &[(&str, Field)] = &[
    ("dce_stub_data", Field::DceStubData),
    ("dns.answer.name", Field::DnsAnswerName),
    ("dns.query.name", Field::DnsQuestionName),
    ("http_version", Field::HttpProtocol),
    ("http_raw_request", Field::HttpRequestLine),
    ("http_raw_status", Field::HttpResponseLine),
    ("ssh-hassh", Field::SshHassh),
    ("ssh-hassh-string", Field::SshHasshString),
    ("ssh-hassh-server", Field::SshHasshServer),
    ("ssh-hassh-server-string", Field::SshHasshServerString),
];

/// Expressions that capture a part of a URI, in Snort 3's names.
const URI_PARTS: &[(&str, &str)] = &[
    ("scheme", r"([\w+.-]+)://"),
    ("host", r"[\w+.-]+://(\[[^]]*]|[^:/?#]*)"),
    ("port", r"[\w+.-]+://[^/?#]*:(\d+)"),
    ("fragment", r"[^#]*#(.*)"),
];

static STICKY: LazyLock<HashMap<String, Field>> = LazyLock::new(|| {
    let own = Field::ALL
        .into_iter()
        .flat_map(|f| [(f.name().to_owned(), f), (f.name().replace('.', "_"), f)]);
    own.chain(ALIASES.iter().map(|&(name, field)| (name.to_owned(), field))).collect()
});

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    MODIFIERS.iter().map(|&(name, _)| name).chain(STICKY.keys().map(String::as_str))
}

/// `None` when `keyword` names no field.
pub(super) fn apply(draft: &mut Draft<'_>, keyword: &str, value: &str) -> Option<Parsed> {
    let modifier =
        MODIFIERS.iter().find(|(name, _)| *name == keyword).map(|&(_, field)| Source::Field(field));
    Some(match modifier {
        Some(source) if draft.dialect == Dialect::Snort3 => select(draft, source, value),
        Some(source) => no_value(value).and_then(|()| content::move_content(draft, source)),
        None => select(draft, Source::Field(*STICKY.get(keyword)?), value),
    })
}

fn select(draft: &mut Draft<'_>, source: Source, options: &str) -> Parsed {
    // Snort rewinds the cursor. Suricata carries on where it was, but takes the next of many values.
    let many = source.field().is_some_and(|field| field.shape() == Shape::Many)
        && !matches!(source.field(), Some(Field::HttpHeader | Field::HttpHeaderRaw));
    let decoded = draft
        .steps
        .iter()
        .any(|(place, op)| place.source == source && matches!(op, Op::Base64 { .. }));
    let instance = if draft.is_snort() || many || decoded { draft.steps.len() } else { 0 };
    draft.selected = Some(Place { instance, ..Place::of(source) });
    draft.selected_at = draft.steps.len();
    if draft.dialect != Dialect::Snort3 {
        return no_value(options);
    }
    let (field, normal_form): (_, &[_]) = match source.field() {
        Some(Field::HttpUri) => (Field::HttpUriRaw, &[Transform::SnortUri]),
        Some(Field::HttpHeader) => {
            (Field::HttpHeaderRaw, &[Transform::SnortHeaders, Transform::SnortDecode])
        }
        Some(field @ Field::HttpHeaderRaw) => (field, &[Transform::SnortHeaders]),
        Some(field @ Field::HttpRequestBody) => (field, &[Transform::SnortDecode]),
        Some(field) => (field, &[]),
        None => return no_value(options),
    };
    draft.selected =
        Some(Place { source: Source::Field(field), transforms: normal_form.into(), instance });
    for (name, value) in parts(options).map(named) {
        match (name, source.field()) {
            ("field", Some(Field::HttpHeader | Field::HttpHeaderRaw)) => {
                draft.selected =
                    Some(Place { instance, ..Place::of(Source::Field(Field::HttpHeaderRaw)) });
                transform(draft, Transform::HeaderValue(value.as_bytes().into()), "")?;
            }
            ("path", Some(Field::HttpUri | Field::HttpUriRaw)) => {
                transform(draft, Transform::UriPath, value)?
            }
            ("query", Some(Field::HttpUri | Field::HttpUriRaw)) => {
                transform(draft, Transform::UriQuery, value)?
            }
            ("scheme" | "host" | "port" | "fragment", Some(Field::HttpUri | Field::HttpUriRaw)) => {
                draft.selected =
                    Some(Place { instance, ..Place::of(Source::Field(Field::HttpUriRaw)) });
                capture(draft, &format!("\"^(?|{}|())\"", syntax::one_of(name, URI_PARTS)?))?;
            }
            // A transaction's head stays at hand for as long as its body is inspected.
            ("with_header" | "with_body" | "with_trailer", _) => {}
            _ => return unknown_option(name),
        }
    }
    Ok(())
}

fn response_body(draft: &mut Draft<'_>) -> Parsed<Source> {
    if draft.directions == [true, false] {
        return Err("it does not go with the rule's direction".into());
    }
    draft.directions[0] = false;
    draft.apps = draft.apps.and(crate::rule::Apps::of(Field::HttpMethod.protocols()));
    Ok(Source::Field(Field::FileData))
}

fn transform(draft: &mut Draft<'_>, transform: Transform, value: &str) -> Parsed {
    no_value(value)?;
    let place = draft.selected.as_mut().filter(|place| place.source != Source::Payload);
    place.ok_or("it must follow a sticky buffer")?.transforms.push(transform);
    Ok(())
}

fn xor(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let key = hex::decode(quoted(value)?.0)
        .ok()
        .filter(|key| !key.is_empty())
        .ok_or("the key must be hex bytes")?;
    transform(draft, Transform::Xor(key.into()), "")
}

fn capture(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let regex = draft.symbols.regex(syntax::exact(quoted(value)?.0)?, Options::default(), false)?;
    transform(draft, Transform::Capture(regex), "")
}

fn parameter(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (name, option) = quoted(value)?;
    let nocase = parts(option)
        .map(|option| syntax::one_of(option, &[("nocase", true)]))
        .next()
        .unwrap_or(Ok(false))?;
    select(draft, Source::Field(Field::HttpUriRaw), "")?;
    transform(draft, Transform::Parameter { name: name.as_bytes().into(), nocase }, "")?;
    // Naming a parameter already requires it to be there.
    draft.push(Op::Size { bounds: Bounds::ANY, relative: false }, false);
    Ok(())
}

/// How many characters to decode, from which offset, and whether that is from the cursor.
fn base64_range(value: &str) -> Parsed<(u32, u32, bool)> {
    let mut range = (0, 0, false);
    for (name, value) in parts(value).map(named) {
        match name {
            "bytes" => range.0 = number(value)?,
            "offset" => range.1 = number(value)?,
            "relative" => range.2 = true,
            _ => return unknown_option(name),
        }
    }
    Ok(range)
}

fn from_base64(draft: &mut Draft<'_>, value: &str) -> Parsed {
    match base64_range(value)? {
        (bytes, offset, false) => transform(draft, Transform::FromBase64 { bytes, offset }, ""),
        _ => unknown_option("relative"),
    }
}

fn base64_decode(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (bytes, offset, relative) = base64_range(value)?;
    draft.push(Op::Base64 { bytes, offset, relative }, true);
    Ok(())
}

/// The steps after a decoding, in its section, read what it decoded.
fn base64_data(draft: &mut Draft<'_>, value: &str) -> Parsed {
    no_value(value)?;
    let at = draft.steps.iter().rposition(|(_, op)| matches!(op, Op::Base64 { .. }));
    let at = at.ok_or("it must follow base64_decode")?;
    let (place, decoding) = draft.steps[at].clone();
    if draft.steps[at + 1..].iter().any(|(other, _)| *other == place) {
        if decoding.is_dependent() {
            return Err("it must come straight after a relative base64_decode".into());
        }
        // The steps in between read the bytes as they were.
        draft.steps[at..].rotate_left(1);
    }
    draft.selected = Some(place);
    Ok(())
}
