use ngfwd_wire::DropReason::{NeighbourUnreachable, Shutdown};

use super::*;
use crate::neighbours::{Adjacency, Hop};

const HOST: &str = "10.0.0.9";
const HOST_6: &str = "2001:db8::9";

fn reply(mac: Mac) -> Vec<u8> {
    arp(LAN_MAC, mac, 2, HOST, "10.0.0.1")
}

#[test]
fn held_items_leave_in_order_once_the_hop_answers() {
    let own = option(1, LAN_MAC);
    let solicitation = discovery(["2001:db8::1", "ff02::1:ff00:9"], 135, 0, HOST_6, &own);
    let solicitation = ours(Mac([0x33, 0x33, 0xff, 0, 0, 9]), solicitation);
    for (host, question, answer) in [
        (HOST, arp(Mac::BROADCAST, LAN_MAC, 1, "10.0.0.1", HOST), reply(PEER)),
        (HOST_6, solicitation, advertisement(HOST_6, 0x60, PEER)),
    ] {
        let mut lab = Lab::new([None; 2]);
        lab.receive(LAN, &answer).unwrap();
        assert_eq!(lab.mac(LAN, host), None, "nobody asked");
        (0..3).for_each(|item| lab.hold(LAN, ip(host), item));
        lab.receive(WAN, &answer).unwrap();
        assert!(lab.seen.resolved.is_empty());
        lab.receive(LAN, &answer).unwrap();
        lab.hold(LAN, ip(host), 3);
        assert_eq!(lab.seen.resolved, [0, 1, 2, 3].map(|item| (item, PEER)));
        assert_eq!(lab.sent(LAN), [question]);
    }
}

#[test]
fn silence_fails_the_queue_and_is_remembered_briefly() {
    let mut lab = Lab::settled();
    lab.hold(LAN, ip(HOST), 0);
    for _ in 0..3 {
        lab.run(1000);
        assert_eq!((lab.sent(LAN).len(), lab.seen.failed.len()), (1, 0));
    }
    lab.run(10);
    lab.hold(LAN, ip(HOST), 1);
    lab.run(3000);
    assert!(lab.sent(LAN).is_empty());
    lab.hold(LAN, ip(HOST), 2);
    assert_eq!(lab.sent(LAN).len(), 1);
    lab.keeper.abandon(&mut lab.seen);
    let expected = [(0, NeighbourUnreachable), (1, NeighbourUnreachable), (2, Shutdown)];
    assert_eq!(lab.seen.failed, expected);
}

#[test]
fn a_new_mac_reaches_old_adjacencies_but_no_static_entry() {
    let mut lab = Lab::new([None; 2]);
    lab.receive(LAN, &who_has("10.0.0.1", HOST)).unwrap();
    let (adjacency, _) = lab.table.find(LAN, ip(HOST)).unwrap();
    lab.receive(LAN, &arp(Mac::BROADCAST, OTHER, 1, HOST, HOST)).unwrap();
    assert_eq!(lab.table.mac(adjacency), Some(OTHER));
    lab.receive(LAN, &who_has("10.0.0.1", STATIC)).unwrap();
    assert_eq!(lab.mac(LAN, STATIC), Some(OTHER));

    lab.hold(LAN, ip(HOST_6), 0);
    for (flags, claimed, believed) in
        [(0x40, PEER, PEER), (0x40, OTHER, PEER), (0x20, OTHER, OTHER)]
    {
        lab.receive(LAN, &advertisement(HOST_6, flags, claimed)).unwrap();
        assert_eq!(lab.mac(LAN, HOST_6), Some(believed));
    }
}

#[test]
fn a_used_neighbour_is_refreshed_without_a_gap_until_it_falls_silent() {
    let mut lab = Lab::settled();
    lab.hold(LAN, ip(HOST), 0);
    lab.receive(LAN, &reply(PEER)).unwrap();
    lab.sent(LAN);
    let (adjacency, _) = lab.table.find(LAN, ip(HOST)).unwrap();
    let mut asked = Vec::new();
    let gone = (0..100).find(|&second| {
        lab.run(1000);
        for frame in lab.sent(LAN) {
            assert_eq!(frame, arp(PEER, LAN_MAC, 1, "10.0.0.1", HOST));
            asked.push(second);
        }
        if asked == [second] {
            lab.receive(LAN, &reply(PEER)).unwrap();
        }
        lab.table.mac(adjacency).is_none()
    });
    assert_eq!((asked, gone), (vec![30, 61, 62, 63], Some(64)));
}

#[test]
fn an_unused_neighbour_ages_out_unasked() {
    let mut lab = Lab::settled();
    lab.receive(LAN, &who_has("10.0.0.1", HOST)).unwrap();
    lab.sent(LAN);
    lab.now = lab.now + Duration::from_secs(298);
    lab.run(1000);
    assert!(lab.table.peek(Hop { port: LAN, address: ip(HOST) }).is_some());
    lab.run(2000);
    assert_eq!([lab.mac(LAN, HOST), lab.mac(LAN, STATIC)], [None, Some(OTHER)]);
    assert!(lab.sent(LAN).is_empty());
}

#[test]
fn a_gateway_is_resolved_and_kept_fresh_without_traffic() {
    let mut lab = Lab::settled();
    let asked = |lab: &mut Lab, milliseconds| -> Vec<_> {
        lab.run(milliseconds);
        let requests = lab.sent(WAN).into_iter().filter(|frame| frame[13] == 6);
        requests.map(|frame| Mac(*frame.first_chunk().unwrap())).collect()
    };
    assert_eq!(asked(&mut lab, 7000), [Mac::BROADCAST; 7]);
    lab.receive(WAN, &arp(LAN_MAC, PEER, 2, GATEWAY, "192.0.2.2")).unwrap();
    assert_eq!(asked(&mut lab, 34_000), [PEER, PEER, PEER, Mac::BROADCAST]);
}

#[test]
fn an_adjacency_outlives_neither_its_entry_nor_its_slot() {
    let table = Lab::new([None; 2]).table;
    assert_eq!(table.mac(Adjacency::default()), None);
    let hop = Hop { port: LAN, address: ip(HOST) };
    let slot = table.place(hop).1[0].start;
    table.insert(slot, hop, PEER);
    let (old, _) = table.find(LAN, hop.address).unwrap();
    for _ in 0..1000 {
        table.insert(slot, hop, OTHER);
        assert_eq!(table.mac(old), None);
    }
    for _ in 0..1 << 16 {
        table.insert(0, hop, OTHER);
        assert_eq!(table.mac(Adjacency::default()), None);
    }
}

#[test]
fn without_a_routed_port_the_table_is_empty() {
    let table = Neighbours::new(&Config::default());
    assert_eq!(table.slots(), 0);
    assert_eq!((table.find(0, ip(HOST)), table.mac(Adjacency::default())), (None, None));
}
