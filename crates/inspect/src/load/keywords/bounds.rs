//! Comparisons with numbers: `5`, `!5`, `<=5`, `1<>9` and the like.

use crate::load::{Dialect, Parsed, syntax};
use crate::rule::Bounds;

/// `inclusive` says whether `a<>b` and `a-b` include their ends, on which dialects differ.
pub(super) fn parse(text: &str, inclusive: bool) -> Parsed<Bounds> {
    let text = syntax::unquoted(text.trim());
    let range =
        ["<=>", "<>", "-"].into_iter().find_map(|sign| Some((sign, text.split_once(sign)?)));
    let at = text.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    let (min, max, negated) = if let Some((sign, (low, high))) = range {
        let margin = u64::from(!inclusive && sign != "<=>");
        let (negated, low) = syntax::negation(low);
        (amount(low)?.checked_add(margin), amount(high)?.checked_sub(margin), negated)
    } else {
        let value = amount(&text[at..])?;
        match text[..at].trim() {
            "" | "=" | "==" => (Some(value), Some(value), false),
            "!" | "!=" => (Some(value), Some(value), true),
            "<" => (Some(0), value.checked_sub(1), false),
            "<=" => (Some(0), Some(value), false),
            ">" => (value.checked_add(1), Some(u64::MAX), false),
            ">=" => (Some(value), Some(u64::MAX), false),
            other => return Err(format!("`{other}` is not a comparison")),
        }
    };
    let bounds =
        min.zip(max).filter(|(min, max)| min <= max).map(|(min, max)| Bounds { min, max, negated });
    bounds.ok_or_else(|| format!("no number satisfies `{text}`"))
}

/// For sizes, whose ranges include their ends only in Snort 2.
pub(super) fn parse_size(text: &str, dialect: Dialect) -> Parsed<Bounds> {
    parse(text, dialect == Dialect::Snort2)
}

/// A number, perhaps with a binary unit.
fn amount(text: &str) -> Parsed<u64> {
    let text = text.trim().to_ascii_lowercase();
    let units = [("kb", 10), ("kib", 10), ("mb", 20), ("mib", 20), ("gb", 30), ("gib", 30)];
    let unit = units.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = unit.unwrap_or((&text, 0));
    Ok(syntax::number::<u64>(digits)?.saturating_mul(1 << shift))
}
