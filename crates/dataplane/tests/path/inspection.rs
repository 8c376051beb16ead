//! What the dataplane does about inspection's verdicts.

use ngfwd_dataplane::{Counter, Detail, Entry, Snapshot};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, FIN, RST, SYN, URG};
use ngfwd_wire::{Direction, Tuple};

use crate::allocation::allocations_when_established;
use crate::capture::replay;
use crate::frames::*;
use crate::lab::*;

pub(crate) const RULES: &str = r#"alert tcp any any -> any any (msg:"a"; flow:established; content:"curious"; sid:1;)
drop ip any any -> any any (msg:"b"; content:"evil thing"; sid:2;)
reject tcp any any -> any any (msg:"c"; content:"rude word"; sid:3;)"#;

fn connected() -> (Lab, Connection) {
    let mut lab = Lab::new(&config(OUTBOUND), 2, RULES);
    let tcp = lab.connect(outbound(TCP, 5000)[0]);
    (lab, tcp)
}

#[test]
fn an_alert_names_the_data_that_matched_and_lets_it_pass() {
    let (mut lab, mut tcp) = connected();
    lab.passes(1, &tcp.send(SERVER, ACK, b"how curious"));
    let [event] = &lab.events()[..] else { panic!() };
    assert!(
        matches!(&event.detail, Detail::Alert { signature, blocked: false } if signature.sid == 1)
    );
    assert_eq!((event.tuple, event.port), (tcp.tuple.reverse(), 1));
    assert_eq!(
        (event.direction, event.policy.as_deref()),
        (Some(Direction::ToClient), Some("out"))
    );
    lab.wait(8000);
    let ended = lab.events()[0].flow.unwrap();
    assert_eq!((ended.id, ended.alerted, ended.blocked), (event.flow.unwrap().id, true, false));
}

#[test]
fn a_dropped_flow_stays_dropped_until_a_new_handshake() {
    let (mut lab, mut tcp) = connected();
    lab.passes(0, &tcp.send(CLIENT, ACK, b"an evil "));
    let completing = tcp.send(CLIENT, ACK, b"thing");
    lab.drops(0, &completing, IpsRule);
    assert_eq!(lab.sent, []);
    lab.drops(0, &tcp.forge(CLIENT, RST, 0, b""), FlowBlocked);
    lab.wait(100);
    lab.drops(0, &completing, FlowBlocked);
    lab.drops(1, &tcp.send(SERVER, ACK, b"harmless"), FlowBlocked);
    lab.drops(1, &icmp_error(&completing), FlowBlocked);
    lab.play(&mut tcp, HANDSHAKE);
    lab.passes(0, &tcp.send(CLIENT, ACK, b"harmless"));
    assert_eq!(lab.count(Counter::FlowsBlocked), 1);
}

#[test]
fn a_reject_rule_resets_the_sender_with_the_number_that_it_expects() {
    let (mut lab, tcp) = connected();
    lab.drops(0, &tcp.forge(CLIENT, ACK, 0, b"a rude word"), IpsRule);
    let resets: Vec<_> =
        lab.sent.iter().map(|(port, frame)| (*port, read_segment(frame))).collect();
    assert_eq!(resets[0], (0, (tcp.tuple.reverse(), RST, tcp.next[SERVER], 0)));
    assert!(resets[1..].iter().all(|&reset| reset == (1, (tcp.tuple, RST, tcp.next[CLIENT], 0))));
}

#[test]
fn a_segment_with_a_bad_checksum_cannot_hide_a_match() {
    let (mut lab, mut tcp) = connected();
    lab.passes(0, &tcp.send(CLIENT, ACK, b"an evil "));
    let mut decoy = tcp.forge(CLIENT, ACK, 0, b"grins");
    decoy[50] ^= 1;
    lab.drops(0, &decoy, BadChecksum);
    lab.drops(0, &tcp.send(CLIENT, ACK, b"thing"), IpsRule);
}

#[test]
fn a_contradicting_segment_is_dropped_and_leaves_no_trace() {
    let (mut lab, mut tcp) = connected();
    lab.passes(0, &tcp.send(CLIENT, ACK, b"first"));
    lab.drops(0, &tcp.forge(CLIENT, FIN | ACK, -5, b"other"), StreamConflict);
    lab.wait(1000);
    lab.passes(0, &tcp.send(CLIENT, ACK, b"second"));
}

#[test]
fn fragments_errors_and_other_protocols_are_inspected() {
    let mut lab = Lab::new(&config(OUTBOUND), 2, RULES);
    let [tuple, other] = outbound(UDP, 5000);
    let whole = udp(other, b"a very evil thing");
    lab.offer(0, &fragment(&whole, 1, 0..16));
    assert_eq!(lab.offer(0, &fragment(&whole, 1, 16..99)), [(IpsRule, 2)]);

    let probe = udp(tuple, b"probe");
    lab.passes(0, &probe);
    lab.drops(1, &icmp(tuple.reverse(), 3, 0, &[&probe[14..], b"evil thing"].concat()), IpsRule);
    lab.passes(0, &probe);

    let mut experimental = udp(Tuple { ports: [1, 1], ..other }, b"evil thing");
    experimental[20] = 253;
    lab.drops(0, &experimental, IpsRule);
}

#[test]
fn a_trusted_flow_is_not_inspected() {
    let config = config(r#"{ name = "all", action = "allow", inspect = false }"#);
    let mut lab = Lab::new(&config, 1, RULES);
    let mut tcp = lab.connect(outbound(TCP, 5000)[0]);
    lab.passes(0, &tcp.send(CLIENT, ACK, b"evil thing"));
    assert_eq!([Counter::TrustedBytes, Counter::Alerts].map(|it| lab.count(it)), [10, 0]);
}

#[test]
fn a_stray_syn_in_a_capture_does_not_move_the_stream() {
    let mut tcp = Connection::new(outbound(TCP, 5000)[0]);
    let mut frames: Vec<_> = tcp.script(HANDSHAKE).into_iter().map(|(_, frame)| frame).collect();
    frames.push(tcp.forge(CLIENT, SYN, 1000, b""));
    frames.push(tcp.send(CLIENT, ACK, b"evil thing"));
    frames.push(tcp.forge(CLIENT, SYN, 2000, b""));
    let snapshot = Snapshot::permissive(engine(RULES), &[]);
    let (_, totals) = replay(&snapshot, 1, frames.iter().map(|it| (Entry::Known(0), it, START)));
    assert!(totals.drops().eq([(IpsRule, 1), (FlowBlocked, 1)]));
}

#[test]
fn an_inspected_flow_allocates_nothing() {
    assert_eq!(allocations_when_established(Lab::new(&config(OUTBOUND), 2, RULES)), 0);
}

#[test]
fn an_urgent_pointer_is_cleared_so_that_the_receiver_reads_what_was_inspected() {
    for tuple in outbound(TCP, 5000) {
        let mut lab = Lab::new(&config(OUTBOUND), 2, RULES);
        let mut tcp = lab.connect(tuple);
        for data in [&b""[..], b"evil xthing"] {
            let plain = tcp.forge(CLIENT, ACK, 0, data);
            assert_eq!(lab.offer(0, &tcp.send(CLIENT, URG | ACK, data)), []);
            assert_eq!(lab.sent, [(1, plain)]);
        }
        assert_eq!(lab.count(Counter::Normalised), 2);
        let whole = tcp.forge(CLIENT, URG | ACK, 0, b"in two fragments");
        lab.offer(0, &fragment(&whole, 1, 0..24));
        assert_eq!(lab.offer(0, &fragment(&whole, 1, 24..99)), [(TcpAmbiguous, 2)]);
        lab.drops(0, &tcp.send(CLIENT, URG | ACK, b"in two fragments: evil thing"), IpsRule);
    }
}

#[test]
fn data_on_a_syn_is_removed_so_that_an_older_answer_cannot_shift_the_stream() {
    for tuple in outbound(TCP, 5000) {
        let mut lab = Lab::new(&config(OUTBOUND), 2, RULES);
        let mut tcp = Connection::new(tuple);
        let bare = tcp.forge(CLIENT, SYN, 0, b"");
        let mut older = tcp.clone();
        assert_eq!(lab.offer(0, &older.send(CLIENT, SYN, b"decoy")), []);
        assert_eq!(lab.sent, [(1, bare)]);
        lab.drops(1, &older.send(SERVER, SYN | ACK, b""), TcpWindow);
        tcp.send(CLIENT, SYN, b"");
        lab.play(&mut tcp, &HANDSHAKE[1..]);
        lab.drops(0, &tcp.send(CLIENT, ACK, b"evil thing"), IpsRule);
    }
}

#[test]
fn a_trusted_flow_is_not_normalised() {
    let config = config(r#"{ name = "all", action = "allow", inspect = false }"#);
    let mut tcp = Connection::new(outbound(TCP, 5000)[0]);
    Lab::new(&config, 1, RULES).passes(0, &tcp.send(CLIENT, SYN | URG, b"early"));
}

#[test]
fn a_hosts_bit_is_set_before_its_next_request_is_judged_however_deep_the_backlog() {
    let rules = r#"alert tcp any any -> any any (content:"mark"; xbits:set,seen,track ip_dst; sid:1;)
        drop tcp any any -> any any (content:"ask"; xbits:isset,seen,track ip_src; sid:2;)"#;
    let mut lab = Lab::new(&config(OUTBOUND), 1, rules);
    let [mut first, mut second] = ["192.0.2.8:80", "192.0.2.9:80"]
        .map(|server| Connection::new(tuple(TCP, "10.0.0.2:5000", server)));
    lab.play(&mut first, HANDSHAKE);
    second.script(HANDSHAKE).iter().for_each(|(side, frame)| lab.passes(2 + side, frame));
    // The ports are polled in order, so both are in one vector, the answer first.
    lab.port(0, 1)
        .incoming
        .push_back(ngfwd_wire::HeapPacket::new(&first.send(SERVER, ACK, b"mark")));
    assert_eq!(lab.offer(2, &second.send(CLIENT, ACK, b"ask")), [(IpsRule, 1)]);
}
