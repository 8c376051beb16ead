//! The forms in which Snort 3 shows HTTP to its rules, where they differ from Suricata's.

/// Decodes escapes twice over.
pub(super) fn decode(input: &[u8], output: &mut Vec<u8>) {
    let start = output.len();
    output.extend_from_slice(input);
    if memchr::memchr(b'%', input).is_some() {
        for first_round in [true, false] {
            let len = unescape(&mut output[start..], first_round);
            output.truncate(start + len);
        }
    }
}

/// In a URI, plus is also a space and backslash a slash.
fn decode_in_uri(input: &[u8], output: &mut Vec<u8>) {
    let start = output.len();
    decode(input, output);
    for byte in &mut output[start..] {
        *byte = match *byte {
            b'+' => b' ',
            b'\\' => b'/',
            other => other,
        };
    }
}

/// In place; returns the new length.
fn unescape(bytes: &mut [u8], first_round: bool) -> usize {
    let escape = |rest: &[u8]| {
        let mut byte = [0];
        hex::decode_to_slice(rest.strip_prefix(b"%")?.get(..2)?, &mut byte).ok().map(|()| byte[0])
    };
    let (mut read, mut written) = (0, 0);
    while let rest @ [first, ..] = &bytes[read..] {
        let pair = || escape(rest).zip(rest.get(3..).and_then(escape));
        let (byte, used) = match escape(rest) {
            // Two bytes of UTF-8 become one, overlong or not.
            Some(0xc0..=0xdf)
                if first_round && pair().is_some_and(|(_, low)| low & 0xc0 == 0x80) =>
            {
                (
                    pair().map_or(
                        0,
                        |(high, low)| if high < 0xc4 { high << 6 | low & 0x3f } else { 0xff },
                    ),
                    6,
                )
            }
            Some(byte) => (byte, 3),
            None => (*first, 1 + usize::from(first_round && rest.starts_with(b"%%"))),
        };
        bytes[written] = byte;
        (read, written) = (read + used, written + 1);
    }
    written
}

/// Decodes a request target and resolves its path. Steps above the root stay in.
pub(super) fn uri(raw: &[u8], output: &mut Vec<u8>) {
    let host = memchr::memmem::find(raw, b"://")
        .filter(|&at| raw[..at].iter().all(u8::is_ascii_alphabetic));
    let from = host.map_or(0, |at| at + 3);
    let end = memchr::memchr2(b'?', b'#', &raw[from..]).map_or(raw.len(), |at| from + at);
    let start = memchr::memchr(b'/', &raw[from..end]).map_or(end, |at| from + at);
    decode_in_uri(&raw[..start], output);
    let root = output.len();
    decode_in_uri(&raw[start..end], output);
    let len = resolve(&mut output[root..]);
    output.truncate(root + len);
    decode_in_uri(&raw[end..], output);
}

/// In place; returns the new length. `path` is empty or starts with a slash.
fn resolve(path: &mut [u8]) -> usize {
    let (mut read, mut written) = (1, path.len().min(1));
    while read < path.len() {
        let end = memchr::memchr(b'/', &path[read..]).map_or(path.len(), |at| read + at + 1);
        match &path[read..end] {
            b"/" | b"./" | b"." => {}
            b"../" | b".." if written > 1 && !path[..written].ends_with(b"/../") => {
                written = memchr::memrchr(b'/', &path[..written - 1]).map_or(1, |at| at + 1);
            }
            _ => {
                path.copy_within(read..end, written);
                written += end - read;
            }
        }
        read = end;
    }
    written
}

/// Snort takes a stream for HTTP as soon as it begins with a method, in either case.
pub(crate) fn opens_like_http(stream: &[u8]) -> bool {
    let methods =
        ["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "CONNECT", "PATCH", "SEARCH", "PROPFIND"];
    methods.iter().any(|method| starts_with(stream, method.as_bytes()))
}

fn starts_with(text: &[u8], word: &[u8]) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

/// The header lines without cookies, and without the line end of the last.
pub(super) fn headers(raw: &[u8], output: &mut Vec<u8>) {
    let len = raw.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    for line in raw[..len].split_inclusive(|&byte| byte == b'\n') {
        if !starts_with(line, b"cookie:") && !starts_with(line, b"set-cookie:") {
            output.extend_from_slice(line);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn targets_take_their_normal_form() {
        let cases = [
            ("/a//b/./c/../d?x=../+%2541", "/a/b/d?x=../ A"),
            ("/a/../../../etc", "/../../etc"),
            ("/a%5c..%c0%afb%%", "/b%"),
            ("http://Host//a/.", "http://Host/a/"),
            ("*", "*"),
        ];
        for (raw, normal) in cases {
            let mut output = Vec::new();
            super::uri(raw.as_bytes(), &mut output);
            assert_eq!(String::from_utf8_lossy(&output), normal);
        }
    }
}
