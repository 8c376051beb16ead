//! Flows of any protocol, and the table that holds them.

use ngfwd_dataplane::{Counter, Detail, FlowEnd, FlowPhase};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};

use crate::frames::*;
use crate::lab::*;

#[test]
fn udp_replies_pass_while_the_flow_lives() {
    let mut lab = Lab::outbound();
    let [answered, unanswered] = outbound(UDP, 5000);
    lab.passes(0, &udp(answered, b"one"));
    lab.passes(0, &udp(unanswered, b"one"));
    for pause in [30, 300, 300] {
        lab.wait(pause);
        lab.passes(1, &udp(answered.reverse(), b"three"));
    }
    lab.drops(1, &udp(unanswered.reverse(), b""), PolicyDefault);
    lab.events();
    lab.wait(301);
    let [event] = &lab.events()[..] else { panic!() };
    assert_eq!(event.detail, Detail::Flow { end: FlowEnd::Timeout });
    assert_eq!((event.tuple, event.port, event.policy.as_deref()), (answered, 0, Some("out")));
    let flow = event.flow.unwrap();
    assert_eq!((flow.packets, flow.bytes), ([1, 3], [45, 3 * 47]));
    assert_eq!((flow.last.since(flow.start).as_secs(), flow.phase), (630, FlowPhase::Established));
}

#[test]
fn a_spoofed_packet_cannot_ride_on_a_flow() {
    let mut lab = Lab::outbound();
    let tcp = lab.connect(outbound(TCP, 5000)[0]);
    lab.drops(1, &tcp.forge(CLIENT, ACK, 0, b"x"), WrongPort);
    lab.drops(0, &tcp.forge(SERVER, ACK, 0, b"x"), WrongPort);
}

#[test]
fn a_ping_admits_its_reply_and_nothing_else() {
    let mut lab = Lab::outbound();
    for (out, [request, reply]) in outbound(UDP, 0).into_iter().zip([[8, 0], [128, 129]]) {
        let back = out.reverse();
        for id in [1, request] {
            lab.drops(1, &icmp(back, reply, id, b""), NoFlow);
            lab.passes(0, &icmp(out, request, id, b""));
            lab.passes(1, &icmp(back, reply, id, b""));
            let refusal = if id == request { NoFlow } else { PolicyDefault };
            lab.drops(1, &icmp(back, request, id, b""), refusal);
        }
    }
}

#[test]
fn icmp_errors_pass_when_they_quote_a_live_flow() {
    let mut lab = Lab::new(&config(OUTBOUND), 3, "");
    for tuple in (5000..5008).flat_map(|port| outbound(UDP, port)) {
        let datagram = udp(tuple, b"probe");
        lab.drops(1, &icmp_error(&datagram), IcmpUnrelated);
        lab.passes(0, &datagram);
        lab.passes(1, &icmp_error(&datagram));
        lab.drops(0, &icmp_error(&datagram), WrongPort);

        let mut bystander = tuple.reverse();
        bystander.addresses[1] += 1;
        let misdirected = icmp(bystander, 3, 0, &datagram[14..]);
        lab.drops(1, &misdirected, IcmpUnrelated);

        let mut tcp = lab.connect(tuple);
        let segment = tcp.send(CLIENT, ACK, &[0; 1400]);
        lab.passes(0, &segment);
        lab.passes(1, &icmp_error(&segment));
        lab.drops(1, &icmp_error(&tcp.forge(CLIENT, ACK, 9999, b"")), IcmpUnrelated);
    }
}

#[test]
fn a_full_table_gives_up_half_open_flows_and_never_established_ones() {
    let mut config = config(OUTBOUND);
    config.floods.syn_cookies = false;
    config.flows.max = 20;
    let mut lab = Lab::new(&config, 1, "");
    let syn = |port| Connection::new(outbound(TCP, port)[0]).send(CLIENT, SYN, b"");
    let mut established = Vec::new();
    for port in 0..20 {
        (0..25).for_each(|flood| lab.passes(0, &syn(1000 + 25 * port + flood)));
        established.push(lab.connect(outbound(TCP, port)[0]));
        assert_eq!(lab.count(Counter::FlowsActive), 20);
    }
    assert_eq!(lab.count(Counter::FlowsEvicted), 500);
    lab.drops(0, &syn(9999), FlowTableFull);
    established.iter_mut().for_each(|tcp| lab.passes(1, &tcp.send(SERVER, ACK, b"alive")));
}

#[test]
fn blocked_connections_give_way_unless_they_could_be_picked_up_again() {
    for midstream in [false, true] {
        let mut config = config(OUTBOUND);
        config.floods.syn_cookies = false;
        (config.flows.max, config.flows.midstream) = (1, midstream);
        let rule = r#"drop tcp any any -> any any (content:"attack"; sid:1;)"#;
        let mut lab = Lab::new(&config, 1, rule);
        let [first, second] = [1000, 2000].map(|port| outbound(TCP, port)[0]);
        let mut blocked = lab.connect(first);
        lab.drops(0, &blocked.send(CLIENT, ACK, b"attack"), IpsRule);
        let refusal = lab.offer(0, &Connection::new(second).send(CLIENT, SYN, b""));
        assert_eq!(refusal, [(FlowTableFull, 1)][..usize::from(midstream)]);
        assert_eq!(lab.offer(0, &blocked.send(CLIENT, ACK, b"goes on")).len(), 1);
    }
}
