//! Each dialect keeps its own meaning.

use crate::keywords::{fires_on_datagram, fires_on_exchange};
use crate::link::*;

const SNORT2: &str = "metadata:service dns;";
const SNORT3: &str = "service:irc;";

#[test]
fn keywords_that_differ() {
    let cases: &[(&str, &[u8], [bool; 3])] = &[
        (r#"content:"k"; isdataat:2,relative;"#, b"k12", [true, false, false]),
        ("dsize:1<>3;", b"123", [false, true, false]),
        (r#"content:!"k"; isdataat:!1,relative;"#, b"k12", [true, false, false]),
        (r#"content:"k"; fast_pattern:only; target:src_ip;"#, b"K", [false, true, true]),
        ("byte_test:3,=,8,0,string;", b"010", [true, false, false]),
    ];
    for (options, payload, expected) in cases {
        let fired = ["", SNORT2, SNORT3]
            .map(|mark| fires_on_datagram(&format!("{options} {mark}"), payload));
        assert_eq!(fired, *expected, "{options}");
    }
}

#[test]
fn http_in_snort_rules() {
    let request = b"GET /%61b?id=x%21 HTTP/1.1\r\nUser-Agent: Tool\r\n\r\n";
    let cases = [
        (
            r##"http_uri; content:"/AB",nocase,depth 3; content:"#",distance 1,within 2;"##,
            "id",
            "d=",
        ),
        (r##"http_uri:path; bufferlen:#;"##, "3", "9"),
        (r##"http_header:field user-agent; content:"#",depth 4;"##, "Tool", "User"),
        (r##"http_param:"ID",nocase; content:"#";"##, "x!", "ab"),
        (r##"flow:to_client; http_uri; content:"#"; file_data; content:"body";"##, "/ab", "/cd"),
        (r##"content:"/ab"; http_uri; urilen:#; metadata:service http;"##, "13", "9"),
        (r##"file_data; content:"body"; pcre:"/#/H"; metadata:service http;"##, "Length", "Width"),
    ];
    for (options, matching, other) in cases {
        let fires =
            |with| fires_on_exchange(&options.replace('#', with), request, &response("", b"body"));
        assert_eq!((fires(matching), fires(other)), (true, false), "{options}");
    }
}

#[test]
fn a_service_replaces_the_ports_once_a_protocol_is_recognised() {
    let engine = engine(r#"alert tcp any any -> any 80 (content:"marker"; service:http; sid:1;)"#);
    let cases = [
        (8080, "PUT / HTTP/1.1\r\nContent-Length: 6\r\n\r\nmarker", 1),
        // In HTTP, the payload is the body.
        (80, "GET /marker HTTP/1.1\r\n\r\n", 0),
        (80, "\0\0marker\0\0\0\0\0\0\0\0\0\0", 1),
        (8080, "\0\0marker", 0),
    ];
    for (port, request, alerts) in cases {
        let mut link = Link::tcp_to(&engine, port);
        link.ask(request);
        assert_eq!(link.take_alerts().len(), alerts, "{port} {request:?}");
    }
}

#[test]
fn snort3_rules_span_lines_and_its_file_lends_its_dialect() {
    let rules = "/* a\n comment */\nalert udp\n(\n  msg:\"a; b\";\n  # why\n  content:\"K\", nocase;\n  sid:1;\n)\n\
        alert udp any any -> any any (content:\"k\"; isdataat:1,relative; sid:2;)";
    let mut link = Link::udp(&engine(rules));
    link.ask("k1");
    assert_eq!(link.take_alerts(), [1]);
}

#[test]
fn snort2_headers_are_as_they_were_sent() {
    let request = b"GET / HTTP/1.1\r\nA: 1\r\nCookie: c\r\nA: 2 \r\n\r\n";
    let cases = [
        r#"content:"|0D 0A 0D 0A|"; http_header;"#,
        r#"content:"Cookie:"; http_header; pcre:"/^ c\r\nA: 2 /HR";"#,
    ];
    for options in cases {
        let fires = |mark| fires_on_exchange(&format!("{options} {mark}"), request, b".");
        assert_eq!(["", SNORT2].map(fires), [false, true], "{options}");
    }
}
