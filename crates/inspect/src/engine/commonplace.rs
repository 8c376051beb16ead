//! Text that most HTTP messages hold. However long a part of it is, finding it says nothing.

use std::sync::LazyLock;

use ngfwd_protocols::Field;

use crate::rule::Source;

const HEADS: &str = "GET /index.html HTTP/1.1\r\nHost: www.\r\nConnection: keep-alive\r\n\
    User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) \
    Chrome/ Safari/537.36\r\nAccept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*\r\n\
    Accept: */*\r\nAccept-Language: en-US,en;q=0.\r\nAccept-Encoding: gzip, deflate\r\n\
    Referer: http://www.\r\nCookie: \r\nPragma: no-cache\r\nCache-Control: no-cache\r\n\r\n\
    POST / Gecko/20100101 Firefox/ .jpg HTTP/1.1 .png HTTP/1.1\r\nHost: .com\r\n\
    HTTP/1.1 200 OK\r\nServer: \r\nDate: \r\nLast-Modified: \r\nExpires: \r\nSet-Cookie: \r\n\
    Content-Type: text/html; charset=utf-8\r\nContent-Length: \r\nContent-Encoding: gzip\r\n\
    Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n";

const MIN_BEFORE_ENDING: usize = 4;

static LOWER_CASE: LazyLock<String> = LazyLock::new(|| HEADS.to_ascii_lowercase());

/// `bytes` are in lower case if `nocase`.
pub(super) fn is_commonplace(bytes: &[u8], nocase: bool) -> bool {
    let text = if nocase { &*LOWER_CASE } else { HEADS };
    memchr::memmem::find(text.as_bytes(), bytes).is_some()
}

/// Hyperscan filters on a literal's last few bytes, and has to confirm each time they occur. This
/// leaves off an ending that every head has, but for the first two bytes, which say what follows.
pub(super) fn without_usual_ending(bytes: &[u8], nocase: bool) -> &[u8] {
    let starts = (MIN_BEFORE_ENDING..bytes.len().saturating_sub(2)).rev();
    let ending = starts.take_while(|&start| is_commonplace(&bytes[start..], nocase)).last();
    let rest = ending.map(|start| &bytes[..start + 2]);
    rest.filter(|rest| !is_commonplace(rest, nocase)).unwrap_or(bytes)
}

/// Whether a buffer can hold a whole HTTP head, or many of its lines.
pub(super) fn holds_heads(source: Source) -> bool {
    use Field::*;
    matches!(source.field(), None | Some(HttpStart | HttpRequestLine | HttpHeader | HttpHeaderRaw))
}

/// Ordinary traffic holds most of what rules look for in these.
pub(super) fn takes_few_values(field: Field) -> bool {
    use Field::*;
    matches!(
        field,
        HttpMethod | HttpProtocol | HttpStatCode | HttpStatMsg | HttpContentType | HttpConnection
    ) || matches!(field, HttpHeaderNames | HttpAccept | HttpAcceptEnc | HttpAcceptLang | FileMagic)
}

/// Whether most messages repeat a recent one's value, as they do those of the software that sent
/// them, and the name of the site in view.
pub(super) fn recurs(field: Field) -> bool {
    use Field::*;
    takes_few_values(field)
        || matches!(field, HttpUserAgent | HttpServer | HttpResponseLine | HttpHost | HttpHostRaw)
        || matches!(field, Ja3Hash | Ja3sHash | Ja4Hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ending_that_tells_nothing_is_left_off() {
        for (literal, kept) in [
            ("/gate.php HTTP/1.1\r\nHost: ", "/gate.php H"),
            ("Server: Apache.\r\n", "Server: Apache.\r"),
            ("User-Agent: \r\n", "User-Agent: \r\n"),
            (" HTTP/1.1\r\nHost: ", " HTTP/1.1\r\nHost: "),
            ("x", "x"),
        ] {
            assert_eq!(without_usual_ending(literal.as_bytes(), false), kept.as_bytes());
        }
    }
}
