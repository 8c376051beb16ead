use ngfwd_wire::DropReason::BadNeighbourMessage;

use super::*;

const ALL_NODES: Mac = Mac([0x33, 0x33, 0, 0, 0, 1]);
const LINK_LOCAL: &str = "fe80::ff:fe00:100";

#[test]
fn arp_is_answered_for_own_and_proxied_addresses_only() {
    let mut lab = Lab::new([None; 2]);
    for target in ["10.0.0.1", "10.0.0.100"] {
        for sender in ["10.0.0.9", "0.0.0.0", "198.51.100.1"] {
            assert_eq!(lab.receive(LAN, &who_has(target, sender)), Ok(()));
            assert_eq!(lab.sent(LAN), [arp(PEER, LAN_MAC, 2, target, sender)]);
        }
    }
    let learned = ["10.0.0.9", "0.0.0.0", "198.51.100.1"].map(|it| lab.mac(LAN, it));
    assert_eq!(learned, [Some(PEER), None, None]);
    assert_eq!(lab.mac(WAN, "10.0.0.9"), None);
    let others = [(LAN, STATIC), (LAN, "192.0.2.2"), (WAN, GATEWAY), (WAN, "192.0.2.0")];
    for (port, target) in others {
        assert_eq!(lab.receive(port, &who_has(target, "10.0.0.8")), Ok(()));
    }
    assert!(lab.seen.sent.is_empty());
    assert_eq!(lab.mac(LAN, "10.0.0.8"), None);
}

#[test]
fn a_vlan_is_answered_with_its_tag() {
    let tagged = |frame: Vec<u8>| [&frame[..12], &[0x81, 0, 0, 7], &frame[12..56]].concat();
    let mut lab = Lab::new([None; 2]);
    lab.receive(GUESTS, &tagged(who_has("172.16.0.1", "172.16.0.9"))).unwrap();
    assert_eq!(lab.sent(GUESTS), [tagged(arp(PEER, LAN_MAC, 2, "172.16.0.1", "172.16.0.9"))]);
}

#[test]
fn solicitations_are_answered_as_a_router_and_addresses_defended() {
    let mut lab = Lab::new([None; 2]);
    let (peer, group, own) = ("2001:db8::9", "ff02::1:ff00:1", option(2, LAN_MAC));
    for (target, source) in [("2001:db8::1", "2001:db8::1"), ("2001:db8::1:0:1", LINK_LOCAL)] {
        lab.receive(LAN, &discovery([peer, group], 135, 0, target, &option(1, OTHER))).unwrap();
        assert_eq!(
            lab.sent(LAN),
            [ours(OTHER, discovery([source, peer], 136, 0xe0, target, &own))]
        );
        lab.receive(LAN, &discovery(["::", group], 135, 0, target, &[])).unwrap();
        let defence = discovery([source, "ff02::1"], 136, 0xa0, target, &own);
        assert_eq!(lab.sent(LAN), [ours(ALL_NODES, defence)]);
    }
    assert_eq!(lab.mac(LAN, peer), Some(OTHER));
}

#[test]
fn invalid_messages_are_refused_and_teach_nothing() {
    let (peer, own, group) = ("2001:db8::9", "2001:db8::1", "ff02::1:ff00:1");
    let solicit = |addresses, options: &[u8]| discovery(addresses, 135, 0, own, options);
    let flipped = |mut frame: Vec<u8>, at: usize| {
        frame[at] ^= 1;
        frame
    };
    let good = solicit([peer, group], &option(1, PEER));
    let request = who_has("10.0.0.1", "10.0.0.9");
    let frames = [
        ("hop limit", flipped(good.clone(), 21)),
        ("checksum", flipped(good.clone(), 56)),
        ("group source", flipped(good, 6)),
        ("empty option", solicit([peer, group], &[9, 0, 0, 0, 0, 0, 0, 0])),
        ("long option", solicit([peer, group], &[9, 2, 0, 0, 0, 0, 0, 0])),
        ("group MAC", solicit([peer, group], &option(1, Mac::BROADCAST))),
        ("own MAC", solicit([peer, group], &option(1, LAN_MAC))),
        ("check with a MAC", solicit(["::", group], &option(1, PEER))),
        ("check to all", solicit(["::", "ff02::1"], &[])),
        ("group target", discovery([peer, group], 135, 0, group, &[])),
        ("solicited to all", discovery([peer, "ff02::1"], 136, 0x60, peer, &option(2, PEER))),
        ("ARP hardware", flipped(request.clone(), 15)),
        ("ARP operation", flipped(request.clone(), 21)),
        ("ARP group MAC", flipped(request.clone(), 22)),
        ("ARP cut short", request[..41].to_vec()),
        ("ARP group address", who_has("10.0.0.1", "224.0.0.1")),
    ];
    let mut lab = Lab::new([None; 2]);
    for (name, frame) in frames {
        assert_eq!(lab.receive(LAN, &frame), Err(BadNeighbourMessage), "{name}");
    }
    for kind in [133, 134, 137] {
        assert_eq!(lab.receive(LAN, &discovery(["fe80::9", own], kind, 0, peer, &[])), Ok(()));
    }
    assert!(lab.seen.sent.is_empty());
    assert_eq!([lab.mac(LAN, peer), lab.mac(LAN, "10.0.0.9")], [None; 2]);
}

#[test]
fn a_claim_to_our_address_is_refused_and_seldom_contradicted() {
    let mut lab = Lab::settled();
    for _ in 0..2 {
        for frame in [who_has("10.0.0.1", "10.0.0.1"), advertisement("2001:db8::1", 0x20, PEER)] {
            assert_eq!(lab.receive(LAN, &frame), Err(BadNeighbourMessage));
        }
        assert_eq!(lab.sent(LAN), [arp(Mac::BROADCAST, LAN_MAC, 1, "10.0.0.1", "10.0.0.1")]);
        lab.run(10_000);
    }
}

/// The groups in the listener reports of one kind.
fn reported(frames: &[Vec<u8>], kind: u8) -> Vec<u128> {
    let reports = frames.iter().filter(|it| it[12] == 0x86 && it[20] == 0 && it[62] == kind);
    let records = reports.flat_map(|frame| frame[70..].chunks(20));
    records.map(|record| u128::from_be_bytes(*record.last_chunk().unwrap())).collect()
}

#[test]
fn announcements_are_paced_bounded_and_repeated_when_the_link_returns() {
    let mut lab = Lab::new([None; 2]);
    for _ in 0..2 {
        lab.run(10);
        let mut sent = lab.sent(LAN);
        assert_eq!(sent.len(), 4);
        assert_eq!(sent[0], arp(Mac::BROADCAST, LAN_MAC, 1, "10.0.0.1", "10.0.0.1"));
        let own =
            discovery(["2001:db8::1", "ff02::1"], 136, 0xa0, "2001:db8::1", &option(2, LAN_MAC));
        assert_eq!(sent[1], ours(ALL_NODES, own));
        assert_eq!(sent[3], arp(Mac::BROADCAST, LAN_MAC, 1, "10.0.0.100", "10.0.0.100"));
        lab.run(10_000);
        sent.extend(lab.sent(LAN));
        let announced = sent.iter().filter(|it| it[12] == 8 || it[20] == 58).count();
        assert_eq!(announced, 2 * (3 + 1024));
        assert!(reported(&sent, 143).contains(&Tuple::bits(ip("ff02::1:ff00:100"))));
        assert_eq!(lab.sent(GUESTS).len(), 2);
        lab.health.set_link(0, false);
        lab.run(100);
        lab.health.set_link(0, true);
    }
}

#[test]
fn queries_are_answered_once_and_in_their_own_version() {
    let mut lab = Lab::settled();
    let groups = ["ff02::1:ff00:2", "ff02::1:ff00:101"].map(|it| Tuple::bits(ip(it)));
    for (group, tail, kind, expected) in [
        ("ff02::fb", &[0; 4][..], 143, &[][..]),
        ("::", &[0; 4], 143, &groups),
        ("::", &[], 131, &groups),
    ] {
        for _ in 0..100 {
            lab.receive(WAN, &discovery(["fe80::9", "ff02::1"], 130, 0, group, tail)).unwrap();
        }
        lab.run(1000);
        assert_eq!(reported(&lab.sent(WAN), kind), expected);
    }
}
