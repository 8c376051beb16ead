//! How a stream is cut up, ordered and repeated changes nothing.

use ngfwd_inspect::{Cause, Verdict};
use ngfwd_wire::Direction::ToServer;

use crate::link::*;

/// Delivers `bytes` in random overlapping pieces, and returns how many of them the server could
/// read in order when the flow was dropped, or `None` if it never was.
fn deliver(link: &mut Link, bytes: &[u8], random: &mut fastrand::Rng) -> Option<usize> {
    let longest = [1, 3, 20, 1460][random.usize(..4)];
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let end = (start + random.usize(1..=longest)).min(bytes.len());
        pieces.push(start.saturating_sub(random.usize(..4) / 3 * 5)..end);
        start = end;
    }
    match random.u8(..3) {
        0 => random.shuffle(&mut pieces),
        1 => pieces.reverse(),
        _ => {}
    }
    let mut arrived = vec![false; bytes.len()];
    for piece in pieces {
        match link.packet(ToServer, piece.start as u32, ACK, &bytes[piece.clone()]) {
            Verdict::Forward => arrived[piece].fill(true),
            Verdict::DropFlow(Cause::Rule, _) => {
                return Some(arrived.iter().take_while(|&&has| has).count());
            }
            other => panic!("{other:?}"),
        }
    }
    None
}

#[test]
fn the_bytes_that_complete_a_match_never_arrive_and_near_misses_do() {
    let post = |body: &str| {
        format!("POST /up HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .into_bytes()
    };
    let filler = "-".repeat(300);
    let over_tcp =
        |message: Vec<u8>| [&(message.len() as u16).to_be_bytes(), &message[..]].concat();
    // Each case: the options, what matches, what nearly does, and how many final bytes are not needed.
    let cases: Vec<(&str, Vec<u8>, Vec<u8>, usize)> = vec![
        (r#"content:"attack";"#, b"an attack!".into(), b"an attac k".into(), 1),
        (r#"content:"ab"; nocase;"#, b"xxAB".into(), b"xxA B".into(), 0),
        (
            r#"content:"|00 01|"; offset:2; depth:2; content:"tail"; distance:3;"#,
            b"..\0\x01...tail".into(),
            b"...\0\x01...tail".into(),
            0,
        ),
        (
            r#"content:"first"; content:"second"; distance:0;"#,
            format!("first{filler}second").into(),
            format!("second{filler}first").into(),
            0,
        ),
        (
            r#"content:"a literal that is longer than the part scanned for";"#,
            b"a literal that is longer than the part scanned for".into(),
            b"a literal that is longer than the part scanned fox".into(),
            0,
        ),
        (
            r#"content:"size="; byte_test:4,>,1000,0,relative,string,dec;"#,
            b"size=0999 size=1001".into(),
            b"size=0999 size=1000".into(),
            0,
        ),
        (
            r#"content:"USER "; pcre:"/^[a-z]{40}/R";"#,
            format!("USER {}", "a".repeat(40)).into(),
            format!("USER {}1", "a".repeat(39)).into(),
            0,
        ),
        (r#"pcre:"/x[0-9]+y/";"#, b"x12 x345y".into(), b"x12 xy".into(), 0),
        (
            r#"content:"len"; byte_jump:1,0,relative; content:"end"; within:3;"#,
            b"len\x04....end".into(),
            b"len\x03....end".into(),
            0,
        ),
        (
            r#"http.uri; content:"/etc/passwd";"#,
            b"GET /a/../etc/%70asswd HTTP/1.1\r\n\r\n".into(),
            b"GET / HTTP/1.1\r\nA: /etc/passwd\r\n\r\n".into(),
            2,
        ),
        (
            r#"http.method; content:"GET"; http.host; content:"bad.example";"#,
            b"GET / HTTP/1.1\r\nHost: BAD.example\r\n\r\n".into(),
            b"PUT / HTTP/1.1\r\nHost: bad.example\r\n\r\n".into(),
            0,
        ),
        (
            r#"http.uri; content:"/up"; http.request_body; content:"one"; content:"two"; within:9;"#,
            post("one.......two one.two"),
            post("one.......two"),
            0,
        ),
        (r#"http.request_body; url_decode; content:"a b/c";"#, post("a+b%2fc"), post("a+b%2ec"), 0),
        (
            r#"dns.query; content:"bad.example";"#,
            over_tcp(dns_query("bad.example")),
            over_tcp(dns_query("good.example")),
            0,
        ),
        (
            r#"tls.sni; content:"bad.example";"#,
            client_hello("bad.example"),
            client_hello("good.example"),
            0,
        ),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for (options, bad, good, spare) in cases {
        let mut link = Link::tcp(&engine(&format!(
            "drop tcp any any -> any any (flow:established,to_server; {options} sid:1;)"
        )));
        for _ in 0..100 {
            let readable = deliver(&mut link, &bad, &mut random);
            assert!(
                readable.is_some_and(|readable| readable < bad.len() - spare),
                "{options}: {readable:?}"
            );
            assert_eq!(link.take_alerts(), [1], "{options}");
            link.reconnect();
            assert_eq!(deliver(&mut link, &good, &mut random), None, "{options}");
            link.reconnect();
        }
    }
}

#[test]
fn a_retransmission_cannot_replace_what_was_inspected() {
    let mut link = Link::tcp(&engine(r#"drop tcp any any -> any any (content:"attack"; sid:1;)"#));
    assert_eq!(link.packet(ToServer, 0, ACK, b"attach"), Verdict::Forward);
    assert_eq!(
        link.packet(ToServer, 0, ACK, b"attack"),
        Verdict::DropPacket(Cause::StreamConflict)
    );
    assert_eq!(link.packet(ToServer, 3, ACK, b"ach more"), Verdict::Forward);
}

#[test]
fn data_on_a_syn_meets_rules_for_established_flows() {
    let mut link = Link::tcp(&engine(
        r#"drop tcp any any -> any any (flow:established; content:"attack"; sid:1;)"#,
    ));
    assert!(matches!(link.packet(ToServer, u32::MAX, SYN, b"attack"), Verdict::DropFlow(..)));
}

#[test]
fn depth_counts_from_the_stream_the_turn_and_the_packet() {
    let mut link =
        Link::tcp(&engine(r#"alert tcp any any -> any any (content:"MAGIC"; depth:5; sid:1;)"#));
    let mut alerts_after = |pieces: &[&str]| {
        pieces.iter().for_each(|piece| _ = link.ask(piece));
        link.answer("ok");
        link.take_alerts().len()
    };
    assert_eq!(alerts_after(&["MAG", "IC"]), 1);
    assert_eq!(alerts_after(&["M", "AGIC"]), 1);
    assert_eq!(alerts_after(&["..", "MAGIC"]), 1);
    assert_eq!(alerts_after(&[".MAGIC"]), 0);
}

#[test]
fn each_byte_is_scanned_once_and_a_match_alerts_once() {
    let mut link = Link::tcp(&engine(r#"alert tcp any any -> any any (content:"attack"; sid:1;)"#));
    link.ask("an attack");
    (0..100).for_each(|_| _ = link.ask([b'.'; 100]));
    assert_eq!((link.take_alerts(), link.counter("scanned_bytes")), (vec![1], 10_009));
}

#[test]
fn a_body_that_ends_with_its_connection_is_complete() {
    let mut link = Link::tcp(&engine(
        r#"alert http any any -> any any (file.data; bsize:4; content:"body"; sid:1;)"#,
    ));
    link.ask("GET / HTTP/1.0\r\n\r\n");
    link.answer("HTTP/1.0 200 OK\r\n\r\nbody");
    assert_eq!(link.take_alerts(), []);
    link.packet(ToServer.reverse(), 23, FIN | ACK, b"");
    assert_eq!(link.take_alerts(), [1]);
}

#[test]
fn a_body_gives_the_same_alerts_whole_or_in_pieces() {
    let options = [
        r#"content:"aab!"; content:"b!a"; pcre:"/^b+!/R";"#,
        r#"content:"!!ab"; content:"ba"; distance:2; within:4; content:"!b!"; distance:0;"#,
        r#"content:"b!b"; fast_pattern; content:"a!a"; byte_test:1,=,33,2,relative;"#,
        r#"content:"a!b!a!"; nocase; isdataat:30,relative;"#,
        r#"content:"!"; depth:1; pcre:"/a{4}b/";"#,
    ];
    let rule = |(options, sid)| {
        format!("alert http any any -> any any (file.data; {options} sid:{sid};)\n")
    };
    let mut link = Link::tcp(&engine(&options.into_iter().zip(1..).map(rule).collect::<String>()));
    let (mut random, mut fired) = (fastrand::Rng::with_seed(11), [0; 5]);
    for _ in 0..400 {
        let body: Vec<u8> = (0..random.usize(50..300)).map(|_| b"ab!"[random.usize(..3)]).collect();
        let [whole, cut] = [usize::MAX, random.usize(1..20)].map(|piece| {
            link.ask("GET / HTTP/1.1\r\n\r\n");
            response("", &body).chunks(piece).for_each(|piece| _ = link.answer(piece));
            link.reconnect();
            link.take_alerts()
        });
        assert_eq!(whole, cut, "{}", String::from_utf8_lossy(&body));
        whole.iter().for_each(|&sid| fired[sid as usize - 1] += 1);
    }
    assert!(fired.iter().all(|count| (10..390).contains(count)), "{fired:?}");
}

#[test]
fn raw_bytes_trigger_a_rule_whose_fields_come_later() {
    let rule = r#"alert http any any -> any any (content:"/rare.php"; fast_pattern; http.host; content:"a"; sid:1;)"#;
    let mut link = Link::tcp(&engine(rule));
    link.ask("GET /rare.php HTTP/1.1\r\n");
    assert_eq!(link.take_alerts(), []);
    link.ask("Host: a\r\n\r\n");
    assert_eq!(link.take_alerts(), [1]);
}
