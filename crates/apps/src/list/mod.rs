//! A list of addresses, domains, URLs and files' digests, as threat feeds and web filters publish them.

mod countries;
mod lines;

use std::collections::HashSet;
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ahash::RandomState;

use crate::{Visit, domains_of};

#[derive(Hash)]
enum Key<'a> {
    /// With all that is below it.
    Domain(&'a [u8]),
    Host(&'a [u8]),
    /// A host without `www.`, and the start of a path, in lower case and without a final slash.
    Url(&'a [u8], &'a [u8]),
    Digest(&'a [u8]),
}

#[derive(Default)]
pub struct List {
    /// Once sealed they are sorted, and none overlap.
    ranges: Vec<RangeInclusive<IpAddr>>,
    /// Secret hashes of keys, so a million take 18 MB however long they are.
    names: HashSet<u64, RandomState>,
    has_urls: bool,
    /// Of what it was read from.
    digest: u64,
    /// Lines that were not understood in full, and the number of the first.
    pub skipped: (usize, usize),
    /// Continues a sentence that starts with that first line.
    pub why_skipped: &'static str,
}

impl List {
    /// Text, or with `countries` an MMDB file. An error continues a sentence that starts with the
    /// source, and never quotes it.
    pub fn read(bytes: &[u8], countries: &[String]) -> Result<Self, String> {
        let digest = RandomState::with_seeds(1, 2, 3, 4).hash_one((bytes, countries));
        let mut list = Self { digest, ..Self::default() };
        match countries {
            [] => list.add_lines(&encoding_rs::UTF_8.decode(bytes).0)?,
            _ => list.ranges = countries::ranges(bytes, countries)?,
        }
        list.ranges.sort_unstable_by_key(|range| *range.start());
        list.ranges.dedup_by(|next, kept| {
            let overlaps = next.start() <= kept.end();
            if overlaps {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            overlaps
        });
        list.ranges.shrink_to_fit();
        Ok(list)
    }

    /// Ranges of addresses, and names.
    pub fn sizes(&self) -> [usize; 2] {
        [self.ranges.len(), self.names.len()]
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        let after = self.ranges.partition_point(|range| *range.start() <= address);
        after.checked_sub(1).is_some_and(|at| self.ranges[at].contains(&address))
    }

    pub fn has_visit(&self, Visit { name, path }: &Visit) -> bool {
        let has_url = || {
            let mut path = path.clone();
            fold_case(&mut path);
            // A server may drop or replace what is beyond Latin-1, so an entry may end there too.
            let beyond_latin_1 = path.iter().position(|it| matches!(it, b'?' | 0xc4..));
            let ends = (1..=path.len()).filter(|&end| {
                matches!(path.get(end), None | Some(b'/' | b'?' | b'&' | b';'))
                    || Some(end) == beyond_latin_1
            });
            ends.into_iter().any(|end| self.has(Key::Url(without_www(name), &path[..end])))
        };
        !name.is_empty()
            && (self.has(Key::Host(name))
                || domains_of(name).any(|domain| self.has(Key::Domain(domain)))
                || self.has_urls && has_url())
    }

    /// `digest` is hexadecimal, in lower case.
    pub fn has_digest(&self, digest: &[u8]) -> bool {
        self.has(Key::Digest(digest))
    }

    fn has(&self, key: Key<'_>) -> bool {
        self.names.contains(&self.names.hasher().hash_one(key))
    }

    fn add(&mut self, key: Key<'_>) {
        self.has_urls |= matches!(key, Key::Url(..));
        self.names.insert(self.names.hasher().hash_one(key));
    }
}

/// Bytes that are not UTF-8, as in some queries, are taken for Latin-1.
fn fold_case(mut path: &mut [u8]) {
    path.make_ascii_lowercase();
    while let Some(at) = path.iter().position(|it| !it.is_ascii()) {
        let sequence = path.get(at..at + path[at].leading_ones() as usize).unwrap_or_default();
        let letter = str::from_utf8(sequence).ok().and_then(|it| it.chars().next());
        if let Some(letter) = letter {
            lower_case(letter).encode_utf8(&mut path[at..]);
        } else if matches!(path[at], 0xc0..=0xd6 | 0xd8..=0xde) {
            path[at] |= 0x20;
        }
        path = &mut path[at + letter.map_or(1, char::len_utf8)..];
    }
}

/// Of the same length in UTF-8, so that a path is folded in place.
fn lower_case(letter: char) -> char {
    match letter {
        // Both have the same capital.
        'ς' => 'σ',
        _ => letter
            .to_lowercase()
            .next()
            .filter(|it| it.len_utf8() == letter.len_utf8())
            .unwrap_or(letter),
    }
}

fn without_www(host: &[u8]) -> &[u8] {
    host.strip_prefix(b"www.").unwrap_or(host)
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for List {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "List({:?})", self.sizes())
    }
}
