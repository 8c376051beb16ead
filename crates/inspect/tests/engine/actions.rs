//! Verdicts, and the state that rules keep.

use std::time::Duration;

use ngfwd_inspect::{Cause, Notify, Settings, Skip, Verdict};
use ngfwd_wire::Direction::ToServer;

use crate::link::*;

#[test]
fn each_action_has_its_verdict() {
    let cases = [
        ("alert tcp", Verdict::Forward, 1),
        ("drop tcp", Verdict::DropFlow(Cause::Rule, Notify::Nobody), 1),
        ("drop tcp-pkt", Verdict::DropPacket(Cause::Rule), 1),
        ("reject tcp", Verdict::DropFlow(Cause::Rule, Notify::Sender), 1),
        ("rejectboth tcp", Verdict::DropFlow(Cause::Rule, Notify::Both), 1),
        ("reject tcp-pkt", Verdict::RejectPacket(Notify::Sender), 1),
        ("pass tcp", Verdict::Bypass(Skip::PassRule), 0),
    ];
    for (action, verdict, alerts) in cases {
        let mut link =
            Link::tcp(&engine(&format!(r#"{action} any any -> any any (content:"word"; sid:1;)"#)));
        assert_eq!((link.ask("a word"), link.take_alerts().len()), (verdict, alerts), "{action}");
    }
}

#[test]
fn pass_wins_over_drop_on_one_packet() {
    let rules = r#"drop tcp any any -> any any (content:"/admin"; sid:1;)
        pass http any any -> any any (http.host; content:"ours"; sid:2;)"#;
    let mut link = Link::tcp(&engine(rules));
    assert_eq!(
        link.ask("GET /admin HTTP/1.1\r\nHost: ours\r\n\r\n"),
        Verdict::Bypass(Skip::PassRule)
    );
    assert_eq!(link.take_alerts(), []);
}

#[test]
fn alert_only_drops_nothing() {
    let rules = load(r#"drop tcp any any -> any any (content:"word"; sid:1;)"#);
    let mut link = Link::tcp(&compile(rules, Settings { alert_only: true, ..Settings::default() }));
    assert_eq!((link.ask("a word"), link.take_alerts()), (Verdict::Forward, vec![1]));
}

#[test]
fn flowbits_and_flowints_belong_to_one_flow_and_are_set_before_they_are_read() {
    let rules = r#"alert udp any any -> any any (flowbits:isset,other|on; content:"x"; sid:1;)
        alert udp any any -> any any (content:"set!"; flowbits:set,on; flowint:n,+,1; noalert; sid:2;)
        alert udp any any -> any any (content:"clear"; flowbits:unset,on; flowbits:noalert; sid:3;)
        alert udp any any -> any any (flowint:n,==,2; flowbits:isnotset,on; sid:4;)"#;
    let mut link = Link::udp(&engine(rules));
    for (payload, expected) in
        [("x", &[][..]), ("x set!", &[1]), ("set!", &[]), ("clear x", &[4]), ("set!", &[])]
    {
        link.ask(payload);
        assert_eq!(link.take_alerts(), expected, "{payload}");
    }
    link.reconnect();
    link.ask("x");
    assert_eq!(link.take_alerts(), []);
}

#[test]
fn xbits_span_flows_and_workers_until_they_expire() {
    let engine = engine(
        r#"alert udp any any -> any any (content:"mark"; xbits:set,m,track ip_src,expire 10; noalert; sid:1;)
        alert udp any any -> any any (content:"test"; xbits:isset,m,track ip_src; sid:2;)"#,
    );
    Link::udp(&engine).ask("mark");
    for (host, seconds, alerts) in [(2, 9, 1), (3, 9, 0), (2, 10, 0)] {
        let mut link = Link::udp(&engine);
        (link.client, link.now) =
            ([10, 0, 0, host].into(), link.now + Duration::from_secs(seconds));
        link.ask("test");
        assert_eq!(link.take_alerts().len(), alerts);
    }
}

#[test]
fn rates_count_across_workers() {
    // Five matches at once and one a minute later: `A` alerts and drops, `d` only drops.
    let cases = [
        ("threshold:type limit,", "AAdddA"),
        ("threshold:type threshold,", ".A.A.."),
        ("threshold:type both,", ".Addd."),
        ("detection_filter:", "..AAA."),
    ];
    for (kind, expected) in cases {
        let engine = engine(&format!(
            r#"drop udp any any -> any any (content:"x"; {kind} track by_src, count 2, seconds 60; sid:1;)"#
        ));
        let outcome = |nth: u64| {
            let mut link = Link::udp(&engine);
            link.now = link.now + Duration::from_secs(nth / 5 * 60);
            match (link.ask("x"), link.take_alerts().len()) {
                (Verdict::Forward, 0) => '.',
                (Verdict::DropPacket(_), 0) => 'd',
                (Verdict::DropPacket(_), 1) => 'A',
                other => panic!("{other:?}"),
            }
        };
        assert_eq!((0..6).map(outcome).collect::<String>(), expected, "{kind}");
    }
}

#[test]
fn a_rule_about_the_protocol_drops_the_flow_unless_it_is_about_packets() {
    let flow = Verdict::DropFlow(Cause::Rule, Notify::Nobody);
    for (more, verdict) in [("", flow), ("dsize:>0;", Verdict::DropPacket(Cause::Rule))] {
        let rule = format!("drop tcp any any -> any any (app-layer-protocol:http; {more} sid:1;)");
        assert_eq!(Link::tcp(&engine(&rule)).ask("GET / HTTP/1.0\r\n\r\n"), verdict);
    }
}

#[test]
fn no_data_may_follow_a_fin_that_its_receiver_could_have_missed() {
    let engine = engine(r#"drop http any any -> any any (http.uri; content:"/secret"; sid:1;)"#);
    let mut link = Link::tcp(&engine);
    link.ask("GET /sec");
    for offset in [8, 8, 100] {
        assert_eq!(link.packet(ToServer, offset, FIN | ACK, b""), Verdict::Forward);
    }
    assert_eq!(link.packet(ToServer, 0, FIN | ACK, b"GET /sec"), Verdict::Forward);
    let rest = link.packet(ToServer, 8, ACK, b"ret HTTP/1.1\r\n\r\n");
    assert_eq!(rest, Verdict::DropPacket(Cause::StreamConflict));

    // A keep-alive may carry a byte in the place of an acknowledged FIN.
    link.reconnect();
    link.packet(ToServer, 0, FIN | ACK, b"");
    link.count_fin(ToServer);
    link.answer("");
    assert_eq!(link.packet(ToServer, 0, ACK, b"\0"), Verdict::Forward);
}
