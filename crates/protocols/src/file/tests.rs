use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;

use crate::Field::*;
use crate::testing::{DOWN, Recorder, any_segmentation, play, survives_mutation};
use crate::{Limit, Transport};

fn response(kind: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n").as_bytes(), body].concat()
}

#[track_caller]
fn receive(kind: &str, body: &[u8]) -> Recorder {
    any_segmentation(80, &[(DOWN, &response(kind, body))])
}

/// A deflated member is written as a stream is, with its sizes after it.
fn member(name: &str, content: &[u8], deflate: bool) -> Vec<u8> {
    let mut header = [&b"PK\x03\x04"[..], &[0; 26]].concat();
    header[26] = name.len() as u8;
    if !deflate {
        header[18..22].copy_from_slice(&(content.len() as u32).to_le_bytes());
        return [&header, name.as_bytes(), content].concat();
    }
    (header[6], header[8]) = (8, 8);
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content).unwrap();
    [&header, name.as_bytes(), &encoder.finish().unwrap(), b"PK\x07\x08", &[0; 12]].concat()
}

#[test]
fn names_types() {
    let tar = [&[0; 257][..], b"ustar  \0", &[0; 800]].concat();
    let mut program = [&b"MZ"[..], &[0; 300]].concat();
    for (at, bytes) in [(0x3c, &b"\x80"[..]), (0x80, b"PE\0\0\x64\x86"), (0x97, b"\x20\x0b\x02")] {
        program[at..at + bytes.len()].copy_from_slice(bytes);
    }
    let cases: &[(&[u8], &str)] = &[
        (&tar, "POSIX tar archive (GNU)"),
        (&program, "PE32+ executable (DLL) x86-64, for MS Windows"),
        (b"MZ", "MS-DOS executable"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0", "ELF 64-bit LSB executable"),
        (b"PK\x03\x04", "Zip archive data"),
        (b"%PDF-1.7\n", "PDF document, version 1.7"),
        (b"\xca\xfe\xba\xbe\0\0\0\x34", "compiled Java class data"),
        (b"#!/bin/sh\n", "POSIX shell script, ASCII text executable"),
        (b"\n<!DOCTYPE HTML>\xc3\xa9", "HTML document, Unicode text, UTF-8 text"),
        (b"\x01\x02", "data"),
    ];
    for (content, description) in cases {
        assert_eq!(receive("x/y", content).text(FileMagic), [*description]);
    }
}

#[test]
fn normalises_scripts() {
    let cases = [
        ("var  a =\n\tb /* c */ + +1 ; // d\n e", "var a=b+ +1;e"),
        (r#"f("\x41\u0042\u{43}\104\61x \" \\", '// %41')"#, r#"f("ABCD1x \" \\",'// %41')"#),
        (r#"x = unescape ( "%62%u0061" + '%72%zz' );"#, r#"x="bar%zz";"#),
        ("window.decodeURIComponent('%c3%a9') + 'e' + y", "'ée'+y"),
        (r#""e" + String.fromCharCode(118, 0x61, 108)"#, r#""eval""#),
        ("unescape(v); String.fromCharCode (n)", "unescape(v);String.fromCharCode(n)"),
        (r"\u0065val(a / 2, /['/] \//g)", r"eval(a/2,/['/] \//g)"),
    ];
    for (source, normal) in cases {
        assert_eq!(receive("text/javascript", source.as_bytes()).text(JsData), [normal]);
    }
    let all: String = cases.iter().map(|case| case.0).collect();
    let script = response("text/javascript", all.as_bytes());
    survives_mutation(Transport::Tcp, 80, &[(DOWN, &script)]);
}

#[test]
fn finds_inline_scripts() {
    let page = b"<p>a = 1<<SCRIPT x='>'> if (a </s/) b </Script> text <script>c = '<b>'</script>";
    assert_eq!(receive("text/html", page).text(JsData), ["if(a</s/)b c='<b>'"]);
}

#[test]
fn script_tags_end_where_a_browser_ends_them() {
    let cases = [
        ("<script a=b'c>f()</script>", "f()"),
        ("<script a=b=' \" c = '>'>f()</script\n>", "f()"),
        ("<script>a='</scripts';f()</script/>", "a='</scripts';f()"),
        ("<scripts>x=\"<script>f()</script>", "f()"),
    ];
    for (page, script) in cases {
        assert_eq!(receive("text/html", page.as_bytes()).text(JsData), [script], "{page}");
    }
}

#[test]
fn reads_zip_members() {
    let inner = member("c.txt", b"abc", true);
    let archive = [
        member("dir/", b"", false),
        member("a.txt", b"PK stored ", false),
        member("b.txt", &b"deflated ".repeat(2), true),
        member("inner.zip", &inner, true),
        b"PK\x01\x02".to_vec(),
    ]
    .concat();
    let seen = receive("application/zip", &archive);
    assert_eq!(seen.text(ZipMemberName), ["dir/", "a.txt", "b.txt", "inner.zip", "c.txt"]);
    assert_eq!(seen.text(ZipMemberData), ["PK stored deflated deflated abc"]);
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(seen.text(ZipMemberSha256)[2], abc);
    assert_eq!((seen.bytes(FileData), &seen.limits[..]), (vec![&archive[..]], &[][..]));
    survives_mutation(Transport::Tcp, 80, &[(DOWN, &response("a/b", &archive))]);
}

#[test]
fn stops_at_the_limits_of_an_archive() {
    let read = |archive: &[u8]| play(Transport::Tcp, 80, &[(DOWN, &response("a/b", archive))]);
    let bomb = read(&member("1", &member("2", &vec![0; 8 << 20], true), true));
    assert!(bomb.bytes(ZipMemberData)[0].len() < 1_100_000);
    assert_eq!(bomb.limits, [Limit::Decompression]);

    let deep = read(&["4", "3", "2", "1"].iter().fold(vec![0], |all, n| member(n, &all, false)));
    assert_eq!(deep.text(ZipMemberName), ["1", "2", "3"]);
    assert_eq!(deep.limits, [Limit::Decompression]);

    let many = read(&member("m", b"x", false).repeat(2000));
    assert_eq!((many.text(ZipMemberName).len(), many.limits), (1024, vec![Limit::Oversized]));
}

#[test]
fn counts_a_file_too_long_to_search_for_scripts() {
    let script = b"<script>f()</script>";
    let page = [&vec![b' '; (1 << 20) - script.len()][..], script].concat();
    for (more, limits) in [(&b""[..], vec![]), (script, vec![Limit::Oversized])] {
        let seen = play(Transport::Tcp, 80, &[(DOWN, &response("text/html", &page)), (DOWN, more)]);
        assert_eq!((seen.text(JsData), seen.limits), (vec!["f()".into()], limits));
    }
}
