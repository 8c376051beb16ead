//! Keywords about a TLS handshake and its certificate.

use ngfwd_protocols::Field;
use time::{Date, Month};

use super::application::{among, choices, contains, number};
use super::{Keyword, bounds, no_value};
use crate::load::Parsed;
use crate::load::draft::Draft;
use crate::load::syntax::{decimal, negation, one_of};
use crate::rule::{Bounds, Op};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("tls.subject", |draft, value| contains(draft, Field::TlsCertSubject, value, false)),
    ("tls.issuerdn", |draft, value| contains(draft, Field::TlsCertIssuer, value, false)),
    ("tls.fingerprint", |draft, value| contains(draft, Field::TlsCertFingerprint, value, true)),
    ("tls.cert_chain_len", |draft, value| number(draft, Field::TlsCertChainLen, value)),
    ("tls.version", version),
    ("ssl_version", version),
    ("ssl_state", state),
    ("tls_cert_notbefore", |draft, value| date(draft, Field::TlsCertNotBefore, value)),
    ("tls_cert_notafter", |draft, value| date(draft, Field::TlsCertNotAfter, value)),
    ("tls_cert_expired", |draft, value| {
        no_value(value).map(|()| draft.require(Field::TlsCertNotAfter, Op::IsPast(true)))
    }),
    ("tls_cert_valid", |draft, value| {
        no_value(value).map(|()| draft.require(Field::TlsCertNotAfter, Op::IsPast(false)))
    }),
];

fn version(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let names = ["sslv2", "sslv3", "1.0", "1.1", "1.2", "1.3"];
    let numbers = ["0x0002", "0x0300", "0x0301", "0x0302", "0x0303", "0x0304"];
    let known: Vec<_> = names.into_iter().chain(numbers).zip(names.into_iter().cycle()).collect();
    let (words, negated) = choices(value)?;
    let versions: Parsed<Vec<_>> = words
        .iter()
        .map(|word| one_of(word.to_ascii_lowercase().trim_start_matches("tls"), &known))
        .collect();
    among(draft, Field::TlsVersion, versions?, negated)
}

/// Any of the alternatives may hold, so a negated one stands for every other state.
fn state(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let known = ["client_hello", "server_hello", "client_keyx", "server_keyx"].map(|s| (s, s));
    let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
    for (negated, word) in value.split([',', '|']).map(str::trim).map(negation) {
        if negated { &mut unwanted } else { &mut wanted }.push(one_of(word, &known)?);
    }
    if !unwanted.is_empty() {
        wanted.extend(known.iter().map(|state| state.0).filter(|state| !unwanted.contains(state)));
    }
    among(draft, Field::TlsState, wanted, false)
}

/// A comparison with a date, or a range that includes its ends.
fn date(draft: &mut Draft<'_>, field: Field, value: &str) -> Parsed {
    let bounds = match value.split_once("<>") {
        Some((first, last)) => Bounds::between(unix_time(first)?, unix_time(last)?),
        None => {
            let (sign, date) =
                value.split_at(value.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
            bounds::parse(&format!("{sign}{}", unix_time(date)?), true)?
        }
    };
    draft.require(field, Op::Number([bounds].into()));
    Ok(())
}

/// Unix seconds, or `2025-01-31T23:59:59` in UTC, cut off after any part.
fn unix_time(text: &str) -> Parsed<u64> {
    let text = text.trim();
    if let Some(seconds) = text.parse().ok().filter(|_| text.len() != 4) {
        return Ok(seconds);
    }
    let parts: Vec<_> = text.split(['-', 'T', ' ', ':']).collect();
    let part = |at: usize, default: u8| parts.get(at).map_or(Ok(default), |part| decimal(part));
    let (year, month, day) = (decimal(parts[0])?, part(1, 1)?, part(2, 1)?);
    let (hour, minute, second) = (part(3, 0)?, part(4, 0)?, part(5, 0)?);
    Month::try_from(month)
        .and_then(|month| {
            Date::from_calendar_date(year, month, day)?.with_hms(hour, minute, second)
        })
        .ok()
        .filter(|_| parts.len() <= 6)
        .and_then(|time| time.as_utc().unix_timestamp().try_into().ok())
        .ok_or_else(|| format!("`{text}` is not a date since 1970"))
}
