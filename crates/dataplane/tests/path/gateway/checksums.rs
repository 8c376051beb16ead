//! Whatever is rewritten must equal a frame that is built from nothing with the new values.

use fastrand::Rng;
use ngfwd_dataplane::Counter;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::{self, TCP};
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{checksum, rewrite};

use super::*;

const NAT: &str = r#"{ to = "outside", masquerade = "both" },
    { service = ["tcp/8080", "udp/8080"], forward_to = "10.0.1.10:80" },
    { service = ["tcp/8080", "udp/8080"], forward_to = "[fd00:0:0:1::10]:80" }"#;

/// A frame whose checksums are computed in full, after `hops` routers.
fn built(tuple: &Tuple, transport: Transport<'_>, payload: &[u8], hops: u8) -> Vec<u8> {
    let mut frame = Vec::new();
    build::frame(&mut frame, &build::ethernet(tuple.ipv6), tuple, transport, payload);
    frame[if tuple.ipv6 { 21 } else { 22 }] -= hops;
    if !tuple.ipv6 {
        frame[24..26].fill(0);
        let sum = checksum::of(&frame[14..34]);
        frame[24..26].copy_from_slice(&sum.to_be_bytes());
    }
    frame
}

/// Equal from the IP header on, but for the two spellings of a checksum of zero.
#[track_caller]
fn assert_same(sent: &[u8], expected: &[u8]) {
    assert_eq!(sent.len(), expected.len());
    let mut words = sent[14..].chunks(2).zip(expected[14..].chunks(2));
    assert!(
        words.all(|(a, b)| a == b || a == [0xff; 2] && b == [0; 2]),
        "{sent:x?}\n{expected:x?}"
    );
}

fn ends(random: &mut Rng) -> (Tuple, [usize; 2]) {
    let (mut near, ports) = match random.u8(..4) {
        0 => (datagram("10.0.0.2:0", "64.0.0.0:4000"), [LAN, WAN]),
        1 => (datagram("[fd00::2]:0", "[2001:db9::]:4000"), [LAN, WAN]),
        2 => (datagram("64.0.0.0:0", "203.0.113.2:8080"), [WAN, DMZ]),
        _ => (datagram("[2001:db9::]:0", "[2001:db8::2]:8080"), [WAN, DMZ]),
    };
    near.addresses[usize::from(ports[0] == LAN)] |=
        random.u128(..1 << if near.ipv6 { 96 } else { 29 });
    near.ports[0] = random.u16(10_000..);
    near.protocol = if random.bool() { TCP } else { UDP };
    (near, ports)
}

#[test]
fn every_rewritten_checksum_is_that_of_a_full_recomputation() {
    let mut random = Rng::with_seed(5);
    for mut lab in each_way(NAT, "") {
        for _ in 0..300 {
            let (near, ports) = ends(&mut random);
            let (mut tuples, mut next) = ([near; 2], [random.u32(..), random.u32(..)]);
            for (number, flags) in [SYN, SYN | ACK, ACK, ACK, ACK, ACK].into_iter().enumerate() {
                let side = number % 2;
                let filler = [0, 0xff, random.u8(..)][random.usize(..3)];
                let length = if flags == ACK { random.usize(..200) } else { 0 };
                let data = Vec::from_iter(
                    (0..length).map(|_| if random.bool() { random.u8(..) } else { filler }),
                );
                let (sequence, acknowledgement) = (next[side], next[1 - side]);
                let tcp =
                    Transport::Tcp { sequence, acknowledgement, flags, window: 9000, options: &[] };
                let transport = if near.protocol == TCP { tcp } else { Transport::Udp };
                next[side] = sequence.wrapping_add(length as u32 + u32::from(flags != ACK));
                let seen_by = |tuples: [Tuple; 2], end: usize| {
                    if side == 0 { tuples[end] } else { tuples[end].reverse() }
                };

                let sent = lab.cross(
                    ports[side],
                    &built(&seen_by(tuples, side), transport, &data, 0),
                    ports[1 - side],
                );
                if number == 0 {
                    tuples[1] = layout(&sent).tuple;
                    assert_ne!(tuples[1], near);
                }
                let [own, other] = [side, 1 - side].map(|end| seen_by(tuples, end));
                assert_same(&sent, &built(&other, transport, &data, 1));

                // The receiver complains, quoting from 8 bytes of the transport header to all.
                let quoted = random.usize(if near.ipv6 { 62 } else { 42 }..=sent.len());
                // Half of a checksum cannot be adjusted.
                let quoted = quoted
                    + usize::from(
                        near.protocol == TCP && quoted == if near.ipv6 { 71 } else { 51 },
                    );
                let error = |about: &Tuple, quote: &[u8], hops| {
                    let tuple = Tuple { protocol: protocol::icmp(near.ipv6), ..about.reverse() };
                    built(
                        &tuple,
                        Transport::Icmp { kind: 3, code: 1, rest: [0; 4] },
                        &quote[14..quoted],
                        hops,
                    )
                };
                let back = lab.cross(ports[1 - side], &error(&other, &sent, 0), ports[side]);
                assert_same(&back, &error(&own, &built(&own, transport, &data, 1), 1));
            }
        }
    }
}

#[test]
fn udp_without_a_checksum_stays_so_and_none_becomes_zero() {
    for mut lab in each_way(NAT, "") {
        let near = datagram("192.0.2.9:1", "203.0.113.2:8080");
        let far = lab.converse(near, [WAN, DMZ]);
        let mut bare = udp(near, b"x");
        bare[40..42].fill(0);
        assert_eq!(lab.cross(WAN, &bare, DMZ)[40..42], [0; 2]);
        let cancelling = &udp(far, &[0; 2])[40..42];
        assert_eq!(lab.cross(WAN, &udp(near, cancelling), DMZ)[40..42], [0xff; 2]);
    }
}

#[test]
fn no_damaged_packet_makes_a_gateway_panic_or_lose_count() {
    let (mut random, mut config) =
        (Rng::with_seed(6), office(ALLOW, NAT, "[floods]\nsyn_cookie_threshold = 40"));
    config.dataplane.verify_checksums = false;
    config.flows.ftp_ports = vec![80, 4000];
    let mut lab = start(&config, 2, "");
    let mut recent = vec![(LAN, udp(ends(&mut random).0, b""))];
    for _ in 0..6000 {
        let (port, mut frame) = recent[random.usize(..recent.len())].clone();
        if random.u8(..8) == 0 {
            let (near, ports) = ends(&mut random);
            let syn = Connection::new(near).send(CLIENT, SYN, b"PORT 10,0,0,2,9,9\r\n");
            recent.push((ports[0], if near.protocol == TCP { syn } else { udp(near, &[0; 1400]) }));
            continue;
        }
        for _ in 0..random.u8(..3) {
            let at = random.usize(12..frame.len().min(70));
            frame[at] = if random.bool() { random.u8(..) } else { frame[at] ^ 1 << random.u8(..8) };
        }
        lab.offer(port, &frame);
        for (port, mut frame) in std::mem::take(&mut lab.sent) {
            if let Ok(ngfwd_wire::Frame::Ip(layout)) = ngfwd_wire::parse(&frame) {
                let error = (frame.len() >= 62).then(|| crate::frames::icmp_error(&frame));
                rewrite::translate(&mut frame, &layout, &layout.tuple.reverse());
                frame[..6].copy_from_slice(&[2, 0, 0, 0, 0, 2]);
                recent.push((port, error.filter(|_| random.bool()).unwrap_or(frame)));
            }
        }
        recent.drain(..recent.len().saturating_sub(50));
    }
    assert!(lab.count(Counter::FlowsOpened) > 200 && lab.totals().drops().count() > 8);
}
