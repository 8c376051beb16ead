//! What the dialects have in common: `header (keyword: value; ...)`.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Dialect, Parsed, header};

const MAX_RULE_BYTES: usize = 1 << 20;

/// Each rule's text with the number of its first line. A rule runs on past a final backslash, or
/// until its closing parenthesis or the next rule. A line break stays before indentation that
/// follows a backslash, for [`unfolded`] to settle once the dialect is known.
pub(super) fn rule_lines(text: &str) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    let mut block_end: Option<&str> = None;
    let is_code = move |&(_, line): &(usize, &str)| {
        let line = line.trim_start();
        if line.starts_with("/*") {
            block_end = Some("*/");
        } else if line == "#begin" {
            block_end = Some("#end");
        }
        let commented = block_end.is_some();
        block_end.take_if(|end| line.ends_with(*end));
        !commented && !line.is_empty() && !line.starts_with('#')
    };
    let mut lines = (1..).zip(text.lines().map(str::trim_end)).filter(is_code).peekable();
    std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let (mut rule, mut last) = (Cow::Borrowed(first.trim_start()), first);
        while let Some((_, next)) =
            lines.next_if(|(_, next)| last.ends_with('\\') || !closes(last) && !opens(next))
        {
            let joined = rule.to_mut();
            if last.ends_with('\\') {
                joined.pop();
                joined.extend(next.starts_with(char::is_whitespace).then_some('\n'));
                joined.push_str(next);
            } else {
                joined.push(' ');
                joined.push_str(next.trim_start());
            }
            last = next;
        }
        Some((number, rule))
    })
}

/// Only Snort 2 drops the indentation of a line that follows a backslash.
pub(super) fn unfolded(rule: &str, dialect: Dialect) -> Cow<'_, str> {
    match dialect {
        _ if !rule.contains('\n') => Cow::Borrowed(rule),
        Dialect::Snort2 => Cow::Owned(rule.lines().map(str::trim_start).collect()),
        _ => Cow::Owned(rule.replace('\n', "")),
    }
}

fn opens(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| header::action(word).is_some())
}

fn closes(line: &str) -> bool {
    line.rsplit_once(';').map_or(line, |(_, tail)| tail).trim_start().starts_with(')')
        || line.ends_with(')')
}

/// The sid of a rule that may not parse.
pub(super) fn sid(text: &str) -> Option<u32> {
    options(text.split_once('(')?.1, false)
        .find(|(keyword, _)| keyword.eq_ignore_ascii_case("sid"))?
        .1
        .parse()
        .ok()
}

pub(super) struct Statement<'a> {
    pub(super) header: &'a str,
    pub(super) options: Vec<(&'a str, &'a str)>,
}

impl<'a> Statement<'a> {
    pub(super) fn parse(text: &'a str, dialect: Dialect) -> Parsed<Self> {
        if text.len() > MAX_RULE_BYTES {
            return Err(format!("the rule is longer than {} KiB", MAX_RULE_BYTES >> 10));
        }
        let (header, body) =
            text.split_once('(').ok_or("this is not a rule: it has no options in parentheses")?;
        let mut options: Vec<_> = options(body, dialect == Dialect::Snort3).collect();
        let close = options.iter().position(|(keyword, _)| keyword.starts_with(')'));
        match (close, options.last_mut()) {
            (Some(close), _) => {
                let after = options[close].0[1..].trim_start();
                if !after.starts_with('#') && (!after.is_empty() || close + 1 != options.len()) {
                    return Err("text follows the closing parenthesis".into());
                }
                options.truncate(close);
            }
            // The last semicolon is often left out.
            (None, Some((keyword, value))) => {
                let last = if value.is_empty() { keyword } else { value };
                *last =
                    last.strip_suffix(')').ok_or("the closing parenthesis is missing")?.trim_end();
            }
            (None, None) => return Err("the closing parenthesis is missing".into()),
        }
        Ok(Self { header, options })
    }
}

/// Each keyword with its value. Only in Snort 3 do quotes protect a semicolon.
pub(super) fn options(body: &str, quotes_protect: bool) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = body;
    std::iter::from_fn(move || {
        let (mut end, mut quoted, mut escaped_at) = (rest.len(), false, usize::MAX);
        for at in memchr::memchr3_iter(b';', b'\\', b'"', rest.as_bytes()) {
            match rest.as_bytes()[at] {
                _ if at == escaped_at => {}
                b'\\' => escaped_at = at + 1,
                b'"' => quoted = quotes_protect && !quoted,
                _ if quoted => {}
                _ => {
                    end = at;
                    break;
                }
            }
        }
        let option = (!rest.is_empty()).then_some(&rest[..end])?;
        rest = rest.get(end + 1..).unwrap_or_default();
        let (keyword, value) = option.split_once(':').unwrap_or((option, ""));
        Some((keyword.trim(), value.trim()))
    })
    .filter(|(keyword, value)| !keyword.is_empty() || !value.is_empty())
}

/// The comma-separated parts of a value.
pub(super) fn parts(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|part| !part.is_empty())
}

/// Splits `name value`; the value may be empty.
pub(super) fn named(part: &str) -> (&str, &str) {
    part.split_once(char::is_whitespace).map_or((part, ""), |(name, value)| (name, value.trim()))
}

pub(super) fn negation(value: &str) -> (bool, &str) {
    value.strip_prefix('!').map_or((false, value), |rest| (true, rest.trim_start()))
}

/// What is between the first and last quote, and what follows them.
pub(super) fn quoted(value: &str) -> Parsed<(&str, &str)> {
    let inner = value.strip_prefix('"').and_then(|rest| rest.rsplit_once('"'));
    inner.ok_or_else(|| {
        "the value must be in straight double quotes, with any semicolon as \\;".into()
    })
}

pub(super) fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

pub(super) fn decimal<T: FromStr>(text: &str) -> Parsed<T> {
    unquoted(text.trim())
        .parse()
        .map_err(|_| format!("`{text}` is not a number in the allowed range"))
}

/// Decimal, or hexadecimal after `0x`.
pub(super) fn number<T: TryFrom<i128>>(text: &str) -> Parsed<T> {
    let value = match text.trim().split_at_checked(2) {
        Some(("0x" | "0X", digits)) => i128::from_str_radix(digits, 16).ok(),
        _ => decimal(text).ok(),
    };
    value
        .and_then(|value| T::try_from(value).ok())
        .ok_or_else(|| format!("`{text}` is not a number in the allowed range"))
}

/// The value that `word` has in `table`, whatever its case.
pub(super) fn one_of<T: Copy>(word: &str, table: &[(&str, T)]) -> Parsed<T> {
    table
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word))
        .map(|&(_, value)| value)
        .ok_or_else(|| {
            let names: Vec<_> = table.iter().map(|&(name, _)| name).collect();
            format!("`{word}` is not one of {}", names.join(", "))
        })
}

/// The bytes of a content string: text with backslash escapes and `|hex|` runs.
pub(super) fn content_bytes(text: &str) -> Parsed<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = exact(text)?.bytes();
    while let Some(byte) = rest.next() {
        match byte {
            b'\\' => bytes.push(rest.next().ok_or("it ends in a backslash")?),
            b'|' => {
                let mut high = None;
                loop {
                    match rest.next().ok_or("a run of hex bytes has no closing `|`")? {
                        b'|' if high.is_some() => {
                            return Err("a run of hex bytes has an odd number of digits".into());
                        }
                        b'|' => break,
                        b' ' | b'\t' | b',' => {}
                        digit => {
                            let digit = char::from(digit)
                                .to_digit(16)
                                .ok_or("only hex digits go between `|`")?
                                as u8;
                            match high.take() {
                                Some(high) => bytes.push(high << 4 | digit),
                                None => high = Some(digit),
                            }
                        }
                    }
                }
            }
            _ => bytes.push(byte),
        }
    }
    Ok(bytes)
}

/// Refuses a pattern whose bytes were lost in decoding the file.
pub(super) fn exact(pattern: &str) -> Parsed<&str> {
    if !pattern.is_ascii() && pattern.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it has bytes that are not UTF-8: write them in hex".into());
    }
    Ok(pattern)
}

/// UTF-16 without a byte order mark decodes to text that looks right when it is printed.
pub(super) fn without_nul(text: &str) -> Parsed {
    if text.contains('\0') {
        return Err("it has NUL bytes, as UTF-16 does: save the file as UTF-8".into());
    }
    Ok(())
}
