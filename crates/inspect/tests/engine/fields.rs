//! Keywords that test one field of a protocol.

use ngfwd_inspect::Settings;
use ngfwd_wire::{Direction, Time};
use sha2::Digest;

use crate::keywords::{fires_on_datagram, fires_on_exchange};
use crate::link::*;

const GET: &[u8] = b"GET /a HTTP/1.1\r\nHost: h\r\n\r\n";

/// Each case has options, and what replaces their `#` to match and not to.
#[track_caller]
fn check(cases: &[(&str, &str, &str)], fires: impl Fn(&str) -> bool) {
    for (options, matching, other) in cases {
        let fired = [matching, other].map(|with| fires(&options.replace('#', with)));
        assert_eq!(fired, [true, false], "{options} with {matching} and {other}");
    }
}

/// A handshake record with a certificate that is valid through the years 2020 and 2021.
fn certificate() -> Vec<u8> {
    let der =
        |tag: u8, parts: &[&[u8]]| [vec![tag, parts.concat().len() as u8], parts.concat()].concat();
    let name = der(0x30, &[&der(0x31, &[&der(0x30, &[b"\x06\x03\x55\x04\x03\x0c\x01a"])])]);
    let validity = der(0x30, &[b"\x17\x0d200101000000Z\x17\x0d211231235959Z"]);
    let signed = der(0x30, &[b"\x02\x01\x01\x30\x00", &name, &validity, &name, b"\x30\x00"]);
    let sized = |bytes: &[u8]| [&[0, 0, bytes.len() as u8], bytes].concat();
    let list = sized(&sized(&sized(&der(0x30, &[&signed, b"\x30\x00\x03\x01\x00"]))));
    [&[22, 3, 3, 0, list.len() as u8 + 1, 11], &list[..]].concat()
}

#[test]
fn tls_handshakes_and_certificate_dates() {
    let fires_at = |options: &str, seconds| {
        let rule = format!("alert tls any any -> any any ({options} sid:1;)");
        let mut link = Link::tcp_to(&engine(&rule), 443);
        link.now = Time::from_secs(seconds);
        link.ask(client_hello("a"));
        link.answer(certificate());
        link.take_alerts() == [1]
    };
    let cases = [
        ("tls.version:#;", "0x0303", "0x0301"),
        ("ssl_state:#;", "server_keyx|!server_hello", "server_keyx|!client_hello"),
        ("tls_cert_notbefore:#;", "2020", ">2020"),
        ("tls_cert_notbefore:#;", "<=1577836800", "<2020-01-01"),
        ("tls_cert_notafter:2021-06<>#;", "2021-12-31T23:59:59", "2021-12-31 23:59"),
    ];
    check(&cases, |options| fires_at(options, 0));
    for (seconds, expected) in [
        (1_500_000_000, [true, false]),
        (1_600_000_000, [true, false]),
        (1_700_000_000, [false, true]),
    ] {
        assert_eq!(
            ["tls_cert_valid;", "tls_cert_expired;"].map(|o| fires_at(o, seconds)),
            expected
        );
    }
}

#[test]
fn dns_codes_and_flow_facts() {
    let cases = [
        ("dns.rrtype:#;", "A", "!A"),
        ("dns.rrtype:#;", "<2", "AAAA"),
        ("dns.rcode:#;", "0", "NXDOMAIN"),
        (r##"dns.query.name; content:"#";"##, "a.b", "b.a"),
        ("l3_proto:#;", "ipv4", "ipv6"),
        ("flow.age:#;", "0", ">0"),
        ("app-layer-protocol:#,final;", "dns", "!dns"),
    ];
    check(&cases, |options| fires_on_datagram(options, &dns_query("a.b")));
    assert!(fires_on_datagram("app-layer-protocol:failed;", b""));
}

#[test]
fn http2_frames() {
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let request = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(4, 0, 0, &[0, 1, 0, 0, 16, 0, 0, 3, 0, 0, 0, 100]),
        frame(8, 0, 0, &[0, 0, 1, 0]),
        frame(1, 0x25, 1, b"\0\0\0\0\x0f\x82\x85"),
        frame(7, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 11]),
    ];
    let cases = [
        ("http2.frametype:#;", "GOAWAY", "RST_STREAM"),
        ("http2.errorcode:#;", "ENHANCE_YOUR_CALM", "1"),
        ("http2.window:#;", "256", ">256"),
        (r#"http.uri; content:"/index"; http2.priority:#;"#, "15", "16"),
        ("http2.settings:SETTINGS_#;", "HEADER_TABLE_SIZE>4095", "HEADER_TABLE_SIZE<4096"),
        ("http2.settings:SETTINGS_#;", "MAX_CONCURRENT_STREAMS", "ENABLE_PUSH"),
        ("http2.settings:SETTINGS_MAX_CONCURRENT_STREAMS#;", "=100", "!=100"),
        (r##"http2.header_name; content:"#";"##, "path", "index"),
        (r##"http.response_line; content:"200#|0d 0a|";"##, "", " "),
    ];
    let answer = frame(1, 5, 1, b"\x88");
    check(&cases, |options| fires_on_exchange(options, &request.concat(), &answer));
}

#[test]
fn ssh_versions() {
    let cases = [
        ("ssh.protoversion:#;", "2_compat", "2.0"),
        ("ssh.protoversion:#;", "1.99", "1"),
        ("ssh.softwareversion:#;", "ab", "a"),
    ];
    check(&cases, |options| fires_on_exchange(options, b"SSH-1.99-ab\r\n", b""));
}

#[test]
fn a_file_that_is_cut_short_is_at_least_as_large_as_what_was_seen() {
    let cases = [("filesize:#;", ">3", ">4"), ("filesize:#; filestore;", "!2", "<9")];
    check(&cases, |options| {
        let mut link =
            Link::tcp(&engine(&format!("alert http any any -> any any ({options} sid:1;)")));
        link.ask(GET);
        link.answer(b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n1234");
        link.reconnect();
        link.take_alerts() == [1]
    });
}

#[test]
fn block_lists_take_each_digest_and_reach_into_archives() {
    let rules = "alert http any any -> any any (filemd5:md5; sid:1;)
        alert http any any -> any any (filesha1:sha1; sid:2;)
        alert http any any -> any any (filesha256:sha256; sid:3;)";
    let lists = [
        hex::encode(md5::Md5::digest("abc")),
        hex::encode(sha1::Sha1::digest("abc")),
        hex::encode(sha2::Sha256::digest("abc")),
    ];
    let [md5, sha1, sha256] = lists.each_ref().map(String::as_bytes);
    let files = [("a.rules", rules.as_bytes()), ("md5", md5), ("sha1", sha1), ("sha256", sha256)];
    let mut link = Link::tcp(&compile(load_files(&files), Settings::default()));
    let zip = [&b"PK\x03\x04"[..], &[0; 14], b"\x03\0\0\0\x03\0\0\0\x01\0\0\0nabc"].concat();
    for (body, expected) in [(&b"abc"[..], &[1, 2, 3][..]), (&zip, &[3]), (b"abd", &[])] {
        link.ask(GET);
        link.answer(response("", body));
        assert_eq!(link.take_alerts(), expected);
    }
}

#[test]
fn parts_of_a_request_line() {
    let cases = [
        (r##"http_uri:scheme; content:"#"; bufferlen:4;"##, "http", "host"),
        (r##"http_uri:host; content:"#"; bufferlen:4;"##, "host", "http"),
        (r##"http_raw_uri:port; content:"#";"##, "81", "host"),
        (r##"http_uri:fragment; content:"#";"##, "end", "aGk"),
        (r##"http_version_match:"#"; service:http;"##, "1.0 2.0", "1.1"),
        (
            r##"http.uri; base64_decode:offset 1; content:"#"; base64_data; content:"hi";"##,
            "aGk",
            "hi",
        ),
    ];
    let request = b"GET http://host:81/aGk#end HTTP/1.0\r\n\r\n";
    check(&cases, |options| fires_on_exchange(options, request, b""));
}

#[test]
fn a_rule_loads_only_if_what_it_requires_is_here() {
    let cases = [
        ("requires:version #;", ">= 7.0.3 < 8", ">= 8"),
        ("requires:version#;", ">=8|>=7.0.10", ">=8|>7.0.10"),
        ("requires:feature ja3, keyword #;", "http.uri", "lua"),
    ];
    check(&cases, |o| load(&format!("alert ip any any -> any any ({o} sid:1;)")).loaded() == 1);
}

#[test]
fn the_client_may_answer_the_first_of_two_syn_acks() {
    let rule = r#"alert http any any -> any any (file.data; content:"body"; sid:1;)"#;
    let mut link = Link::tcp(&engine(rule));
    link.packet(Direction::ToClient, u32::MAX, SYN | ACK, b"");
    link.packet(Direction::ToClient, 777, SYN | ACK, b"");
    link.ask(GET);
    link.answer(response("", b"body"));
    assert_eq!(link.take_alerts(), [1]);
}

#[test]
fn a_value_that_comes_again_is_judged_as_it_was_at_first() {
    let rules = r#"alert http any any -> any any (http.user_agent; content:"Burrower"; sid:1;)
        alert http any any -> any any (http.server; content:"Burrower"; sid:2;)
        alert http any any -> any any (http.server; content:"Digger"; sid:3;)"#;
    let mut link = Link::tcp(&engine(rules));
    for (name, alerts) in
        [("A Burrower", &[1, 2][..]), ("A Borrower", &[]), ("Digger Burrower", &[1, 2, 3])]
            .repeat(3)
    {
        link.ask(format!("GET / HTTP/1.1\r\nUser-Agent: {name}\r\n\r\n"));
        link.answer(response(&format!("Server: {name}\r\n"), b""));
        assert_eq!(link.take_alerts(), alerts, "{name}");
    }
}

#[test]
fn flowbits_pass_down_a_chain_within_one_request_whatever_triggers_each_rule() {
    for middle in [r#"content:"GET""#, r#"pcre:"/^GET/""#] {
        let rules = [
            r#"http.uri; content:"/door"; flowbits:set,in; sid:1;"#,
            &format!("flowbits:isset,in; http.method; {middle}; flowbits:set,on; sid:2;"),
            r#"flowbits:isset,on; http.user_agent; content:"Burrower"; sid:3;"#,
        ];
        let rules = rules.map(|it| format!("alert http any any -> any any ({it})\n")).concat();
        let mut link = Link::tcp(&engine(&rules));
        for (line, alerts) in
            [("GET /", &[][..]), ("GET /door", &[1, 2, 3]), ("PUT /", &[3]), ("GET /", &[2, 3])]
        {
            link.ask(format!("{line} HTTP/1.1\r\nUser-Agent: Burrower\r\n\r\n"));
            assert_eq!(link.take_alerts(), alerts, "{middle} {line}");
        }
    }
}
