//! Request targets: their parts, and the normal form that `http.uri` holds.

use memchr::{memchr, memrchr};

use crate::gather::{number, split_where};

/// The unaccented letters of U+0100 to U+017F, as Windows servers fit them into one byte.
const LATIN_EXTENDED_A: &[u8; 128] =
    b"AaAaAaCcCcCcCcDd\xd0dEeEeEeEeEeGgGgGgGgHhHhIiIiIiIiIi??JjKk?\
    LlLlLl??LlNnNnNn???OoOoOo\x8c\x9cRrRrRrSsSsSs\x8a\x9aTtTtTtUuUuUuUuUuUuWwYy\x9fZzZz\x8e\x9e?";

#[derive(Default)]
pub(crate) struct Target<'a> {
    /// The host and port of an absolute target.
    pub(super) authority: Option<&'a [u8]>,
    path: &'a [u8],
    /// The query and the fragment, with their delimiters.
    rest: &'a [u8],
}

impl<'a> Target<'a> {
    pub(super) fn parse(method: &[u8], mut raw: &'a [u8]) -> Self {
        if method == b"CONNECT" && !raw.starts_with(b"/") {
            return Self { authority: Some(raw), ..Self::default() };
        }
        let mut authority = None;
        if !raw.starts_with(b"/")
            && let Some(colon) = memchr(b':', raw)
        {
            raw = &raw[colon + 1..];
            if let Some(rest) = raw.strip_prefix(b"//").filter(|rest| !rest.starts_with(b"/")) {
                let (host, rest) = split_where(rest, |byte| b"/?#".contains(byte));
                (authority, raw) = (host.rsplit(|&byte| byte == b'@').next(), rest);
            }
        }
        let (path, rest) = raw.split_at(memchr::memchr2(b'?', b'#', raw).unwrap_or(raw.len()));
        Self { authority, path, rest }
    }

    /// Replaces `out` with the normal form, and returns the length of its path.
    pub(super) fn normalise(&self, keeps_letters: bool, out: &mut Vec<u8>) -> usize {
        out.clear();
        if is_plain(self.path) {
            out.extend_from_slice(self.path);
        } else {
            decode_path(self.path, keeps_letters, out);
            fit_utf8(out, keeps_letters);
            remove_dot_segments(out);
        }
        let (path_len, mut rest) = (out.len(), self.rest);
        while let Some(at) = memchr(b'%', rest) {
            let (byte, len) = hex(&rest[at + 1..], 2).map_or((b'%', 1), |byte| (byte as u8, 3));
            out.extend_from_slice(&rest[..at]);
            out.push(byte);
            rest = &rest[at + len..];
        }
        out.extend_from_slice(rest);
        path_len
    }
}

/// What a sink that keeps letters is given for a GET of `raw`, and the length of its path.
pub fn normal_target(raw: &[u8]) -> (Vec<u8>, usize) {
    let mut normal = Vec::new();
    let path_len = Target::parse(b"GET", raw).normalise(true, &mut normal);
    (normal, path_len)
}

/// Has no early exit, so that it compiles to vector code.
fn is_plain(path: &[u8]) -> bool {
    let [b'/', rest @ ..] = path else { return false };
    !path.iter().zip(rest).fold(false, |odd, (&before, &byte)| {
        let segment = (before == b'/') & ((byte == b'/') | (byte == b'.'));
        odd | segment | (byte == b'%') | (byte == b'\\') | (byte >= 0x80)
    })
}

fn hex(text: &[u8], digits: usize) -> Option<u32> {
    number(text.get(..digits)?, 16).map(|value| value as u32)
}

/// Decodes `%xx` and `%uxxxx` once, and makes every run of slashes and backslashes one slash.
fn decode_path(mut path: &[u8], keeps_letters: bool, out: &mut Vec<u8>) {
    while let [first, rest @ ..] = path {
        if keeps_letters
            && let [b'%', b'u' | b'U', digits @ ..] = path
            && let Some(code) = hex(digits, 4)
            && let Some(letter) = unfit_letter(code)
                .or(u8::try_from(code).ok().filter(|it| !it.is_ascii()).map(char::from))
        {
            out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            path = &digits[4..];
            continue;
        }
        let escape = match path {
            [b'%', b'u' | b'U', digits @ ..] => hex(digits, 4).map(|code| (best_fit(code), 5)),
            [b'%', digits @ ..] => hex(digits, 2).map(|byte| (byte as u8, 2)),
            _ => None,
        };
        let (byte, len) = escape.unwrap_or((*first, 0));
        let byte = if byte == b'\\' { b'/' } else { byte };
        if byte != b'/' || out.last() != Some(&b'/') {
            out.push(byte);
        }
        path = &rest[len..];
    }
}

/// Turns each UTF-8 sequence, overlong ones too, into one byte; a broken one becomes `?`. With
/// `keeps_letters` it becomes a character of UTF-8, and a broken one a private character for each byte.
fn fit_utf8(path: &mut Vec<u8>, keeps_letters: bool) {
    const STRAY_BYTES: u32 = 0xf700;
    let (mut read, end) = (0, path.len());
    while let Some(&lead) = path[..end].get(read) {
        let len = lead.leading_ones() as usize;
        let (mut code, mut taken) = (u32::from(lead) & (0x7f >> len), 1);
        while taken < len && len <= 4 {
            let Some(next @ 0x80..0xc0) = path[..end].get(read + taken) else { break };
            (code, taken) = (code << 6 | u32::from(next & 0x3f), taken + 1);
        }
        let (code, taken) = match len {
            0 => (u32::from(lead), 1),
            2..=4 if taken == len => (code, taken),
            _ if keeps_letters => (STRAY_BYTES + u32::from(lead), 1),
            _ => (u32::from(b'?'), taken),
        };
        if keeps_letters {
            let letter = unfit_letter(code).unwrap_or(char::from(best_fit(code)));
            path.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        } else {
            path.push(best_fit(code));
        }
        read += taken;
    }
    path.drain(..end);
}

fn best_fit(code: u32) -> u8 {
    match code {
        ..0x100 => code as u8,
        0x100..0x180 => LATIN_EXTENDED_A[code as usize - 0x100],
        0x2010 | 0x2011 | 0x2212 => b'-',
        0x2044 | 0x2215 => b'/',
        0x2216 => b'\\',
        // The full-width forms of ASCII.
        0xff01..=0xff5e => (code - 0xfee0) as u8,
        _ => b'?',
    }
}

/// The character, if [`best_fit`] loses it.
fn unfit_letter(code: u32) -> Option<char> {
    char::from_u32(code).filter(|&it| best_fit(code) == b'?' && !matches!(it, '?' | '\u{ff1f}'))
}

/// RFC 3986, section 5.2.4, except that a final dot segment leaves no slash, as in Suricata.
fn remove_dot_segments(path: &mut Vec<u8>) {
    let (mut read, mut written) = (0, 0);
    while read < path.len() {
        let rooted = path[read] == b'/';
        let start = read + usize::from(rooted);
        let mut end = memchr(b'/', &path[start..]).map_or(path.len(), |len| start + len);
        let dots = &path[start..end];
        if dots == b"." || dots == b".." {
            if dots.len() == 2 {
                written = memrchr(b'/', &path[..written]).unwrap_or(0);
            }
            end += usize::from(!rooted || end + 1 == path.len());
        } else {
            path.copy_within(read..end, written);
            written += end - read;
        }
        read = end;
    }
    path.truncate(written);
}

/// Splits `host:port`; the port keeps its colon.
pub(super) fn split_port(authority: &[u8]) -> (&[u8], &[u8]) {
    let (host, port) = match memchr(b']', authority).filter(|_| authority.starts_with(b"[")) {
        Some(bracket) => authority.split_at(bracket + 1),
        None => split_where(authority, |&byte| byte == b':'),
    };
    (host.trim_ascii_end(), port)
}

pub(super) fn is_valid_authority(authority: &[u8]) -> bool {
    let (host, port) = split_port(authority);
    let is_label = |label: &[u8]| {
        (1..64).contains(&label.len())
            && label.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let mut labels = host.strip_suffix(b".").unwrap_or(host).split(|&byte| byte == b'.');
    (matches!(host, [b'[', .., b']']) || labels.all(is_label))
        && port.get(1..).is_none_or(|port| matches!(number(port, 10), Some(1..65536)))
}
