//! Search for one literal, with or without case, in 24 bytes of state: a rule set has 100,000.

use wide::u8x16;

/// Roughly the bits of surprise in seeing `byte` in network traffic.
pub(crate) fn rarity(byte: u8) -> u32 {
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
        let [(a, a_fold, a_byte), (b, b_fold, b_byte)] = self.rare.map(|at| {
            let byte = self.bytes[usize::from(at)];
            let fold = if self.nocase && byte.is_ascii_alphabetic() { 0x20 } else { 0 };
            (&haystack[usize::from(at)..][..starts], fold, byte)
        });
        let mut compared = 0;
        let mut is_at = |start: usize| {
            compared += 1;
            let there = &haystack[start..start + self.len()];
            if self.nocase {
                there.eq_ignore_ascii_case(&self.bytes)
            } else {
                *there == *self.bytes
            }
        };
        let found = 'search: {
            let blocks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
            for (block, (&a, &b)) in blocks.enumerate() {
                let has = |bytes, fold, byte| {
                    (u8x16::from(bytes) | u8x16::splat(fold)).simd_eq(u8x16::splat(byte))
                };
                let mut hits = (has(a, a_fold, a_byte) & has(b, b_fold, b_byte)).to_bitmask();
                while hits != 0 {
                    let start = block * 16 + hits.trailing_zeros() as usize;
                    if is_at(start) {
                        break 'search Some(start);
                    }
                    hits &= hits - 1;
                }
            }
            (starts & !15..starts)
                .find(|&at| a[at] | a_fold == a_byte && b[at] | b_fold == b_byte && is_at(at))
        };
        *work += (10 + found.unwrap_or(starts) / 16 + compared * (4 + self.len() / 16)) as u64;
        found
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
            let (bytes, haystack, nocase) = (text(1..4), text(0..70), round % 2 == 0);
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
