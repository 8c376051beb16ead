//! What the control thread asks of workers: a new configuration, a block, a list, a kill, a capture.

use std::sync::Arc;

use ngfwd_dataplane::{Counter, FlowEnd, FlowFilter, Outcome};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::ACK;

use crate::frames::*;
use crate::inspection::RULES;
use crate::lab::*;

const TRUSTED: &str = r#"{ name = "out", from = "inside", action = "allow", inspect = false }"#;

/// Inspected on one worker, in the express lane on three, and with buckets that keep moving.
fn each_way() -> [Lab; 3] {
    let [inspected, trusted] = [OUTBOUND, TRUSTED].map(config);
    [Lab::new(&inspected, 1, RULES), Lab::new(&trusted, 3, ""), Lab::restless(&inspected, RULES)]
}

fn from_port(is_wanted: fn(u16) -> bool) -> FlowFilter {
    Box::new(move |flow| is_wanted(flow.tuple.ports[0]))
}

#[test]
fn a_flow_that_a_change_denies_goes_on_when_the_change_is_undone() {
    for mut lab in each_way() {
        let mut tcp = lab.connect(outbound(TCP, 5000)[0]);
        lab.passes(0, &tcp.send(CLIENT, ACK, b"before"));
        lab.reload(&config(r#"{ name = "none", action = "drop" }"#));
        let segment = tcp.send(SERVER, ACK, b"during");
        lab.drops(1, &segment, PolicyDrop);
        lab.reload(&config(OUTBOUND));
        lab.passes(1, &segment);
        assert_eq!(lab.count(Counter::FlowsOpened), 1);
    }
}

#[test]
fn a_flow_is_inspected_from_when_the_policy_asks_for_it() {
    let mut lab = Lab::new(&config(TRUSTED), 2, RULES);
    let mut tcp = lab.connect(outbound(TCP, 5000)[0]);
    lab.passes(0, &tcp.send(CLIENT, ACK, b"an evil thing"));
    lab.reload(&config(OUTBOUND));
    lab.passes(0, &tcp.send(CLIENT, ACK, b"an evil "));
    lab.drops(0, &tcp.send(CLIENT, ACK, b"thing"), IpsRule);
    // No policy pardons what a rule has dropped.
    lab.reload(&config(TRUSTED));
    lab.drops(1, &tcp.send(SERVER, ACK, b"more"), FlowBlocked);
}

#[test]
fn new_rules_meet_live_flows_and_the_old_ones_are_freed_without_traffic() {
    for mut lab in [Lab::new(&config(OUTBOUND), 2, RULES), Lab::restless(&config(OUTBOUND), RULES)]
    {
        let mut flows = [5000, 5001, 5002].map(|port| lab.connect(outbound(TCP, port)[0]));
        flows.iter_mut().for_each(|tcp| lab.passes(0, &tcp.send(CLIENT, ACK, b"hello")));
        let old = Arc::downgrade(lab.snapshot.engine());
        let rule = r#"drop tcp any any -> any any (content:"new threat"; sid:9;)"#;
        lab.reload_with(&config(OUTBOUND), engine(rule));
        assert_eq!(old.strong_count(), 0);
        lab.passes(0, &flows[0].send(CLIENT, ACK, b"an evil thing"));
        lab.drops(0, &flows[1].send(CLIENT, ACK, b"a new threat"), IpsRule);
    }
}

#[test]
fn a_block_stops_old_and_new_flows_and_outlasts_a_reload() {
    for mut lab in each_way() {
        let [mut blocked, mut other] = outbound(TCP, 5000).map(|tuple| lab.connect(tuple));
        lab.apply(lab.snapshot.blocking(&[blocked.tuple.destination().into()]));
        lab.reload(&config(OUTBOUND));
        let segment = blocked.send(SERVER, ACK, b"data");
        lab.drops(1, &segment, AddressBlocked);
        lab.drops(0, &udp(outbound(UDP, 5001)[0], b"new"), AddressBlocked);
        lab.passes(1, &other.send(SERVER, ACK, b"data"));
        lab.apply(lab.snapshot.blocking(&[]));
        lab.passes(1, &segment);
    }
}

#[test]
fn a_list_counts_every_flow_once_and_a_kill_ends_only_those_picked() {
    for mut lab in each_way() {
        let tuples = Vec::from_iter((1000..1300).map(|port| outbound(UDP, port)[0]));
        tuples.iter().for_each(|&tuple| lab.passes(0, &udp(tuple, b"first")));

        let listed = lab.team.remote.list(from_port(|_| true), 1000);
        lab.obey();
        assert_eq!(listed.flows().count(), 300);

        let killed = lab.team.remote.kill(from_port(|port| port % 3 == 0), 1000);
        lab.obey();
        assert_eq!((killed.flows().count(), lab.endings()), (100, vec![FlowEnd::Killed; 100]));
        for tuple in tuples {
            let reply = udp(tuple.reverse(), b"reply");
            match tuple.ports[0] % 3 {
                0 => lab.drops(1, &reply, PolicyDefault),
                _ => lab.passes(1, &reply),
            }
        }
    }
}

#[test]
fn a_capture_has_each_picked_frame_once_with_its_fate() {
    for mut lab in each_way() {
        let tuple = outbound(UDP, 5000)[0];
        let frames = [udp(tuple, b"first"), udp(tuple.reverse(), b"reply"), udp(tuple, b"again")];
        let unasked = udp(outbound(UDP, 5001)[0].reverse(), b"probe");
        for drops_only in [false, true] {
            let filter = Arc::new(|frame: &[u8]| !frame.ends_with(b"other"));
            let mut capture = lab.team.remote.capture(filter, drops_only);
            lab.obey();
            (0..).zip(&frames).for_each(|(turn, frame)| lab.passes(turn % 2, frame));
            lab.passes(0, &udp(tuple, b"other"));
            lab.wait(1);
            lab.drops(1, &unasked, PolicyDefault);

            let passed = frames.iter().filter(|_| !drops_only).map(|it| (it, Outcome::Forwarded));
            let expected = passed.chain([(&unasked, Outcome::Dropped(PolicyDefault))]);
            let captured = capture.drain();
            assert_eq!(
                Vec::from_iter(captured.iter().map(|it| (&it.frame, it.outcome))),
                Vec::from_iter(expected)
            );
        }
    }
}
