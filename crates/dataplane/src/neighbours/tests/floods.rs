use ngfwd_wire::DropReason::NeighbourQueueFull;
use ngfwd_wire::checksum;

use super::*;
use crate::neighbours::{MAX_AWAITING, from_bits};

fn host(number: u32) -> IpAddr {
    from_bits((0x0a01_0000 + number).into(), false)
}

fn request_from(number: u32) -> Vec<u8> {
    who_has("10.0.0.1", &host(number).to_string())
}

#[test]
fn a_hop_holds_128_items() {
    let mut lab = Lab::new([None; 2]);
    (0..129).for_each(|item| lab.hold(LAN, host(0), item));
    assert_eq!(lab.seen.failed, [(128, NeighbourQueueFull)]);
}

#[test]
fn a_scan_is_rate_limited_and_starves_neither_gateways_nor_other_ports() {
    let mut lab = Lab::settled();
    // Until the silent gateway's last failure is forgotten.
    lab.run(10);
    lab.hold(WAN, ip(GATEWAY), 0);
    let mut items = 1;
    for _ in 0..200 {
        for _ in 0..100 {
            lab.hold(
                LAN,
                from_bits(Tuple::bits(ip("2001:db8::2:0:0")) + u128::from(items), true),
                items,
            );
            items += 1;
        }
        assert!(items as usize - lab.seen.failed.len() <= MAX_AWAITING);
        lab.run(10);
    }
    assert_eq!(items as usize - lab.seen.failed.len(), MAX_AWAITING);
    // Two seconds' allowance and the burst, and the first second's repeated.
    assert!((1900..=2000).contains(&lab.sent(LAN).len()));
    lab.hold(WAN, ip(GATEWAY), items);
    lab.hold(WAN, ip("192.0.2.9"), items + 1);
    for sender in [GATEWAY, "192.0.2.9"] {
        lab.receive(WAN, &arp(LAN_MAC, PEER, 2, sender, "192.0.2.2")).unwrap();
    }
    assert_eq!(lab.seen.resolved, [0, items, items + 1].map(|item| (item, PEER)));
    lab.run(3100);
    lab.seen.failed.sort_by_key(|&(item, _)| item);
    assert!(lab.seen.failed.iter().map(|&(item, _)| item).eq(1..items));
}

#[test]
fn a_flood_of_requests_evicts_no_gateway_and_no_neighbour_in_use() {
    let mut lab = Lab::new([None; 2]);
    lab.receive(WAN, &who_has("192.0.2.2", GATEWAY)).unwrap();
    let mut used = Vec::new();
    for number in 0..60_000 {
        lab.receive(LAN, &request_from(number)).unwrap();
        if number < 20_000 {
            used.push(lab.table.find(LAN, host(number)).unwrap().0);
        }
        lab.seen.sent.clear();
    }
    assert!(used.iter().all(|&adjacency| lab.table.mac(adjacency) == Some(PEER)));
    assert_eq!(lab.mac(WAN, GATEWAY), Some(PEER));
    lab.hold(LAN, ip("10.0.0.9"), 0);
    lab.receive(LAN, &arp(LAN_MAC, OTHER, 2, "10.0.0.9", "10.0.0.1")).unwrap();
    assert_eq!(lab.mac(LAN, "10.0.0.9"), Some(OTHER));
}

#[test]
fn mangled_frames_never_panic_or_change_a_static_entry() {
    let (peer, own) = ("2001:db8::9", "2001:db8::1");
    let samples = [
        who_has("10.0.0.1", STATIC),
        arp(LAN_MAC, PEER, 2, GATEWAY, "192.0.2.2"),
        discovery([peer, own], 135, 0, own, &option(1, PEER)),
        discovery(["::", "ff02::1:ff00:1"], 135, 0, own, &[14, 1, 0, 0, 0, 0, 0, 0]),
        advertisement(peer, 0x60, PEER),
        discovery(["fe80::9", "ff02::1"], 130, 0, "::", &[0; 20]),
        icmp([GATEWAY, "192.0.2.2"], 0, &[0; 12]),
    ];
    let (mut lab, mut random) = (Lab::new([None; 2]), fastrand::Rng::with_seed(1));
    let mut accepted = 0;
    for round in 0..30_000 {
        let mut frame = random.choice(&samples).unwrap().clone();
        for _ in 0..random.u8(1..4) {
            let at = random.usize(..frame.len());
            frame[at] = random.u8(..) >> random.u8(..8);
        }
        if random.u8(..4) == 0 {
            frame.truncate(random.usize(..frame.len()));
        }
        // Mends the length and the checksum, which would otherwise stop nearly all.
        if frame.len() >= 62 && frame[12] == 0x86 {
            frame[19] = (frame.len() - 54) as u8;
            if let Ok(Frame::Ip(layout)) = parse(&frame) {
                frame[56..58].fill(0);
                let sum = checksum::of_transport(&layout.tuple, &frame[54..]);
                frame[56..58].copy_from_slice(&sum.to_be_bytes());
            }
        }
        accepted += u32::from(lab.receive(random.u16(..4), &frame).is_ok());
        if round % 100 == 0 {
            lab.run(10);
        }
    }
    assert!((3000..27_000).contains(&accepted), "{accepted}");
    assert_eq!(lab.mac(LAN, STATIC), Some(OTHER));
}
