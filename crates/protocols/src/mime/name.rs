//! The name that headers give to a file, as its receiver would show it. The character set is not
//! converted.

use arrayvec::ArrayVec;
use memchr::memmem;

use super::transfer::{Escape, Transfer};
use crate::gather::{after, number};
use crate::headers::{Headers, Known};
use crate::parser::Context;
use crate::{Buffer, Limit};

/// Of a name that is given in numbered sections (RFC 2231).
const MAX_SECTIONS: usize = 64;

/// Which of `filename` and `filename*` holds when there are both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefer {
    /// As servers read a form (RFC 7578).
    Plain,
    /// As browsers and mail readers do (RFC 6266).
    Extended,
}

pub(crate) fn file_name(headers: &Headers, prefer: Prefer, cx: &mut Context<'_>) -> Option<Buffer> {
    parameter(headers, Known::ContentDisposition, "filename", prefer, cx)
}

pub(super) fn parameter(
    headers: &Headers,
    header: Known,
    name: &str,
    prefer: Prefer,
    cx: &mut Context<'_>,
) -> Option<Buffer> {
    let plain = headers.parameter(header, name);
    let mut sections = ArrayVec::<_, MAX_SECTIONS>::new();
    if plain.is_none() || prefer == Prefer::Extended {
        let mut found = headers.parameters(header).filter_map(|(key, value)| {
            let suffix = after(key, name)?.strip_prefix(b"*")?;
            let digits = suffix.strip_suffix(b"*").unwrap_or(suffix);
            let index = if suffix.is_empty() { 0 } else { number(digits, 10)? };
            Some((index, suffix.is_empty() || digits != suffix, value))
        });
        sections.extend(found.by_ref().take(MAX_SECTIONS));
        if found.next().is_some() {
            cx.sink.limit(Limit::Oversized, 0);
        }
        sections.sort_unstable_by_key(|&(index, ..)| index);
    }
    let text = &mut cx.pools.text;
    text.clear();
    if sections.is_empty() {
        decode_words(plain?, text);
    }
    for (index, escaped, mut value) in sections {
        if escaped && index == 0 {
            value = value.splitn(3, |&byte| byte == b'\'').last().unwrap_or(value);
        }
        if escaped {
            text.extend(percent_encoding::percent_decode(value));
        } else {
            text.extend_from_slice(value);
        }
    }
    let mut decoded = Buffer::default();
    decoded.extend(text, &mut cx.pools.buffers);
    Some(decoded)
}

/// Resolves each `=?charset?encoding?text?=` (RFC 2047), up to the first that is broken.
fn decode_words(mut text: &[u8], out: &mut Vec<u8>) {
    let mut after_word = false;
    while let Some(start) = memmem::find(text, b"=?") {
        let mut parts = text[start + 2..].splitn(4, |&byte| byte == b'?').skip(1);
        let (mut transfer, space) = match parts.next() {
            Some(b"b" | b"B") => (Transfer::Base64 { bits: 0, count: 0 }, b' '),
            Some(b"q" | b"Q") => (Transfer::QuotedPrintable(Escape::None), b'_'),
            _ => break,
        };
        let (Some(word), Some([b'=', rest @ ..])) = (parts.next(), parts.next()) else { break };
        if !after_word || !text[..start].trim_ascii().is_empty() {
            out.extend_from_slice(&text[..start]);
        }
        for &byte in word {
            let byte = if byte == space { b' ' } else { byte };
            out.extend_from_slice(transfer.decode(&[byte], &mut [0; 3]));
        }
        (text, after_word) = (rest, true);
    }
    out.extend_from_slice(text);
}

#[cfg(test)]
mod tests {
    use crate::testing::{DOWN, UP, play};
    use crate::{Field, Transport};

    #[test]
    fn a_name_is_decoded_in_mail_downloads_and_forms() {
        let cases = [
            ("filename=\"=?UTF-8?B?YSBiLmV4ZQ==?=\"", "a b.exe"),
            ("filename=\"a=?x?q?_b?= =?x?Q?=2Eex?=e\"", "a b.exe"),
            ("filename=\"a=?b%20.exe\"", "a=?b%20.exe"),
            ("FILENAME*=utf-8'en'a%20b%2Eexe", "a b.exe"),
            ("filename*1=%20.ex; filename*0*=''a%20b; filename*10*=%65", "a b%20.exe"),
            ("filename=plain; filename*=''extended", "extended"),
        ];
        for (parameters, name) in cases {
            let part = format!("Content-Disposition: attachment; {parameters}\r\n\r\ndata");
            let names = |port, direction, head: &str| {
                let message = format!("{head}{part}");
                play(Transport::Tcp, port, &[(direction, message.as_bytes())]).text(Field::FileName)
            };
            assert_eq!(names(25, UP, "EHLO a\r\nBDAT 999\r\n"), [name]);
            assert_eq!(names(80, DOWN, "HTTP/1.1 200 OK\r\n"), [name]);
            let form = "POST / HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=b\r\n\
                Content-Length: 999\r\n\r\n--b\r\n";
            assert_eq!(names(80, UP, form), [name.replace("extended", "plain")]);
        }
    }
}
