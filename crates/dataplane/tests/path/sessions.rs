//! Flows that one process hands to another.

use ngfwd_dataplane::{Counter, Exports, Session, Weight};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};

use crate::frames::*;
use crate::lab::*;

const RULE: &str =
    r#"drop tcp any any -> any any (msg:"x"; content:"attack"; flow:established; sid:1;)"#;

fn export(lab: &mut Lab) -> Vec<Session> {
    let exports = Exports::new(4096);
    lab.team.remote.export(None, exports.clone());
    lab.obey();
    exports.take().map(|it| it.session).collect()
}

fn import(lab: &mut Lab, sessions: Vec<Session>, weight: Weight) {
    sessions.into_iter().for_each(|it| lab.team.remote.sessions().offer(it, weight));
    while lab.team.remote.sessions().waiting() > 0 {
        lab.settle();
    }
    lab.settle();
}

fn restart(mut old: Lab, workers: usize) -> Lab {
    let mut new = Lab::new(&config(OUTBOUND), workers, RULE);
    import(&mut new, export(&mut old), Weight::Restored);
    new
}

#[test]
fn an_end_may_acknowledge_what_was_sent_before_but_not_send_far_outside_its_window() {
    let mut old = Lab::outbound();
    let mut tcp = old.connect(outbound(TCP, 5000)[0]);
    let mut lab = restart(old, 3);
    lab.passes(0, &tcp.send(CLIENT, ACK, b""));
    lab.passes(1, &tcp.send(SERVER, ACK, b"what filled a hole"));
    tcp.next[SERVER] += 20_000;
    lab.passes(0, &tcp.send(CLIENT, ACK, b""));
    lab.passes(1, &tcp.send(SERVER, ACK, b"and on it goes"));
    tcp.next[SERVER] += 3 << 29;
    lab.drops(1, &tcp.send(SERVER, ACK, b"forged"), TcpWindow);
}

#[test]
fn a_verdict_stays_and_inspection_resumes() {
    let mut old = Lab::new(&config(OUTBOUND), 1, RULE);
    let [mut blocked, mut clean] = [5000, 5001].map(|port| old.connect(outbound(TCP, port)[0]));
    old.drops(0, &blocked.send(CLIENT, ACK, b"an attack"), IpsRule);
    old.passes(0, &clean.send(CLIENT, ACK, b"hello"));
    let mut lab = restart(old, 2);
    lab.drops(0, &blocked.send(CLIENT, ACK, b"more"), FlowBlocked);
    lab.passes(0, &clean.send(CLIENT, ACK, b"an att"));
    lab.drops(0, &clean.send(CLIENT, ACK, b"ack"), IpsRule);
}

#[test]
fn a_handshake_goes_on_from_any_step() {
    for done in 1..HANDSHAKE.len() {
        let (mut old, mut tcp) = (Lab::outbound(), Connection::new(outbound(TCP, 5000)[0]));
        old.play(&mut tcp, &HANDSHAKE[..done]);
        let mut lab = restart(old, 1);
        lab.play(&mut tcp, &HANDSHAKE[done..]);
        lab.passes(1, &tcp.send(SERVER, ACK, b"banner"));
        assert_eq!([Counter::FlowsActive, Counter::FlowsHalfOpen].map(|it| lab.count(it)), [1, 0]);
    }
}

#[test]
fn a_syn_that_is_repeated_keeps_its_flow() {
    let [mut first, mut again] = [(); 2].map(|()| Connection::new(outbound(TCP, 5000)[0]));
    let mut old = Lab::outbound();
    old.play(&mut first, &[(CLIENT, SYN)]);
    let mut lab = restart(old, 1);
    lab.play(&mut again, HANDSHAKE);
    assert_eq!(lab.endings(), []);
}

#[test]
fn news_of_a_flow_lets_its_bytes_go_another_way() {
    let mut lab = Lab::new(&config(OUTBOUND), 1, RULE);
    let mut tcp = lab.connect(outbound(TCP, 5000)[0]);
    tcp.next[SERVER] += 50_000_000;
    let sessions = export(&mut lab);
    for (weight, drops) in [(Weight::Hearsay, 1), (Weight::Stock, 1), (Weight::News, 0)] {
        import(&mut lab, sessions.clone(), weight);
        assert_eq!(lab.offer(0, &tcp.send(CLIENT, ACK, b"")).len(), drops);
    }
    lab.drops(0, &tcp.send(CLIENT, ACK, b"an attack"), IpsRule);
}

#[test]
fn what_follows_bytes_that_went_another_way_is_inspected_and_never_stalls() {
    for (missed, then) in [(0, 0), (47, 0), (47, 3), (47, 5000)] {
        let mut lab = Lab::new(&config(OUTBOUND), 1, RULE);
        let mut tcp = lab.connect(outbound(TCP, 5000)[0]);
        let sessions = export(&mut lab);
        import(&mut lab, sessions, Weight::News);
        tcp.next[CLIENT] = tcp.next[CLIENT].wrapping_add(missed);
        (0..then).for_each(|_| lab.passes(0, &tcp.send(CLIENT, ACK, &[b'.'; 100])));
        lab.drops(0, &tcp.send(CLIENT, ACK, b"an attack"), IpsRule);
    }
}

#[test]
fn every_flow_finds_its_bucket_while_those_move_and_keeps_its_timeout() {
    let mut old = Lab::outbound();
    let flows = Vec::from_iter((1000..1300).map(|port| outbound(UDP, port)[0]));
    flows.iter().for_each(|&flow| old.passes(0, &udp(flow, b"x")));
    let mut sessions = export(&mut old);
    sessions[0].ingress[1] = 99;
    let mut lab = Lab::restless(&config(OUTBOUND), "");
    import(&mut lab, sessions, Weight::Restored);
    let passed = flows.iter().filter(|flow| lab.offer(1, &udp(flow.reverse(), b"y")).is_empty());
    assert_eq!((passed.count(), lab.count(Counter::SessionsRefused)), (299, 1));

    let mut lab = restart(old, 2);
    lab.wait(120);
    assert_eq!((lab.count(Counter::FlowsActive), lab.endings().len()), (0, 300));
}
