//! Text that most HTTP messages hold. However long a part of it is, finding it says nothing.

use std::sync::LazyLock;

const HEADS: &str = "GET /index.html HTTP/1.1\r\nHost: www.\r\nConnection: keep-alive\r\n\
    User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) \
    Chrome/ Safari/537.36\r\nAccept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*\r\n\
    Accept: */*\r\nAccept-Language: en-US,en;q=0.\r\nAccept-Encoding: gzip, deflate\r\n\
    Referer: http://www.\r\nCookie: \r\nPragma: no-cache\r\nCache-Control: no-cache\r\n\r\n\
    POST / Gecko/20100101 Firefox/ .jpg HTTP/1.1 .png HTTP/1.1\r\nHost: .com\r\n\
    HTTP/1.1 200 OK\r\nServer: \r\nDate: \r\nLast-Modified: \r\nExpires: \r\nSet-Cookie: \r\n\
    Content-Type: text/html; charset=utf-8\r\nContent-Length: \r\nContent-Encoding: gzip\r\n\
    Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n";

static LOWER_CASE: LazyLock<String> = LazyLock::new(|| HEADS.to_ascii_lowercase());

/// `bytes` are in lower case if `nocase`.
pub(super) fn is_commonplace(bytes: &[u8], nocase: bool) -> bool {
    let text = if nocase { &*LOWER_CASE } else { HEADS };
    memchr::memmem::find(text.as_bytes(), bytes).is_some()
}
