//! Lines and header blocks of text protocols: used in place when they arrive whole, and otherwise
//! collected without looking at any byte twice.

use std::ops::Deref;

use memchr::{memchr, memchr_iter};

use crate::{Buffer, BufferPool};

/// A line or a block, with its terminator.
pub(crate) struct Gathered<'a> {
    held: Buffer,
    direct: &'a [u8],
    /// The size limit came before the terminator.
    pub(crate) cut: bool,
}

impl Gathered<'_> {
    pub(crate) fn release(mut self, pool: &mut BufferPool) {
        self.held.release(pool);
    }
}

impl Deref for Gathered<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.held.is_empty() { self.direct } else { &self.held }
    }
}

/// Takes bytes from `data` up to the next line feed. `held` keeps an unfinished line.
pub(crate) fn line<'a>(
    held: &mut Buffer,
    data: &mut &'a [u8],
    max: usize,
    pool: &mut BufferPool,
) -> Option<Gathered<'a>> {
    gather(held, data, max, pool, |_, new| memchr(b'\n', new))
}

/// Takes bytes from `data` up to the end of the next empty line.
pub(crate) fn block<'a>(
    held: &mut Buffer,
    data: &mut &'a [u8],
    max: usize,
    pool: &mut BufferPool,
) -> Option<Gathered<'a>> {
    gather(held, data, max, pool, |held, new| {
        memchr_iter(b'\n', new).find(|&at| {
            let mut before = new[..at].iter().rev().chain(held.iter().rev());
            matches!(
                (before.next(), before.next()),
                (None | Some(b'\n'), _) | (Some(b'\r'), None | Some(b'\n'))
            )
        })
    })
}

fn gather<'a>(
    held: &mut Buffer,
    data: &mut &'a [u8],
    max: usize,
    pool: &mut BufferPool,
    last_byte: impl Fn(&[u8], &[u8]) -> Option<usize>,
) -> Option<Gathered<'a>> {
    let room = max.saturating_sub(held.len());
    let window = &data[..data.len().min(room)];
    let last = last_byte(held, window);
    let (direct, rest) = data.split_at(last.map_or(window.len(), |at| at + 1));
    *data = rest;
    let done = last.is_some() || direct.len() == room;
    if !done || !held.is_empty() {
        held.extend(direct, pool);
    }
    done.then(|| Gathered { held: std::mem::take(held), direct, cut: last.is_none() })
}

/// Without the line ending.
pub(crate) fn chomp(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = line {
        line = rest;
    }
    line
}

/// What follows `prefix`, in any letter case.
pub(crate) fn after<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
}

/// Splits before the first byte that is `found`, or at the end.
pub(crate) fn split_where(text: &[u8], found: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(found).unwrap_or(text.len()))
}

/// The value of a string of digits.
pub(crate) fn number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}
