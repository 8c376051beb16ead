use ngfwd_dataplane::{Counter, Detail};
use ngfwd_wire::Datagram;
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, RST, SYN};

use crate::frames::*;
use crate::lab::*;

const REJECT: &str = r#"{ name = "no", action = "reject" }"#;

#[test]
fn the_first_match_wins_and_nothing_else_passes() {
    let policy = r#"
        { name = "bad", source = ["10.0.0.0/25", "10.0.0.4/30", "10.0.2.1"], action = "drop" },
        { name = "dns", from = "inside", to = "outside", service = "udp/53", action = "allow" },
        { name = "in", from = "outside", destination = "10.0.1.0/24", action = "allow" }"#;
    let mut lab = Lab::new(&config(policy), 1, "");
    let datagram = |from, to| udp(tuple(UDP, from, to), b"");
    for source in ["10.0.0.0:9", "10.0.0.127:9", "10.0.2.1:9"] {
        lab.drops(0, &datagram(source, "192.0.2.9:53"), PolicyDrop);
    }
    lab.passes(0, &datagram("10.0.0.128:9", "192.0.2.9:53"));
    lab.passes(0, &datagram("[::10.0.0.1]:9", "[2001:db8::9]:53"));
    lab.drops(0, &datagram("10.0.0.128:53", "192.0.2.9:54"), PolicyDefault);
    lab.passes(1, &datagram("192.0.2.9:1", "10.0.1.255:2"));
    lab.drops(1, &datagram("192.0.2.9:1", "10.0.3.0:53"), PolicyDefault);
    let mut dns_by_tcp = Connection::new(tuple(TCP, "10.0.0.128:9", "192.0.2.9:53"));
    lab.drops(0, &dns_by_tcp.send(CLIENT, SYN, b""), PolicyDefault);
    assert_eq!(lab.count(Counter::FlowsActive), 3);

    let event = lab.events().remove(0);
    assert!(matches!(event.detail, Detail::Drop { reason: PolicyDrop, .. }));
    assert_eq!((event.policy.as_deref(), event.tuple.ports), (Some("bad"), [9, 53]));
}

#[test]
fn a_rejected_syn_is_answered_with_a_reset() {
    let mut lab = Lab::new(&config(REJECT), 1, "");
    for tuple in outbound(TCP, 5000) {
        let mut connection = Connection::new(tuple);
        let syn = tagged(&connection.send(CLIENT, SYN, b""), &[7]);
        lab.drops(0, &syn, PolicyReject);
        let [(0, reset)] = &lab.sent[..] else { panic!("{:?}", lab.sent) };
        assert_eq!(read_segment(reset), (tuple.reverse(), RST | ACK, 0, connection.next[CLIENT]));
        assert_eq!(reset[..18], [&syn[6..12], &syn[..6], &syn[12..18]].concat());
    }
}

#[test]
fn a_rejected_datagram_is_quoted_in_an_icmp_error() {
    let mut lab = Lab::new(&config(REJECT), 1, "");
    for (tuple, expected) in outbound(UDP, 5000).into_iter().zip([(3, 13, 576), (1, 1, 1280)]) {
        lab.drops(0, &udp(tuple, &[7; 1400]), PolicyReject);
        let [(0, frame)] = &lab.sent[..] else { panic!("{:?}", lab.sent) };
        let error = Datagram { frame, layout: &layout(frame) };
        let header = error.icmp().unwrap();
        assert_eq!((header.kind(), header.code(), error.ip_packet().len()), expected);
        assert_eq!(error.quoted().unwrap().0, tuple);
        assert!(error.transport_checksum_is_valid());
    }
}

#[test]
fn rejects_spare_groups_and_keep_to_a_rate() {
    let mut lab = Lab::new(&config(REJECT), 1, "");
    lab.drops(0, &udp(tuple(UDP, "10.0.0.2:5353", "224.0.0.251:5353"), b""), PolicyReject);
    assert_eq!(lab.sent, []);
    let frame = udp(outbound(UDP, 5000)[0], b"");
    (0..1100).for_each(|_| lab.drops(0, &frame, PolicyReject));
    assert_eq!(
        [Counter::Injected, Counter::RejectsSuppressed].map(|it| lab.count(it)),
        [1000, 100]
    );
    lab.wait(1);
    lab.drops(0, &frame, PolicyReject);
    assert_eq!(lab.sent.len(), 1);
}

#[test]
fn a_new_epoch_judges_live_flows_again() {
    let mut lab = Lab::outbound();
    let [mut kept, mut ended] = outbound(TCP, 5000).map(|tuple| lab.connect(tuple));
    let only_ipv4 = config(r#"{ name = "v4", source = "0.0.0.0/0", action = "allow" }"#);
    lab.reload(&only_ipv4);
    lab.passes(1, &kept.send(SERVER, ACK, b"data"));
    lab.drops(1, &ended.send(SERVER, ACK, b"data"), PolicyDefault);
}
