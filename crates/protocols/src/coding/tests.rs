use std::io::Write;

use flate2::write::{DeflateEncoder, ZlibEncoder};
use flate2::{Compression, GzBuilder};

use crate::Field::*;
use crate::testing::{DOWN, Flow, Recorder, any_segmentation, play, survives_mutation};
use crate::{Limit, Transport};

/// The text of `undoes_each_coding`, and 8 MiB of zeros, from the reference encoder with its
/// largest window.
const BROTLI_TEXT: &[u8] = b"\x1f\xc7\xaf\x00\x04tc\xdd\x92\x96\xab\xe1\x82\x20Z\x1e\x8c\x07Ch\xee\x14\x20\x99\x5eq\x85\xf5\x0e";
const BROTLI_ZEROS: &[u8] = b"\x9f\xff\xff\x7f\x00\x24\x00\xe2\xb1\x40r\xef\xff\x00";

fn gzip(data: &[u8]) -> Vec<u8> {
    let header = GzBuilder::new().filename("name").comment("note").extra([1, 0, 2]);
    let mut encoder = header.write(Vec::new(), Compression::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zstd(data: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(zstd_safe::compress_bound(data.len()));
    zstd_safe::compress(&mut out, data, 3).unwrap();
    out
}

fn response(coding: &str, body: &[u8]) -> Vec<u8> {
    let len = body.len();
    let head =
        format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {len}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn receive(coding: &str, body: &[u8]) -> Recorder {
    play(Transport::Tcp, 80, &[(DOWN, &response(coding, body))])
}

#[test]
fn undoes_each_coding() {
    let text = b"a line of text\n".repeat(3000);
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::default());
    let mut raw = DeflateEncoder::new(Vec::new(), Compression::default());
    zlib.write_all(&text).and(raw.write_all(&text)).unwrap();
    let cases = [
        ("gzip", gzip(&text)),
        ("X-GZIP", [gzip(&text[..9]), gzip(&text[9..]), b"junk".to_vec()].concat()),
        ("deflate", zlib.finish().unwrap()),
        ("deflate", raw.finish().unwrap()),
        ("br", BROTLI_TEXT.to_vec()),
        ("zstd", zstd(&text)),
        ("zstd, identity, gzip", gzip(&zstd(&text))),
    ];
    for (coding, body) in cases {
        // Twice, so that the second message gets a used decoder.
        let message = response(coding, &body);
        let seen = any_segmentation(80, &[(DOWN, &message), (DOWN, &message)]);
        assert!(seen.bytes(FileData) == [&text, &text], "{coding}");
        assert_eq!((seen.text(FileSize), seen.limits), (vec!["45000".into(); 2], vec![]));
    }
}

#[test]
fn survives_damage() {
    let text = b"some text, some more text";
    let messages = [response("zstd,gzip", &gzip(&zstd(text))), response("br", BROTLI_TEXT)];
    survives_mutation(Transport::Tcp, 80, &[(DOWN, &messages[0])]);
    survives_mutation(Transport::Tcp, 80, &[(DOWN, &messages[1])]);
}

#[test]
fn inspects_a_mislabelled_body_as_it_is() {
    assert_eq!(receive("gzip", b"plain").text(FileData), ["plain"]);
}

#[test]
fn stops_at_the_limits() {
    let zeros = vec![0; 8 << 20];
    for (coding, bomb) in [("zstd, gzip", gzip(&zstd(&zeros))), ("br", BROTLI_ZEROS.to_vec())] {
        let seen = receive(coding, &bomb);
        assert!((1_000_000..1_100_000).contains(&seen.bytes(FileData)[0].len()), "{coding}");
        assert!(seen.text(Anomaly).contains(&"http.compression_bomb".into()));
        assert_eq!((seen.text(FileSha256), seen.limits), (vec![], vec![Limit::Decompression]));
    }
    let seen = receive("gzip, gzip, gzip", &gzip(&gzip(&gzip(b"deep"))));
    assert_eq!(seen.bytes(FileData), [gzip(b"deep")]);
    assert_eq!(seen.limits, [Limit::Decompression]);
}

#[test]
fn decodes_no_more_than_is_wanted() {
    let text: String = (0..20_000).map(|n| format!("{n} ")).collect();
    let message = response("gzip", &gzip(text.as_bytes()));
    let mut flow = Flow::new(Transport::Tcp, 80);
    flow.sink.depth = Some(100);
    flow.sink.unwanted = vec![FileSize, FileMd5, FileSha1, FileSha256, JsData, FileMagic];
    message.chunks(1000).for_each(|segment| flow.feed(DOWN, segment));
    assert_eq!(flow.sink.text(FileData), [&text[..100]]);
    assert_eq!(flow.sink.skipped, message.len() - 1000);
}

#[test]
fn empty_members_count_against_the_budget() {
    let seen = receive("gzip, gzip", &gzip(&gzip(b"").repeat(5000)));
    assert_eq!(seen.limits, [Limit::Decompression]);
}
