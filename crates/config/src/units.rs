//! Quantities: a bare number, or text with a unit.

use std::time::Duration;

use crate::document::Value;
use crate::error::Checked;

const SECONDS: &[(&str, u64)] = &[("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)];

const MILLISECONDS: &[(&str, u64)] = &[("", 1000), ("ms", 1), ("s", 1000), ("m", 60_000)];

/// "kb" and "mb" are powers of two, as they are in Suricata's configuration.
const BYTES: &[(&str, u64)] = &[
    ("", 1),
    ("b", 1),
    ("kib", 1 << 10),
    ("kb", 1 << 10),
    ("mib", 1 << 20),
    ("mb", 1 << 20),
    ("gib", 1 << 30),
    ("gb", 1 << 30),
];

pub(crate) fn timeout(value: Value<'_>) -> Checked<Duration> {
    quantity(value, SECONDS)
        .filter(|seconds| (1..=7 * 86_400).contains(seconds))
        .map(Duration::from_secs)
        .ok_or_else(|| value.expected(r#"a time from "1s" to "7d", such as 90, "5m" or "2h""#))
}

pub(crate) fn interval(value: Value<'_>, least_ms: u64) -> Checked<Duration> {
    let expected = || format!(r#"a time from "{least_ms}ms" to "10m", such as 2 or "500ms""#);
    quantity(value, MILLISECONDS)
        .filter(|milliseconds| (least_ms..=600_000).contains(milliseconds))
        .map(Duration::from_millis)
        .ok_or_else(|| value.expected(&expected()))
}

pub(crate) fn depth(value: Value<'_>) -> Checked<u64> {
    if value.text().is_ok_and(|text| text.eq_ignore_ascii_case("unlimited")) {
        return Ok(u64::MAX);
    }
    // Zero is refused because it means "all" to some engines and "nothing" to others.
    quantity(value, BYTES).filter(|&bytes| bytes > 0).ok_or_else(|| {
        value.expected(r#"a size above zero, such as 4096 or "1MiB", or "unlimited""#)
    })
}

pub(crate) fn memory(value: Value<'_>) -> Checked<u64> {
    quantity(value, BYTES)
        .filter(|&bytes| bytes >= 1 << 20)
        .ok_or_else(|| value.expected(r#"a size of at least "1MiB""#))
}

fn quantity(value: Value<'_>, units: &[(&str, u64)]) -> Option<u64> {
    let text = match value.text() {
        Ok(text) => text.to_owned(),
        Err(_) => value.number(0..=u64::MAX).ok()?.to_string(),
    };
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let (_, scale) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    number.parse::<u64>().ok()?.checked_mul(*scale)
}
