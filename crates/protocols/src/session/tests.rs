use super::*;
use crate::Field;
use crate::parser::MAX_OPENING_LEN;
use crate::testing::{DOWN, Flow, UP, any_segmentation};
use crate::tls::tests::{client_hello, record, server_hello};

#[test]
fn gives_up_once_both_directions_match_nothing() {
    let mut flow = Flow::new(Transport::Tcp, 4000);
    flow.feed(UP, b"\x16");
    assert!(flow.session.undecided(UP));
    flow.feed(UP, &[1; 64]);
    assert!(!flow.session.undecided(UP) && flow.session.undecided(DOWN));
    assert_eq!(flow.session.phase(), Phase::Recognising);
    flow.feed(DOWN, &[1; 64]);
    assert_eq!(flow.session.phase(), Phase::Unknown);
    assert!(flow.session.sides.iter().all(|side| side.opening.held.capacity() == 0));
    flow.feed(UP, &record(22, &client_hello()));
    assert_eq!(flow.finish().protocols, []);
}

#[test]
fn holds_nothing_of_a_long_unknown_stream() {
    let mut flow = Flow::new(Transport::Tcp, 4000);
    (0..=MAX_OPENING_LEN).for_each(|_| flow.feed(UP, &[1]));
    let opening = &flow.session.sides[0].opening;
    assert_eq!((opening.held.capacity(), opening.missed), (0, MAX_OPENING_LEN as u64 + 1));
}

#[test]
fn parses_an_opening_that_only_the_other_direction_explains() {
    let opening = [record(21, &[1, 0]), record(22, &client_hello())].concat();
    let seen = any_segmentation(4000, &[(UP, &opening), (DOWN, &record(22, &server_hello()))]);
    assert_eq!(seen.protocols, [Protocol::Tls]);
    assert_eq!(seen.text(Field::TlsSni), ["example.org"]);
}

#[test]
fn bytes_after_a_gap_are_no_opening() {
    let mut flow = Flow::new(Transport::Tcp, 4000);
    flow.gap(UP, 10);
    flow.feed(UP, &record(22, &client_hello()));
    assert!(!flow.session.undecided(UP));
    assert_eq!(flow.finish().protocols, []);
}

#[test]
fn a_reused_parser_remembers_nothing() {
    let hello = record(22, &client_hello());
    let mut flow = Flow::new(Transport::Tcp, 443);
    flow.feed(UP, &[&hello, &hello[..20]].concat());
    flow.session.release(&mut flow.pools);
    flow.session = Session::new(Transport::Tcp, 443);
    flow.feed(UP, &hello);
    let seen = flow.finish();
    assert_eq!((seen.transactions.len(), &seen.transactions[0]), (2, &seen.transactions[1]));
}

#[test]
fn no_opening_that_a_web_server_tolerates_hides_the_next_request() {
    let long = format!("FOO /{} HTTP/1.1\r\n\r\n", "a".repeat(MAX_OPENING_LEN));
    let posing = ["SSH-", "EHLO", "USER", "PRI"].map(|it| format!("{it} / HTTP/1.1\r\n\r\n"));
    let others = ["\r\n".repeat(MAX_OPENING_LEN), "FOO / HTTP/1.1 \r\n\r\n".into(), long];
    for opening in posing.into_iter().chain(others) {
        let requests = format!("{opening}GET /next HTTP/1.1\r\n\r\n");
        let seen = any_segmentation(80, &[(UP, requests.as_bytes())]);
        assert_eq!(seen.protocols, [Protocol::Http]);
        assert_eq!(seen.text(Field::HttpUri).last().unwrap(), "/next");
    }
}

#[test]
fn on_its_own_port_a_lookalike_of_http_is_known_by_its_first_word() {
    for (opening, protocol) in [("USER /a", Protocol::Ftp), ("GET /a", Protocol::Http)] {
        assert_eq!(any_segmentation(21, &[(UP, opening.as_bytes())]).protocols, [protocol]);
    }
}
