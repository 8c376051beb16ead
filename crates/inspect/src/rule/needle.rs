//! Search for one literal, with or without case, in 24 bytes of state: a rule set has 100,000.

use wide::u8x16;

/// From here on it pays to set up memchr's searcher, whose vectors are wider.
const LONG_HAYSTACK: usize = 768;

/// Roughly the bits of surprise in seeing `byte` in network traffic.
pub(crate) fn rarity(byte: u8) -> u32 {
    const TABLE: [u8; 256] = {
        let (mut table, mut byte) = ([0; 256], 0);
        while byte < table.len() {
            table[byte] = estimate(byte as u8);
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)].into()
}

const fn estimate(byte: u8) -> u8 {
    match byte {
        0 => 2,
        b' ' | b'e' | b't' | b'a' | b'i' | b'o' | b'n' | b'r' | b's' => 3,
        b'j' | b'k' | b'q' | b'w' | b'x' | b'z' => 6,
        b'a'..=b'z' | b'\r' | b'\n' | b'"' | b'.' | b'/' | b'=' | b'<' | b'>' | b'0' | 1 | 0xff => {
            4
        }
        b'1'..=b'9' | b'\t' | b',' | b':' | b';' | b'-' | b'(' | b')' | b'\'' => 5,
        b' '..=b'~' | 2..=8 => 6,
        _ => 8,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Needle {
    /// Never empty; in lower case if `nocase`.
    bytes: Box<[u8]>,
    nocase: bool,
    /// Where the two rarest bytes are. Sixteen positions at a time are tested for both.
    rare: [u16; 2],
}

impl Needle {
    /// `None` when `bytes` is empty.
    pub(crate) fn new(bytes: Vec<u8>) -> Option<Self> {
        let positions = || bytes.iter().copied().zip(0..u16::MAX);
        let (rarest, first) = positions().max_by_key(|&(byte, _)| rarity(byte))?;
        let (_, second) =
            positions().max_by_key(|&(byte, at)| (at != first, byte != rarest, rarity(byte)))?;
        Some(Self { bytes: bytes.into(), nocase: false, rare: [first, second] })
    }

    pub(crate) fn ignore_case(&mut self) {
        self.bytes.make_ascii_lowercase();
        self.nocase = self.bytes.iter().any(u8::is_ascii_alphabetic);
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn nocase(&self) -> bool {
        self.nocase
    }

    /// Where the first occurrence starts. Adds an estimate of the nanoseconds taken to `work`.
    pub(crate) fn find(&self, haystack: &[u8], work: &mut u64) -> Option<usize> {
        let starts = (haystack.len() + 1).checked_sub(self.len())?;
        if !self.nocase && haystack.len() >= LONG_HAYSTACK {
            let found = memchr::memmem::find(haystack, &self.bytes);
            *work += (50 + found.unwrap_or(starts) / 16) as u64;
            return found;
        }
        let (first, second) = (self.column(0, haystack, starts), self.column(1, haystack, starts));
        let mut compared = 0;
        let mut check = |block: usize, mut hits: u32| {
            while hits != 0 {
                let start = block + hits.trailing_zeros() as usize;
                let there = &haystack[start..start + self.len()];
                compared += 1;
                if if self.nocase {
                    there.eq_ignore_ascii_case(&self.bytes)
                } else {
                    *there == *self.bytes
                } {
                    return Some(start);
                }
                hits &= hits - 1;
            }
            None
        };
        let found = if starts < 16 {
            check(
                0,
                (0..starts)
                    .fold(0, |hits, at| hits | u32::from(first.is_at(at) & second.is_at(at)) << at),
            )
        } else {
            let hits = |at: usize| first.sixteen(at) & second.sixteen(at);
            let mut at = 0;
            loop {
                let wide = first.bytes[at..]
                    .as_chunks::<64>()
                    .0
                    .iter()
                    .zip(second.bytes[at..].as_chunks::<64>().0);
                let is_clear = |(a, b): &(&[u8; 64], &[u8; 64])| {
                    let pairs = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
                    pairs
                        .fold(u8x16::splat(0), |any, (&a, &b)| any | first.test(a) & second.test(b))
                        .to_bitmask()
                        == 0
                };
                at += 64 * wide.take_while(is_clear).count();
                // The last block overlaps the one before it.
                let mut blocks =
                    (at..starts).step_by(16).take(4).map(|block| block.min(starts - 16));
                let found = blocks.find_map(|block| check(block, hits(block).to_bitmask()));
                at += 64;
                if found.is_some() || at >= starts {
                    break found;
                }
            }
        };
        *work += (10 + found.unwrap_or(starts) / 16 + compared * (4 + self.len() / 16)) as u64;
        found
    }

    #[inline(always)]
    fn column<'a>(&self, which: usize, haystack: &'a [u8], starts: usize) -> Column<'a> {
        let at = usize::from(self.rare[which]);
        let fold = if self.nocase && self.bytes[at].is_ascii_alphabetic() { 0x20 } else { 0 };
        Column { bytes: &haystack[at..][..starts], fold, wanted: self.bytes[at] }
    }
}

/// For each place where the needle could start, the byte that one of its rare ones would meet.
struct Column<'a> {
    bytes: &'a [u8],
    fold: u8,
    wanted: u8,
}

impl Column<'_> {
    #[inline(always)]
    fn is_at(&self, at: usize) -> bool {
        self.bytes[at] | self.fold == self.wanted
    }

    #[inline(always)]
    fn sixteen(&self, at: usize) -> u8x16 {
        self.test(self.bytes[at..at + 16].as_chunks::<16>().0[0])
    }

    #[inline(always)]
    fn test(&self, bytes: [u8; 16]) -> u8x16 {
        (u8x16::from(bytes) | u8x16::splat(self.fold)).simd_eq(u8x16::splat(self.wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_plain_search_finds() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..5000 {
            let mut text = |lengths| -> Vec<u8> {
                (0..random.usize(lengths)).map(|_| b"aAb\0 @`"[random.usize(..7)]).collect()
            };
            let (bytes, haystack, nocase) =
                (text(1..5), text(0..if round % 50 < 2 { 2000 } else { 200 }), round % 2 == 0);
            let mut needle = Needle::new(bytes.clone()).unwrap();
            if nocase {
                needle.ignore_case();
            }
            let equal =
                |there: &[u8]| there == bytes || nocase && there.eq_ignore_ascii_case(&bytes);
            assert_eq!(
                needle.find(&haystack, &mut 0),
                haystack.windows(bytes.len()).position(equal)
            );
        }
    }
}
