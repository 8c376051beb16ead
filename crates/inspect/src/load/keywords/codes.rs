//! Keywords about a protocol's numeric codes, which rules may also give by name.

use ngfwd_protocols::Field;

use super::application::number;
use super::{Keyword, bounds};
use crate::load::Parsed;
use crate::load::draft::Draft;
use crate::load::syntax::{negation, one_of};
use crate::rule::{Bounds, Op};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("dns.opcode", |draft, value| code(draft, Field::DnsOpcode, value, DNS_OPCODES)),
    ("dns.rcode", |draft, value| code(draft, Field::DnsRcode, value, DNS_RESPONSE_CODES)),
    ("dns.rrtype", |draft, value| code(draft, Field::DnsQuestionType, value, DNS_TYPES)),
    ("smb.version", |draft, value| number(draft, Field::SmbVersion, value)),
    ("http2.frametype", |draft, value| code(draft, Field::Http2FrameType, value, HTTP2_FRAMES)),
    ("http2.errorcode", |draft, value| code(draft, Field::Http2ErrorCode, value, HTTP2_ERRORS)),
    ("http2.priority", |draft, value| number(draft, Field::Http2Priority, value)),
    ("http2.window", |draft, value| number(draft, Field::Http2Window, value)),
    ("http2.settings", http2_setting),
];

type Names = &'static [(&'static str, u64)];

const DNS_OPCODES: Names =
    &[("query", 0), ("iquery", 1), ("status", 2), ("notify", 4), ("update", 5)];

#[rustfmt::skip]
const DNS_RESPONSE_CODES: Names = &[
    ("noerror", 0), ("formerr", 1), ("servfail", 2), ("nxdomain", 3), ("notimp", 4), ("refused", 5),
    ("yxdomain", 6), ("yxrrset", 7), ("nxrrset", 8), ("notauth", 9), ("notzone", 10),
];

#[rustfmt::skip]
const DNS_TYPES: Names = &[
    ("a", 1), ("ns", 2), ("cname", 5), ("soa", 6), ("null", 10), ("ptr", 12), ("hinfo", 13),
    ("mx", 15), ("txt", 16), ("aaaa", 28), ("srv", 33), ("naptr", 35), ("dname", 39), ("opt", 41),
    ("ds", 43), ("sshfp", 44), ("rrsig", 46), ("nsec", 47), ("dnskey", 48), ("nsec3", 50),
    ("tlsa", 52), ("svcb", 64), ("https", 65), ("tkey", 249), ("tsig", 250), ("ixfr", 251),
    ("axfr", 252), ("any", 255), ("caa", 257),
];

#[rustfmt::skip]
const HTTP2_FRAMES: Names = &[
    ("data", 0), ("headers", 1), ("priority", 2), ("rststream", 3), ("settings", 4),
    ("pushpromise", 5), ("ping", 6), ("goaway", 7), ("windowupdate", 8), ("continuation", 9),
];

#[rustfmt::skip]
const HTTP2_ERRORS: Names = &[
    ("noerror", 0), ("protocolerror", 1), ("internalerror", 2), ("flowcontrolerror", 3),
    ("settingstimeout", 4), ("streamclosed", 5), ("framesizeerror", 6), ("refusedstream", 7),
    ("cancel", 8), ("compressionerror", 9), ("connecterror", 10), ("enhanceyourcalm", 11),
    ("inadequatesecurity", 12), ("http11required", 13),
];

#[rustfmt::skip]
const HTTP2_SETTINGS: Names = &[
    ("settingsheadertablesize", 1), ("settingsenablepush", 2), ("settingsmaxconcurrentstreams", 3),
    ("settingsinitialwindowsize", 4), ("settingsmaxframesize", 5), ("settingsmaxheaderlistsize", 6),
];

/// Names are spelt with and without underscores.
fn named_code(name: &str, names: Names) -> Parsed<u64> {
    one_of(&name.trim().replace('_', ""), names)
}

fn code(draft: &mut Draft<'_>, field: Field, value: &str, names: Names) -> Parsed {
    let (negated, name) = negation(value);
    if !name.starts_with(char::is_alphabetic) {
        return number(draft, field, value);
    }
    let code = named_code(name, names)?;
    draft.require(field, Op::Number([Bounds { negated, ..Bounds::between(code, code) }].into()));
    Ok(())
}

/// A setting's name, and perhaps a comparison with its value.
fn http2_setting(draft: &mut Draft<'_>, text: &str) -> Parsed {
    let (name, comparison) = text.split_at(text.find(['=', '<', '>', '!']).unwrap_or(text.len()));
    let (id, largest) = (named_code(name, HTTP2_SETTINGS)? << 32, u64::from(u32::MAX));
    let Bounds { min, max, negated } = match comparison {
        "" => Bounds::between(0, largest),
        _ => bounds::parse(comparison.strip_prefix('=').unwrap_or(comparison), false)?,
    };
    let (start, end) = (min.min(largest + 1), max.min(largest) + 1);
    let ranges = if negated { [0..start, end..largest + 1] } else { [start..end, 0..0] };
    let ranges = ranges.into_iter().filter(|range| !range.is_empty());
    let choices = ranges.map(|range| Bounds::between(id + range.start, id + range.end - 1));
    draft.require(Field::Http2Setting, Op::Number(choices.collect()));
    Ok(())
}
