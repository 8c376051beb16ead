//! What is not inspected is counted, and a limit passes or drops as it is set to.

use ngfwd_inspect::{Cause, Limit, Notify, Settings, Skip, Verdict};

use crate::link::*;

const OVER_LIMIT: Verdict = Verdict::DropFlow(Cause::Limit, Notify::Nobody);

#[test]
fn a_stream_is_inspected_to_its_depth_and_bypassed_once_that_is_acknowledged() {
    let rules = load(r#"alert tcp any any -> any any (content:"word"; sid:1;)"#);
    let mut link = Link::tcp(&compile(rules, Settings { stream_depth: 10, ..Settings::default() }));
    assert_eq!(link.ask(".......word"), Verdict::Forward);
    assert_eq!((link.take_alerts(), link.counter("skipped_bytes.stream_depth")), (vec![], 1));
    assert_eq!(link.answer("......word"), Verdict::Forward);
    assert_eq!((link.ask(""), link.take_alerts()), (Verdict::Bypass(Skip::StreamDepth), vec![1]));
}

#[test]
fn a_body_is_inspected_to_its_depth() {
    for (drop_at, verdict) in [(vec![], Verdict::Forward), (vec![Limit::BodyDepth], OVER_LIMIT)] {
        let rules = load(r#"alert http any any -> any any (file.data; content:"word"; sid:1;)"#);
        let mut link =
            Link::tcp(&compile(rules, Settings { body_depth: 10, drop_at, ..Settings::default() }));
        link.ask("GET / HTTP/1.1\r\n\r\n");
        assert_eq!(link.answer(response("", b".......word")), verdict);
        assert_eq!((link.take_alerts(), link.counter("skipped_bytes.body_depth")), (vec![], 1));
    }
}

#[test]
fn a_match_too_far_apart_to_confirm_is_counted() {
    let rule = r#"alert tcp any any -> any any (content:"first"; fast_pattern; content:"last"; distance:0; sid:1;)"#;
    for (between, alerts, unconfirmed) in [(2500, 1, 0), (2600, 0, 1)] {
        let mut link = Link::tcp(&engine(rule));
        for piece in [&b"\0first"[..], &vec![0; between], b"last"] {
            link.ask(piece);
        }
        assert_eq!(
            (link.take_alerts().len(), link.counter("unconfirmed_matches")),
            (alerts, unconfirmed)
        );
    }
}

#[test]
fn runaway_backtracking_is_given_up() {
    let rule = r#"alert udp any any -> any any (pcre:"/^(a+)+\1$/"; sid:1;)"#;
    for (drop_at, verdict) in [(vec![], Verdict::Forward), (vec![Limit::Backtracking], OVER_LIMIT)]
    {
        let mut link = Link::udp(&compile(load(rule), Settings { drop_at, ..Settings::default() }));
        assert_eq!(link.ask(format!("{}!", "a".repeat(60))), verdict);
        assert_eq!(link.counter("limits.backtracking"), 1);
    }
}

#[test]
fn a_regex_may_backtrack_far_while_that_is_cheap_but_not_take_quadratic_time() {
    let body = format!("word{}!end", "a".repeat(39_000));
    for (regex, alerts, given_up) in [("word.*?!end", 1, 0), (r"word.*[a-z]+\d{4}!", 0, 1)] {
        let mut link = Link::tcp(&engine(&format!(
            r#"alert http any any -> any any (file.data; pcre:"/{regex}/s"; sid:1;)"#
        )));
        link.ask("GET / HTTP/1.1\r\n\r\n");
        link.answer(response("", body.as_bytes()));
        assert_eq!(
            (link.take_alerts().len(), link.counter("limits.backtracking")),
            (alerts, given_up),
            "{regex}"
        );
    }
}

#[test]
fn a_flow_that_costs_far_more_than_its_size_is_dropped() {
    let rule = r#"alert udp any any -> any any (content:"a"; content:"a"; within:300; content:"b"; within:300; sid:1;)"#;
    let mut link = Link::udp(&engine(rule));
    assert!((0..100).any(|_| link.ask(format!("b{}", "a".repeat(1400))) == OVER_LIMIT));
    assert_eq!(link.counter("limits.work"), 1);
}

#[test]
fn without_memory_packets_are_dropped_or_passed_uninspected() {
    for (drop_at, verdict) in [
        (vec![], Verdict::Bypass(Skip::Memory)),
        (vec![Limit::Memory], Verdict::DropPacket(Cause::Limit)),
    ] {
        let rules = load(r#"alert tcp any any -> any any (content:"word"; sid:1;)"#);
        let mut link = Link::tcp(&compile(
            rules,
            Settings { memory: 1 << 20, stream_depth: u64::MAX, drop_at, ..Settings::default() },
        ));
        let mut verdicts = (0..100).map(|_| link.ask(vec![0; 60_000]));
        assert_eq!(verdicts.find(|verdict| *verdict != Verdict::Forward), Some(verdict));
    }
}

const ENDLESS_RESPONSE: &str = "HTTP/1.0 200 OK\r\n\r\n";

fn body_rule(transform: &str) -> String {
    format!(r#"alert http any any -> any any (file.data; {transform}; content:"needle"; sid:1;)"#)
}

/// Sends a body a byte at a time, and says whether all of it passed.
fn trickle(link: &mut Link, body: &str) -> bool {
    link.ask("GET / HTTP/1.1\r\n\r\n");
    link.answer(ENDLESS_RESPONSE);
    body.bytes().all(|byte| link.answer([byte]) == Verdict::Forward)
}

#[test]
fn a_body_is_transformed_again_only_while_its_flow_can_pay() {
    for (transform, filler) in [(r#"xor:"01""#, "x"), ("strip_whitespace", " ")] {
        for drop_at in [vec![], vec![Limit::Work]] {
            let passes = drop_at.is_empty();
            let settings = Settings { drop_at, ..Settings::default() };
            let mut link = Link::tcp(&compile(load(&body_rule(transform)), settings));
            link.ask("GET / HTTP/1.1\r\n\r\n");
            link.answer([ENDLESS_RESPONSE, &filler.repeat(30_000)].concat());
            assert_eq!((0..1000).all(|_| link.answer(filler) == Verdict::Forward), passes);
            assert_ne!(link.counter("limits.work"), 0, "{transform}");
            // The whole body for every packet would be 30 million.
            assert!(link.counter("scanned_bytes") < 15_000_000, "{transform}");
        }
    }
}

#[test]
fn no_flow_pays_for_the_one_before_it() {
    let later = r#"alert http any any -> any any (file.data; content:"thread"; sid:2;)"#;
    let mut link = Link::tcp(&engine(&format!("{}\n{later}", body_rule(r#"xor:"00""#))));
    // Each of these is within its allowance, and has no rule tried.
    for _ in 0..4 {
        assert!(trickle(&mut link, &"x".repeat(2500)));
        link.reconnect();
    }
    assert!(trickle(&mut link, "needle and thread"));
    assert_eq!((link.take_alerts(), link.counter("limits.work")), (vec![1, 2], 0));
}

#[test]
fn text_in_small_pieces_is_not_stripped_of_white_space_from_its_start() {
    let body = format!("{}nee{}dle", "some text ".repeat(1500), " ".repeat(1000));
    let mut link = Link::tcp(&engine(&body_rule("strip_whitespace")));
    assert!(trickle(&mut link, &body));
    assert_eq!((link.take_alerts(), link.counter("limits.work")), (vec![1], 0));
    assert!(link.counter("scanned_bytes") < 300 * body.len() as u64);
}
