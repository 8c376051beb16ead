//! The ways to name rules: those of suricata-update and of PulledPork, and `class:`.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use pcre2::bytes::{Regex, RegexBuilder};

use super::outline::Outline;
use super::{Location, Warning};
use crate::load::Parsed;
use crate::load::syntax::{decimal, named};

enum Selector {
    All,
    Ids { gid: u32, sids: RangeInclusive<u32>, rev: Option<u32> },
    Path(Regex),
    Class(String),
    Metadata { key: String, value: String },
    Text(Regex),
}

/// The narrower selector wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Narrowness {
    All,
    Group,
    Range,
    Sid,
}

impl Selector {
    fn parse(item: &str) -> Parsed<Self> {
        if item.starts_with(|c: char| c.is_ascii_digit()) && !item.ends_with(".rules") {
            return ids(item)
                .ok_or_else(|| format!("`{item}` is not a sid, a gid:sid or a rising range"));
        }
        let Some((kind, value)) = item.split_once([':', '|']) else { return Self::bare(item) };
        let value = value.trim();
        match &*kind.trim().to_ascii_lowercase() {
            _ if value.is_empty() => Err(format!("`{item}` needs a value")),
            "re" | "pcre" | "regex" => regex(value, true).map(Self::Text),
            "file" | "group" | "filename" => path("", value),
            "class" | "classtype" => Ok(Self::Class(value.into())),
            "metadata" => match named(value) {
                (_, "") => Err(format!("`{item}` needs a key and a value")),
                (key, value) => Ok(Self::Metadata { key: key.into(), value: value.into() }),
            },
            kind @ ("cve" | "bugtraq" | "nessus" | "url") => {
                let id = pcre2::escape(value.trim_start_matches("CVE-"));
                regex(&format!(r"reference:\s*{kind}\s*,\s*(CVE-)?{id}\s*;"), true).map(Self::Text)
            }
            _ => Err(format!(
                "`{item}` is not a selector: write a sid, or start with file:, class:, metadata: \
                 or re:"
            )),
        }
    }

    /// PulledPork names a file by its category, with or without the publisher.
    fn bare(name: &str) -> Parsed<Self> {
        let is_bulletin = matches!(name.as_bytes(), [b'M', b'S', b'0'..=b'9', _, b'-', ..]);
        match name.split_once('-') {
            _ if name == "*" => Ok(Self::All),
            _ if name.contains(char::is_whitespace) => Err(format!("`{name}` is not a selector")),
            _ if is_bulletin => regex(&pcre2::escape(name), true).map(Self::Text),
            Some(("ET", category)) => path("(emerging-)?", category),
            Some(("VRT", category)) => path("(snort3-)?", category),
            _ => path("(emerging-|snort3-)?", name),
        }
    }

    fn narrowness(&self) -> Narrowness {
        match self {
            Self::All => Narrowness::All,
            Self::Ids { sids, .. } if sids.start() == sids.end() => Narrowness::Sid,
            Self::Ids { .. } => Narrowness::Range,
            _ => Narrowness::Group,
        }
    }

    fn matches(&self, rule: &Outline<'_>) -> Result<bool, pcre2::Error> {
        Ok(match self {
            Self::All => true,
            Self::Ids { gid, sids, rev } => {
                *gid == rule.gid
                    && rule.sid.is_some_and(|sid| sids.contains(&sid))
                    && rev.is_none_or(|rev| rev == rule.rev)
            }
            Self::Path(pattern) => pattern.is_match(rule.file.as_os_str().as_encoded_bytes())?,
            Self::Class(class) => class.eq_ignore_ascii_case(rule.class),
            Self::Metadata { key, value } => rule.has(key, value),
            Self::Text(pattern) => pattern.is_match(rule.text.as_bytes())?,
        })
    }
}

/// `sid`, `gid:sid`, `gid:sid:rev`, or a range whose second end may repeat the gid.
fn ids(item: &str) -> Option<Selector> {
    let numbers = |text: &str| text.split(':').map(decimal).collect::<Parsed<Vec<u32>>>().ok();
    let (first, last) = match item.split_once('-') {
        Some((first, last)) => (numbers(first)?, numbers(last)?),
        None => (numbers(item)?, Vec::new()),
    };
    let (gid, sids, rev) = match (&first[..], &last[..]) {
        (&[sid], []) => (1, sid..=sid, None),
        (&[gid, sid], []) => (gid, sid..=sid, None),
        (&[gid, sid, rev], []) => (gid, sid..=sid, Some(rev)),
        (&[first], &[last]) => (1, first..=last, None),
        (&[gid, first], &[last]) => (gid, first..=last, None),
        (&[gid, first], &[same, last]) if gid == same => (gid, first..=last, None),
        _ => return None,
    };
    (!sids.is_empty()).then_some(Selector::Ids { gid, sids, rev })
}

/// Matches the last components of a path, with or without `.rules`.
fn path(prefix: &str, glob: &str) -> Parsed<Selector> {
    let mut pattern = String::new();
    for character in glob.trim_start_matches("*/").chars() {
        match character {
            '*' => pattern += "[^/]*",
            '?' => pattern += "[^/]",
            '!' if pattern.ends_with('[') => pattern.push('^'),
            '[' | ']' | '-' => pattern.push(character),
            _ => pattern += &pcre2::escape(character.encode_utf8(&mut [0; 4])),
        }
    }
    regex(&format!(r"(^|/){prefix}{pattern}(\.rules)?$"), true).map(Selector::Path)
}

pub(super) fn regex(pattern: &str, caseless: bool) -> Parsed<Regex> {
    let mut builder = RegexBuilder::new();
    builder.caseless(caseless).jit_if_available(true).max_jit_stack_size(Some(1 << 20));
    builder.build(pattern).map_err(|error| format!("`{pattern}`: {error}"))
}

/// Splits a list at its commas. A regular expression may hold commas, so it runs to the end of
/// the line, or to PulledPork's next `pcre:`.
fn items(mut list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    while !list.is_empty() {
        let kind = list.split(':').next().unwrap_or_default().trim().to_ascii_lowercase();
        let end = match &*kind {
            "re" | "regex" => None,
            "pcre" => list.find(",pcre:"),
            _ => list.find(','),
        };
        let (item, rest) = list.split_at(end.unwrap_or(list.len()));
        items.extend(Some(item.trim()).filter(|item| !item.is_empty()));
        list = rest.get(1..).unwrap_or_default().trim_start();
    }
    items
}

/// Selectors, each with what it means for the rules that it matches.
pub(super) struct Selectors<T> {
    entries: Vec<Entry<T>>,
    /// Lists run to thousands of sids, which no rule should have to walk.
    by_sid: HashMap<u32, Vec<usize>>,
    others: Vec<usize>,
}

struct Entry<T> {
    selector: Selector,
    meaning: T,
    text: String,
    at: Location,
    has_matched: bool,
    failure: Option<pcre2::Error>,
}

impl<T: Copy> Selectors<T> {
    pub(super) fn new() -> Self {
        Self { entries: Vec::new(), by_sid: HashMap::new(), others: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds the whole list or none of it.
    pub(super) fn add(&mut self, list: &str, at: &Location, meaning: T) -> Parsed {
        let parsed = items(list).into_iter().map(|item| Ok((item.into(), Selector::parse(item)?)));
        for (text, selector) in parsed.collect::<Parsed<Vec<_>>>()? {
            match &selector {
                Selector::Ids { sids, .. } if selector.narrowness() == Narrowness::Sid => {
                    self.by_sid.entry(*sids.start()).or_default().push(self.entries.len());
                }
                _ => self.others.push(self.entries.len()),
            }
            let (at, has_matched, failure) = (at.clone(), false, None);
            self.entries.push(Entry { selector, meaning, text, at, has_matched, failure });
        }
        Ok(())
    }

    pub(super) fn matching(&mut self, rule: &Outline<'_>) -> Vec<(Narrowness, T)> {
        let own = rule.sid.and_then(|sid| self.by_sid.get(&sid));
        let mut found = Vec::new();
        for &index in own.into_iter().flatten().chain(&self.others) {
            let entry = &mut self.entries[index];
            // An expression that has run away once would do so on every rule.
            match entry.failure.is_none().then(|| entry.selector.matches(rule)) {
                Some(Ok(true)) => {
                    entry.has_matched = true;
                    found.push((entry.selector.narrowness(), entry.meaning));
                }
                Some(Err(error)) => entry.failure = Some(error),
                _ => {}
            }
        }
        found
    }

    pub(super) fn into_warnings(self) -> impl Iterator<Item = Warning> {
        self.entries.into_iter().filter_map(|Entry { text, at, has_matched, failure, .. }| {
            match failure {
                Some(error) => Some(Warning::refusal(at, &format!("`{text}`: {error}"))),
                None if has_matched => None,
                None => Some(Warning::idle(&at, format!("`{text}` matches no rule"))),
            }
        })
    }
}
