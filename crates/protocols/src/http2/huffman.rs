//! HPACK's Huffman code (RFC 7541, appendix B). It is canonical, so the lengths define it.

const SYMBOLS: usize = 257;
const SHORTEST: usize = 5;
const LONGEST: usize = 30;

#[rustfmt::skip]
const LENGTHS: [u8; SYMBOLS] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
    28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
     6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
     5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
    13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
     7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
    15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
     6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
    20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
    22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
    21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
    19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
    20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
    30,
];

struct Code {
    /// In the order of their codes.
    symbols: [u16; SYMBOLS],
    /// For each length, its first code and that code's place in `symbols`.
    first: [(u32, usize); LONGEST + 1],
    /// For each length, one more than its last code.
    end: [u32; LONGEST + 1],
}

static CODE: Code = {
    let mut code =
        Code { symbols: [0; SYMBOLS], first: [(0, 0); LONGEST + 1], end: [0; LONGEST + 1] };
    let (mut length, mut next, mut place) = (SHORTEST, 0, 0);
    while length <= LONGEST {
        code.first[length] = (next, place);
        let mut symbol = 0;
        while symbol < SYMBOLS {
            if LENGTHS[symbol] as usize == length {
                code.symbols[place] = symbol as u16;
                (next, place) = (next + 1, place + 1);
            }
            symbol += 1;
        }
        code.end[length] = next;
        (length, next) = (length + 1, next << 1);
    }
    code
};

/// Appends the decoded string. Fails on the end-of-string symbol.
pub(super) fn decode(input: &[u8], out: &mut Vec<u8>) -> Option<()> {
    // The unread bits, at the top of the word.
    let (mut bits, mut count) = (0u64, 0);
    let mut input = input.iter();
    loop {
        while count <= 56
            && let Some(&byte) = input.next()
        {
            (bits, count) = (bits | u64::from(byte) << (56 - count), count + 8);
        }
        let prefix = |length: usize| (bits >> (64 - length)) as u32;
        let Some(length) = (SHORTEST..=LONGEST.min(count)).find(|&n| prefix(n) < CODE.end[n])
        else {
            return Some(());
        };
        let (first, place) = CODE.first[length];
        out.push(CODE.symbols[place + (prefix(length) - first) as usize].try_into().ok()?);
        (bits, count) = (bits << length, count - length);
    }
}
