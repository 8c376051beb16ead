//! Routes into tunnels, the way to their peers, and sizes.

use ngfwd_dataplane::{Message, Notice};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::build::Transport;
use ngfwd_wire::protocol::{ICMP, TCP};
use ngfwd_wire::tcp::SYN;

use super::*;
use crate::frames::fragment;

#[test]
fn a_tunnel_that_is_down_gives_way_only_to_another_tunnel() {
    let others = r#"
        [[routes]]
        to = "10.8.0.0/16"
        via = "203.0.113.1"
        metric = 5
        [[routes]]
        to = "10.8.0.0/16"
        tunnel = "spare"
        metric = 9"#;
    let policy = r#"{ action = "allow", inspect = false, uplink = "wan" }"#;
    let mut lab = start(&connected(policy, "", others), 1, "");
    let old = udp(errand(5000), b"");
    lab.swallows(LAN, &old, TunnelDown);
    let (main, spare) =
        (Peer::of(&mut lab), Peer::install(&mut lab.team.tunnels, BRANCH + 1, false));
    lab.send_to(&main, &old);

    lab.snapshot.health().set_link(BRANCH, false);
    for frame in [&old, &udp(errand(5001), b"")] {
        lab.send_to(&spare, frame);
    }
    lab.snapshot.health().set_link(BRANCH + 1, false);
    for frame in [&old, &udp(errand(5002), b""), &udp(datagram("[fd00::2]:1", "[fd08::9]:1"), b"")]
    {
        lab.swallows(LAN, frame, TunnelDown);
    }
    lab.snapshot.health().set_link(BRANCH, true);
    lab.send_to(&main, &old);
    lab.team.tunnels.set_outbound(BRANCH, None);
    lab.swallows(LAN, &old, TunnelDown);
}

#[test]
fn the_way_to_the_peer_avoids_tunnels_and_follows_failover() {
    let into_itself = "[[routes]]\nto = \"192.0.2.0/24\"\ntunnel = \"branch\"";
    let mut lab = start(&connected(TRUST, "", into_itself), 1, "");
    let (mut peer, frame) = (Peer::of(&mut lab), udp(errand(5000), b""));
    lab.send_to(&peer, &frame);
    lab.cross(WAN, &peer.seal(&udp(errand(5000).reverse(), b"")), LAN);
    lab.snapshot.health().set_link(WAN, false);
    peer.open(&lab.cross(LAN, &frame, BACKUP));
    lab.snapshot.health().set_link(BACKUP, false);
    lab.swallows(LAN, &frame, NoRoute);
}

#[test]
fn key_exchange_is_admitted_from_peers_alone_and_nat_keeps_off_its_port() {
    let nat = r#"{ to = "outside", masquerade = true, ports = "4500" }"#;
    let mut lab = start(&connected(r#"{ from = "inside", action = "allow" }"#, nat, ""), 2, "");
    lab.swallows(LAN, &udp(datagram("10.0.0.2:4500", "192.0.2.7:4500"), b""), NatExhausted);
    for (port, payload) in [(500, &b"hello"[..]), (4500, b"\0\0\0\0hello")] {
        let ends = [format!("203.0.113.2:{port}"), "192.0.2.7:4500".into()];
        assert_eq!(lab.offer(WAN, &udp(datagram(&ends[1], &ends[0]), payload)), []);
        let [local, remote] = ends.each_ref().map(|end| end.parse().unwrap());
        let message = Message { local, remote, payload: payload.into() };
        assert_eq!(lab.team.tunnels.receive(), Some(Notice::Message(message.clone())));
        lab.team.tunnels.send(message);
        lab.settle();
        let sent = lab.only_sent(WAN);
        assert_eq!(
            (layout(&sent).tuple, &super::payload(&sent)[..]),
            (datagram(&ends[0], &ends[1]), payload)
        );
    }
    assert_eq!(lab.offer(WAN, &udp(datagram("192.0.2.7:4500", "203.0.113.2:4500"), &[0xff])), []);
    lab.swallows(WAN, &udp(datagram("192.0.2.99:500", LOCAL), b"hello"), PolicyDefault);
    assert_eq!(lab.team.tunnels.receive(), None);

    let hello = udp(datagram(REMOTE, LOCAL), b"hello");
    let refused = (0..2000).map(|_| lab.offer(WAN, &hello)).find(|drops| !drops.is_empty());
    assert_eq!(refused, Some(vec![(ControlQueueFull, 1)]));
}

#[test]
fn a_blocked_peer_is_not_heard() {
    let mut lab = start(&connected(TRUST, "", ""), 1, "");
    let mut peer = Peer::of(&mut lab);
    lab.apply(lab.snapshot.blocking(&["192.0.2.7/32".parse().unwrap()]));
    lab.swallows(WAN, &peer.seal(&udp(errand(5000).reverse(), b"")), AddressBlocked);
    lab.swallows(WAN, &udp(datagram(REMOTE, LOCAL), b"hello"), AddressBlocked);
}

#[test]
fn large_packets_are_refused_or_cut_up_before_encryption_and_put_together_before_decryption() {
    let mut lab = start(&connected(TRUST, "", ""), 2, "");
    let mut peer = Peer::of(&mut lab);
    let mut large = udp(errand(5000), &[7; 1450]);
    assert_eq!(lab.bounce(LAN, &large, TooBig)[40..42], 1400u16.to_be_bytes());
    let inner = Outline::of(&large[14..]).unwrap();
    Outline::write(&mut large[14..], &inner.tuple, Marks { may_fragment: true, ..inner.marks });
    assert_eq!(lab.offer(LAN, &large), []);
    let lengths = lab.sent.iter().map(|(_, sealed)| peer.open(sealed).len() - 14);
    assert_eq!(Vec::from_iter(lengths), [1396, 102]);

    let sealed = peer.seal(&udp(errand(5000).reverse(), &[7; 1450]));
    assert_eq!(lab.offer(WAN, &fragment(&sealed, 1, 800..2000)), []);
    assert_eq!(payload(&lab.cross(WAN, &fragment(&sealed, 1, 0..800), LAN)), [7; 1450]);
}

#[test]
fn a_narrow_path_is_reported_and_then_lowers_the_mtu_and_the_mss() {
    let mut lab = start(&connected(TRUST, "", ""), 1, "");
    let peer = Peer::of(&mut lab);
    let large = udp(errand(5000), &[7; 1350]);
    let (sealed, mut error) = (lab.cross(LAN, &large, WAN), Vec::new());
    let router = Tuple { protocol: ICMP, ..datagram("198.18.0.1:0", LOCAL) };
    let too_big = Transport::Icmp { kind: 3, code: 4, rest: 1380u32.to_be_bytes() };
    build::frame(&mut error, &build::ethernet(false), &router, too_big, &sealed[14..42]);
    assert_eq!(lab.offer(WAN, &error), []);
    assert_eq!(
        lab.team.tunnels.receive(),
        Some(Notice::TooBig { spi: peer.opener.spi(), mtu: 1380 })
    );

    let mss = |lab: &mut Lab, port| {
        let (mut syn, options) = (Vec::new(), &[2, 4, 0x05, 0xb4]);
        let tcp =
            Transport::Tcp { sequence: 1, acknowledgement: 0, flags: SYN, window: 9, options };
        build::frame(
            &mut syn,
            &build::ethernet(false),
            &Tuple { protocol: TCP, ..errand(port) },
            tcp,
            b"",
        );
        u16::from_be_bytes(*lab.send_to(&peer, &syn).last_chunk().unwrap())
    };
    assert_eq!(mss(&mut lab, 1), 1360);
    lab.apply(lab.snapshot.narrowed(&[(BRANCH, 1320)]));
    lab.reload(&connected(TRUST, "", ""));
    assert_eq!(lab.bounce(LAN, &large, TooBig)[40..42], 1320u16.to_be_bytes());
    assert_eq!(mss(&mut lab, 2), 1280);
    lab.apply(lab.snapshot.narrowed(&[]));
    lab.send_to(&peer, &large);
}
