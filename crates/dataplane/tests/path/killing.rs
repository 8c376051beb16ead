//! What is left of a killed connection, and what a block or a slow reader must not let through or
//! hold up.

use ngfwd_dataplane::{Counter, FlowEnd};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, RST};

use crate::frames::*;
use crate::lab::*;

fn killed(midstream: bool) -> (Lab, Connection) {
    let mut config = config(OUTBOUND);
    config.flows.midstream = midstream;
    let mut lab = Lab::new(&config, 2, "");
    let tcp = lab.connect(outbound(TCP, 5000)[0]);
    for count in [1, 0] {
        let survey = lab.team.remote.kill(Box::new(|_| true), 10);
        lab.obey();
        assert_eq!((survey.flows().count(), lab.endings()), (count, vec![FlowEnd::Killed; count]));
    }
    (lab, tcp)
}

#[test]
fn its_next_segment_resets_both_ends_and_its_ports_can_be_used_again() {
    for midstream in [false, true] {
        let (mut lab, mut tcp) = killed(midstream);
        let [client, server] = tcp.next;
        lab.drops(0, &tcp.send(CLIENT, ACK, b"more"), FlowKilled);
        let resets = Vec::from_iter(lab.sent.iter().map(|(_, frame)| read_segment(frame)));
        assert_eq!(resets, [(tcp.tuple.reverse(), RST, server, 0), (tcp.tuple, RST, client, 0)]);

        tcp.next = [99, 99];
        lab.play(&mut tcp, HANDSHAKE);
        assert_eq!((lab.count(Counter::FlowsActive), lab.endings()), (1, vec![]));
    }
}

#[test]
fn it_is_forgotten_soon_unless_it_could_be_picked_up() {
    for (midstream, flows, reason) in [(false, 0, NoFlow), (true, 1, FlowKilled)] {
        let (mut lab, mut tcp) = killed(midstream);
        lab.wait(3600);
        assert_eq!((lab.count(Counter::FlowsActive), lab.endings()), (flows, vec![]));
        lab.drops(0, &tcp.send(CLIENT, ACK, b"late"), reason);
    }
}

#[test]
fn a_listing_that_is_not_read_pauses_and_packets_go_on() {
    let mut lab = Lab::new(&config(OUTBOUND), 3, "");
    let frames = Vec::from_iter((1000..1300).map(|port| udp(outbound(UDP, port)[0], b"x")));
    frames.iter().for_each(|frame| lab.passes(0, frame));
    let survey = lab.team.remote.list(Box::new(|_| true), 10);
    let mut ports = Vec::new();
    for (round, frame) in (1..=30).zip(&frames) {
        assert!(!survey.is_done());
        lab.passes(0, frame);
        ports.extend(survey.flows().map(|flow| flow.tuple.ports[0]));
        assert_eq!(ports.len(), 10 * round);
    }
    lab.obey();
    ports.sort_unstable();
    assert_eq!(ports, Vec::from_iter(1000..1300));
}

#[test]
fn a_blocked_router_cannot_send_errors_about_the_flows_of_others() {
    let mut lab = Lab::outbound();
    let datagram = udp(outbound(UDP, 5000)[0], b"hello");
    let error = icmp_error(&datagram);
    lab.passes(0, &datagram);
    lab.passes(1, &error);
    lab.apply(lab.snapshot.blocking(&[layout(&error).tuple.source().into()]));
    lab.drops(1, &error, AddressBlocked);
}
