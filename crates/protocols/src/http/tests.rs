use super::Http;
use crate::Field::{self, *};
use crate::testing::{DOWN, Flow, Recorder, Script, UP, any_segmentation, play, survives_mutation};
use crate::{Limit, Protocol, Transport};

const GET: &[u8] = b"GET /dir/a.bin?q HTTP/1.1\r\nHost: h\r\n\r\n";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";

#[track_caller]
fn check(script: &Script<'_>, expected: &[(Field, &[&str])]) -> Recorder {
    let seen = any_segmentation(8123, script);
    for (field, values) in expected {
        assert_eq!(seen.text(*field), *values, "{field:?}");
    }
    survives_mutation(Transport::Tcp, 80, script);
    seen
}

#[test]
fn gives_the_fields_of_an_exchange() {
    let request = b"\r\nGET /a%20b?c HTTP/1.1\r\nHost: Example.COM:81\r\nA: 1\r\nCookie: c\r\n\
        User-Agent:curl \r\na:  2\r\n  3\ncookie: d\r\n\r\n";
    let response =
        b"HTTP/1.0  404  Not here\r\nSet-Cookie: s\r\nServer: x\rB: y\r\n C: z\r\n\r\nabc";
    let seen = check(
        &[(UP, request), (DOWN, response)],
        &[
            (HttpRequestLine, &["GET /a%20b?c HTTP/1.1"]),
            (HttpUri, &["/a b?c"]),
            (HttpUriRaw, &["/a%20b?c"]),
            (HttpProtocol, &["HTTP/1.1", "HTTP/1.0"]),
            (HttpHost, &["example.com"]),
            (HttpHostRaw, &["Example.COM:81"]),
            (HttpUserAgent, &["curl"]),
            (HttpCookie, &["c, d", "s"]),
            (HttpStatCode, &["404"]),
            (HttpStatMsg, &["Not here"]),
            (HttpResponseHeader, &["Set-Cookie: s", "Server: x", "B: y", "C: z"]),
            (FileName, &["/a b"]),
            (FileData, &["abc"]),
            (FileSize, &["3"]),
            (FileMd5, &["900150983cd24fb0d6963f7d28e17f72"]),
            (FileSha1, &["a9993e364706816aba3e25717850c26c9cd0d89d"]),
            (FileSha256, &["ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"]),
        ],
    );
    let headers = "Host: Example.COM:81\r\nA: 1, 2  3\r\nUser-Agent: curl\r\n";
    assert_eq!(seen.text(HttpHeader), [headers, "Server: x\r\nB: y\r\nC: z\r\n"]);
    assert_eq!(seen.text(HttpHeaderNames)[0], "\r\nHost\r\nA\r\nCookie\r\nUser-Agent\r\n\r\n");
    assert_eq!(seen.bytes(HttpHeaderRaw)[0], &request[25..]);
    let start = "GET /a%20b?c HTTP/1.1\r\nHost: Example.COM:81\r\nA: 1, 2  3\r\nCookie: c, d\r\n\
        User-Agent: curl\r\n\r\n";
    assert_eq!(seen.text(HttpStart)[0], start);
    assert!(seen.transactions[0].ended && seen.transactions.len() == 1);
}

#[test]
fn normalises_targets() {
    let cases: &[(&[u8], &[u8])] = &[
        (b"/A+b%2fc%5cd\\e//f/./g/../h%2541", b"/A+b/c/d/e/f/h%41"),
        (b"/?x+y=%41%2b%2541%u0041%zz%4#f%41+", b"/?x+y=A+%41%u0041%zz%4#fA+"),
        (b"/%u0041%u0141%uff0f%u1234%uzzzz%zz%4", b"/AL/?%uzzzz%zz%4"),
        (b"/%c3%a9%c0%af\xc4\x81\xff\xc3x?%c3%a9", b"/\xe9/a??x?\xc3\xa9"),
        (b"/a%00b\t?c\0", b"/a\0b\t?c\0"),
        (b"http://u:p@host:81/a/../b?c", b"/b?c"),
        (b"http://host", b""),
        (b"abc/../d", b"/d"),
        (b"../../a", b"a"),
        (b"/a/%2e%2e", b""),
        (b"/a/b/../", b"/a"),
        (b"/a/./b/", b"/a/b/"),
        (b"//a//../b/..x", b"/b/..x"),
        (b"/a b", b"/a"),
    ];
    for (target, normal) in cases {
        let line = [b"GET ", *target, b" HTTP/1.1\r\n"].concat();
        let mut flow = Flow::new(Transport::Tcp, 80);
        flow.feed(UP, &line);
        assert_eq!(flow.sink.bytes(HttpUri), [*normal], "{}", target.escape_ascii());
    }
}

#[test]
fn pairs_pipelined_messages_whatever_their_framing() {
    let requests = b"HEAD /1 HTTP/1.1\r\n\r\nFETCH /2 HTTP/1.1\n\nPUT /3 HTTP/1.1\r\n\
        Content-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n2;x\r\nab\r\n1\nc\n0\r\nT: v\r\n\r\n\
        GET /4 HTTP/1.1\r\nContent-Length: 1\r\n\r\nd";
    let responses = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nHTTP/1.1 304 Same\r\n\
        Content-Length: 9\r\n\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 Empty\r\n\r\n\
        HTTP/1.1 200 OK\r\nContent-Disposition: attachment; FileName=\"a;b.exe\"; x=y\r\n\
        Transfer-Encoding: chunked\r\n\r\nA\r\n0123456789\r\n0\r\n\r\n";
    let seen = check(
        &[(UP, requests), (DOWN, responses)],
        &[
            (HttpMethod, &["HEAD", "FETCH", "PUT", "GET"]),
            (HttpStatCode, &["200", "304", "204", "200"]),
            (HttpRequestBody, &["abc", "d"]),
            (FileName, &["/3", "a;b.exe"]),
            (FileData, &["abc", "0123456789"]),
        ],
    );
    assert!(seen.text(HttpHeader).contains(&"T: v\r\n".into()));
    assert_eq!(seen.transactions.len(), 4);
    assert!(seen.transactions.iter().all(|tx| tx.ended && tx.messages.iter().all(|m| m.complete)));
}

#[test]
fn an_early_response_leaves_the_request_open() {
    let head = b"POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\nab";
    let seen = check(&[(UP, head), (DOWN, OK), (UP, b"cd")], &[(HttpRequestBody, &["abcd"])]);
    assert!(seen.transactions[0].ended);
}

#[test]
fn inspects_stray_bytes_as_a_body() {
    let post = b"POST /p HTTP/1.0\r\n\r\na=1\r\nb c\r\nd=2";
    let bad_chunks = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nplain\r\n";
    check(
        &[(UP, post), (DOWN, bad_chunks), (UP, GET), (DOWN, b"junk\r\n"), (DOWN, OK)],
        &[
            (HttpRequestBody, &["a=1\r\nb c\r\nd=2"]),
            (HttpMethod, &["POST", "GET"]),
            (FileData, &["a=1\r\nb c\r\nd=2", "plain\r\njunk\r\n", "hi"]),
        ],
    );
    check(&[(UP, b"GET /old\r\n"), (DOWN, b"<p>\nhi")], &[(FileData, &["<p>\nhi"])]);
}

#[test]
fn raises_anomalies() {
    let cases = [
        ("Transfer-Encoding: chunkedx", "http.invalid_transfer_encoding_value_in_request"),
        ("Authorization: NTLM x", "http.request_auth_unrecognized"),
        ("Content-Length: x", "http.invalid_content_length_field_in_request"),
        ("Content-Length: 1\nContent-Length: 2", "http.duplicate_content_length_field_in_request"),
        ("Host: a b", "http.request_header_host_invalid"),
        ("no colon", "http.request_field_missing_colon"),
        ("A : b", "http.request_header_invalid"),
    ];
    for (header, name) in cases {
        let request = format!("GET / HTTP/1.0\r\n{header}\r\n\r\n");
        assert_eq!(play(Transport::Tcp, 80, &[(UP, request.as_bytes())]).text(Anomaly), [name]);
    }
    check(&[(UP, GET), (DOWN, OK)], &[(Anomaly, &[])]);
    check(&[(DOWN, OK)], &[(Anomaly, &["http.unable_to_match_response_to_request"])]);
}

#[test]
fn finds_the_files_of_a_form() {
    let body = "pre\r\n--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\nv\r\n--b\r\n\
        Content-Disposition: form-data; name=\"f\"; filename=\"x.txt\"\r\n\r\n\r\n--bb\r\n-\r\r\n\
        --b\nContent-Disposition: form-data; filename=y\n\nsecond\n--b--";
    let request = format!(
        "POST / HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=b\r\n\
        Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    check(
        &[(UP, request.as_bytes())],
        &[
            (HttpRequestBody, &[body]),
            (FileName, &["x.txt", "y"]),
            (FileData, &["\r\n--bb\r\n-\r", "second"]),
            (FileSize, &["10", "6"]),
        ],
    );
}

#[test]
fn follows_tunnels() {
    let connect = b"CONNECT Inner:80 HTTP/1.1\r\n\r\n";
    let refused = b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n";
    let open = b"HTTP/1.1 200 OK\r\n\r\n";
    let seen = check(
        &[(UP, connect), (DOWN, refused), (UP, connect), (DOWN, open), (UP, GET), (DOWN, OK)],
        &[(HttpHost, &["inner", "inner", "h"]), (FileData, &["hi"])],
    );
    assert_eq!(seen.protocols, [Protocol::Http; 2]);
    let upgraded = b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n\x81\x02hi";
    check(&[(UP, GET), (DOWN, upgraded)], &[(HttpStatCode, &["101"]), (FileData, &[])]);
}

#[test]
fn steps_over_gaps() {
    let mut flow = Flow::new(Transport::Tcp, 80);
    flow.feed(UP, &GET.repeat(3));
    flow.feed(DOWN, b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nab");
    flow.gap(DOWN, 2);
    flow.feed(DOWN, b"efHTTP/1.1 201 OK\r\nServer: s\r\nCont");
    flow.gap(DOWN, 100);
    flow.feed(DOWN, b"rest of a body");
    flow.feed(DOWN, OK);
    let seen = flow.finish();
    assert_eq!(seen.text(FileData), ["abef", "hi"]);
    assert_eq!(seen.text(FileSize), ["4+", "2"]);
    assert_eq!(seen.text(HttpServer), ["s"]);
    assert_eq!((seen.transactions.len(), seen.limits), (3, vec![Limit::Malformed]));
}

#[test]
fn stays_paired_when_a_whole_response_is_lost() {
    let mut flow = Flow::new(Transport::Tcp, 80);
    flow.feed(UP, b"GET /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.1\r\n\r\n");
    flow.gap(DOWN, 40);
    flow.feed(DOWN, OK);
    assert_eq!(flow.finish().text(FileName), ["/2"]);
}

#[test]
fn recovers_from_an_oversized_head() {
    let huge = format!("GET /1 HTTP/1.1\r\nHost: a\r\nX: {}\r\n\r\n", "x".repeat(70_000));
    let seen = play(Transport::Tcp, 80, &[(UP, huge.as_bytes()), (UP, GET)]);
    assert_eq!(seen.text(HttpHost), ["a", "h"]);
    assert!(seen.limits.contains(&Limit::Oversized));
}

#[test]
fn parses_on_behind_a_long_method() {
    for len in [63, 64, 65, 5000] {
        let method = "M".repeat(len);
        let request = format!("{method} / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx");
        let requests = [request.as_bytes(), GET].concat().repeat(2);
        let seen = any_segmentation(8123, &[(UP, &requests)]);
        assert_eq!(seen.text(HttpMethod), [&method, "GET", &method, "GET"], "{len}");
    }
    let request = format!("{} / HTTP/1.1\r\n\r\n", "M".repeat(70_000));
    let seen = play(Transport::Tcp, 80, &[(UP, &[request.as_bytes(), GET].concat())]);
    assert_eq!(seen.text(HttpMethod), ["GET"]);
    let other = format!("{} and more\r\n", "M".repeat(100));
    assert_eq!(any_segmentation(80, &[(UP, other.as_bytes())]).protocols, []);
}

#[test]
fn leaves_other_protocols_alone() {
    for line in ["OPTIONS rtsp://a/b RTSP/1.0\r\n", "hello there\r\n", "get key\r\n"] {
        assert_eq!(play(Transport::Tcp, 80, &[(UP, line.as_bytes())]).protocols, []);
    }
}

#[test]
fn is_small_when_idle() {
    assert!(size_of::<Http>() <= 224, "{}", size_of::<Http>());
}

#[test]
fn a_refused_client_need_not_send_its_body() {
    let head = b"PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 6\r\n\r\n";
    let refusal = b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n";
    check(&[(UP, head), (DOWN, refusal), (UP, GET)], &[(HttpMethod, &["PUT", "GET"])]);
    check(&[(UP, head), (DOWN, refusal), (UP, b"a=body")], &[(HttpRequestBody, &["a=body"])]);
}

#[test]
fn what_is_no_chunk_is_body_from_its_first_byte() {
    let response = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n>\r\ndecoy";
    let seen = play(Transport::Tcp, 80, &[(UP, GET), (DOWN, response)]);
    assert_eq!(seen.text(FileData), [">decoy"]);
}

#[test]
fn undoes_transfer_codings_before_content_codings() {
    use std::io::Read;

    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};

    let (text, level) = (&b"the text"[..], Compression::default());
    let [mut once, mut twice] = [Vec::new(), Vec::new()];
    GzEncoder::new(text, level).read_to_end(&mut once).unwrap();
    GzEncoder::new(ZlibEncoder::new(text, level), level).read_to_end(&mut twice).unwrap();
    let chunked =
        |body: &[u8]| [format!("{:x}\r\n", body.len()).as_bytes(), body, b"\r\n0\r\n\r\n"].concat();
    let cases = [
        ("gzip, chunked", chunked(&once)),
        ("GZIP\r\nTransfer-Encoding: chunked", chunked(&once)),
        ("gzip,chunked\r\nContent-Encoding: deflate", chunked(&twice)),
        ("gzip", once),
    ];
    for (codings, body) in cases {
        for (direction, line) in [(UP, "POST / HTTP/1.1"), (DOWN, "HTTP/1.1 200 OK")] {
            let head = format!("{line}\r\nTransfer-Encoding: {codings}\r\n\r\n");
            let seen = any_segmentation(80, &[(direction, &[head.as_bytes(), &body].concat())]);
            assert_eq!(seen.bytes(FileData), [text], "{head}");
        }
    }
    // Browsers ignore the coding, so a server may name it and not apply it.
    let head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n";
    let seen = play(Transport::Tcp, 80, &[(DOWN, head), (DOWN, &chunked(text))]);
    assert_eq!(seen.bytes(FileData), [text]);
}
