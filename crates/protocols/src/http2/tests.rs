use super::*;
use crate::Field::*;
use crate::Protocol;
use crate::testing::{DOWN, UP, any_segmentation, play, survives_mutation};

const WHOLE: u8 = END_HEADERS | END_STREAM;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

#[test]
fn follows_interleaved_streams() {
    // The requests of RFC 7541, appendix C.4, the last of them made a POST.
    let first = b"\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff";
    let second = b"\x82\x86\x84\xbe\x58\x86\xa8\xeb\x10\x64\x9c\xbf";
    let third = b"\x83\x87\x85\xbf\x40\x88\x25\xa8\x49\xe9\x5b\xa9\x7d\x7f\x89\x25\xa8\x49\xe9\x5b\
        \xb8\xe8\xb4\xbf";
    let padded = [&[2, 0, 0, 0, 0, 9], &second[..5], &[0, 0]].concat();
    let requests = [
        PREFACE.to_vec(),
        frame(SETTINGS, 0, 0, b""),
        frame(HEADERS, WHOLE, 1, first),
        frame(HEADERS, END_STREAM | PADDED | PRIORITY, 3, &padded),
        frame(CONTINUATION, END_HEADERS, 3, &second[5..]),
        frame(HEADERS, END_HEADERS, 5, third),
        frame(DATA, PADDED, 5, b"\x03up..."),
        frame(HEADERS, WHOLE, 5, b"\x00\x01t\x01v"),
    ];
    let responses = [
        frame(HEADERS, END_HEADERS, 3, b"\x8d"),
        frame(PUSH_PROMISE, END_HEADERS, 1, b"\0\0\0\x02\x76\x01s"),
        frame(HEADERS, END_HEADERS, 1, b"\x08\x03103"),
        frame(HEADERS, END_HEADERS, 1, b"\x88\xbe"),
        frame(DATA, 0, 1, b"ab"),
        frame(DATA, END_STREAM, 3, b"gone"),
        frame(DATA, END_STREAM, 1, b"c"),
        frame(RST_STREAM, 0, 5, &[0; 4]),
    ];
    let settings = frame(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, 100]);
    let script = [(DOWN, &settings[..]), (UP, &requests.concat()), (DOWN, &responses.concat())];
    let seen = any_segmentation(9000, &script);
    assert_eq!(seen.text(HttpMethod), ["GET", "GET", "POST"]);
    assert_eq!(seen.text(HttpUri), ["/", "/", "/index.html"]);
    assert_eq!(seen.text(HttpHost), ["www.example.com"; 3]);
    assert_eq!(seen.text(HttpRequestLine)[0], "GET / HTTP/2\r\n");
    for header in ["cache-control: no-cache", "custom-key: custom-value", ":method: GET", "t: v"] {
        assert!(seen.text(HttpRequestHeader).contains(&header.into()), "{header}");
    }
    assert_eq!(seen.text(HttpStatCode), ["200", "404"]);
    assert_eq!(seen.text(HttpServer), ["s"]);
    assert_eq!(seen.text(HttpRequestBody), ["up"]);
    assert_eq!(seen.text(FileData), ["abc", "gone", "up"]);
    assert!(seen.transactions.iter().all(|tx| tx.ended) && seen.limits.is_empty());
    survives_mutation(Transport::Tcp, 80, &script);
}

#[test]
fn takes_over_after_an_upgrade() {
    let response = [
        b"HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n".to_vec(),
        frame(HEADERS, END_HEADERS, 1, b"\x88"),
        frame(DATA, END_STREAM, 1, b"hi"),
    ];
    let next = [PREFACE, &frame(HEADERS, WHOLE, 3, b"\x82\x85")].concat();
    let request = b"GET /1 HTTP/1.1\r\nUpgrade: h2c\r\n\r\n";
    let seen = any_segmentation(80, &[(UP, request), (DOWN, &response.concat()), (UP, &next)]);
    assert_eq!(seen.protocols, [Protocol::Http, Protocol::Http2]);
    assert_eq!(seen.text(HttpUri), ["/1", "/index.html"]);
    assert_eq!(seen.text(FileData), ["hi"]);
}

#[test]
fn the_table_evicts_its_oldest_entries() {
    // Room for two entries: each request adds a path and uses the one before it.
    let mut requests = [PREFACE, &frame(HEADERS, WHOLE, 1, b"\x3f\x31\x44\x02/A")].concat();
    for letter in b'B'..=b'Z' {
        let block = [0x44, 2, b'/', letter, 0xbf];
        requests.extend(frame(HEADERS, WHOLE, u32::from(letter) * 2 + 1, &block));
    }
    requests.extend(frame(HEADERS, WHOLE, 999, &[0xc0]));
    let seen = play(Transport::Tcp, 80, &[(UP, &requests)]);
    assert_eq!(seen.text(HttpUriRaw)[25], "/Z, /Y");
    assert_eq!(seen.text(Anomaly), ["http2.invalid_header"]);
}

#[test]
fn a_block_may_expand_only_so_far() {
    let block = [b"\x40\x01n\x7e", &[b'v'; 126][..], &[0xbe; 5000]].concat();
    let request = [PREFACE, &frame(HEADERS, WHOLE, 1, &block)].concat();
    let seen = play(Transport::Tcp, 80, &[(UP, &request)]);
    assert!(seen.bytes(HttpHeader)[0].len() < 50_000);
    assert_eq!(seen.limits, [Limit::Oversized]);
}

#[test]
fn a_reused_name_is_cut_but_takes_its_full_room_in_the_table() {
    // A name of 3,000 bytes, then the same by reference, which evicts the first.
    let block = [b"\x40\x7f\xb9\x16", &[b'n'; 3000][..], b"\x01a\x7e\x01b"].concat();
    let request = [PREFACE, &frame(HEADERS, WHOLE, 1, &block), &frame(HEADERS, WHOLE, 3, b"\xbf")];
    let seen = play(Transport::Tcp, 80, &[(UP, &request.concat())]);
    assert_eq!(seen.text(Http2HeaderName), ["n".repeat(3000), "n".repeat(256)]);
    assert_eq!(seen.text(Anomaly), ["http2.invalid_header"]);
}

#[test]
fn a_status_does_not_hide_a_request() {
    let request = [PREFACE, &frame(HEADERS, WHOLE, 1, b"\x82\x85\x08\x03100")].concat();
    assert_eq!(play(Transport::Tcp, 80, &[(UP, &request)]).text(HttpUri), ["/index.html"]);
}
