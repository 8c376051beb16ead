use crate::Field::*;
use crate::Transport::{Tcp, Udp};
use crate::testing::{DOWN, Flow, UP, any_segmentation, play, survives_mutation};
use crate::{Limit, Protocol};

const QUERY: &[u8] = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x03wWw\x07example\x03org\0\0\x01\0\x01";

fn response() -> Vec<u8> {
    let record = |name: &[u8], rrtype: u8, data: &[u8]| {
        [name, &[0, rrtype, 0, 1, 0, 0, 1, 44, 0, data.len() as u8], data].concat()
    };
    let soa = b"\x02ns\xc0\x10\x01h\xc0\x10\0\0\0\x01\0\0\0\x02\0\0\0\x03\0\0\0\x04\0\0\0\x05";
    [
        b"\x12\x34\x81\x83\0\x01\0\x06\0\x01\0\0",
        &QUERY[12..],
        &record(b"\xc0\x0c", 5, b"\x03cdn\xc0\x10"),
        &record(b"\xc0\x2d", 1, &[192, 0, 2, 7]),
        &record(b"\xc0\x2d", 28, b"\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\x01"),
        &record(b"\0", 16, b"\x02ab\x01c"),
        &record(b"\xc0\x10", 15, b"\0\x0a\x02mx\xc0\x10"),
        &record(b"\xc0\x10", 33, b"\0\x01\0\x02\x13\xc4\xc0\x0c"),
        &record(b"\xc0\x10", 6, soa),
    ]
    .concat()
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

#[test]
fn gives_questions_and_records_on_any_port() {
    let seen = play(Udp, 8053, &[(UP, QUERY), (DOWN, &response())]);
    assert_eq!(seen.text(DnsQuery), ["wWw.example.org"]);
    assert_eq!(seen.text(DnsQuestionName), ["wWw.example.org"; 2]);
    assert_eq!(seen.text(DnsId), ["4660"; 2]);
    assert_eq!(seen.text(DnsFlags), ["256", "33155"]);
    assert_eq!(seen.text(DnsRcode), ["0", "3"]);
    assert_eq!(seen.text(DnsAnswerType), ["5", "1", "28", "16", "15", "33"]);
    assert_eq!(seen.text(DnsAnswerTtl), ["300"; 6]);
    assert_eq!(seen.text(DnsAnswerName)[2..5], ["cdn.example.org", "", "example.org"]);
    assert_eq!(
        seen.text(DnsAnswerData).join("|"),
        "cdn.example.org|192.0.2.7|2001:0db8:0000:0000:0000:0000:0000:0001|abc|\
         mx.example.org|1 2 5060 wWw.example.org"
    );
    assert_eq!(seen.text(DnsAuthorityData), ["ns.example.org h.example.org 1 2 3 4 5"]);
    assert!(seen.bytes(Anomaly).is_empty() && seen.transactions.iter().all(|tx| tx.ended));
}

#[test]
fn parses_several_questions_and_messages_however_they_are_cut() {
    let mut two = [QUERY, b"\x01b\xc0\x10\0\x1c\0\x01"].concat();
    two[5] = 2;
    let queries = [framed(QUERY), framed(&two)].concat();
    for port in [53, 8053] {
        let seen = any_segmentation(port, &[(UP, &queries), (DOWN, &framed(&response()))]);
        assert_eq!(seen.text(DnsQuery), ["wWw.example.org", "wWw.example.org", "b.example.org"]);
        assert_eq!(seen.text(DnsQuestionType), ["1", "1", "28", "1"]);
    }
}

#[test]
fn neither_junk_nor_a_gap_hides_later_queries() {
    let seen =
        play(Udp, 53, &[(UP, b"junk"), (DOWN, b"junk"), (UP, QUERY), (UP, b"x"), (UP, QUERY)]);
    assert_eq!(seen.text(DnsQuery).len(), 2);
    assert_eq!(seen.text(Anomaly), ["dns.malformed_data"]);

    let (mut flow, query) = (Flow::new(Tcp, 53), framed(QUERY));
    flow.feed(UP, &query[..20]);
    flow.gap(UP, 5);
    flow.feed(UP, &query[25..]);
    flow.feed(UP, &query);
    assert_eq!(flow.finish().text(DnsQuery), ["wWw.example.org"]);
}

#[test]
fn a_flow_picked_up_at_a_response_gives_no_query_for_it() {
    let seen = play(Udp, 40000, &[(UP, &response())]);
    assert_eq!(seen.protocols, [Protocol::Dns]);
    assert!(seen.bytes(DnsQuery).is_empty() && seen.bytes(Anomaly).is_empty());
}

#[test]
fn a_query_cannot_pass_for_another_protocol_by_its_id() {
    let mut query = QUERY.to_vec();
    query[..2].copy_from_slice(&[4, 0]);
    query.resize(100, 0);
    assert_eq!(play(Udp, 53, &[(UP, &query)]).text(DnsQuery), ["wWw.example.org"]);
}

#[test]
fn leaves_lookalikes_alone() {
    let mut multicast = QUERY.to_vec();
    multicast[2] = 0;
    for (port, datagram) in [(137, QUERY), (5353, &multicast), (4000, &[0; 12])] {
        assert_eq!(play(Udp, port, &[(UP, datagram)]).protocols, []);
    }
}

#[test]
fn bounds_the_work_of_compression() {
    for (name, anomaly) in [
        (&b"\xc0\x0c"[..], "dns.infinite_loop"),
        (b"\x01a\xc0\x0c", "dns.too_many_labels"),
        (b"\x08aaaaaaaa\xc0\x0c", "dns.name_too_long"),
    ] {
        let question = [name, b"\0\x01\0\x01"].concat();
        let seen = play(Udp, 53, &[(UP, &[&QUERY[..12], &question].concat())]);
        assert_eq!(seen.text(Anomaly), [anomaly]);
    }
    let mut bomb = [&QUERY[..12], b"\x08aaaaaaaa", &b"\xc0\x0c\0\x01\0\x01".repeat(200)].concat();
    bomb[5] = 200;
    let seen = play(Udp, 53, &[(UP, &bomb)]);
    assert_eq!(seen.limits, [Limit::Oversized]);
    assert!(seen.bytes(DnsQuery).concat().len() < 32 * bomb.len());
}

#[test]
fn survives_damage() {
    survives_mutation(Udp, 53, &[(UP, QUERY), (DOWN, &response())]);
    survives_mutation(Tcp, 53, &[(UP, &framed(QUERY)), (DOWN, &framed(&response()))]);
}
