//! Messages that must go no further.

use ngfwd_wire::DropReason::*;

use super::*;

#[test]
fn replayed_forged_and_truncated_messages_are_dropped_and_counted() {
    let mut lab = start(&both(ALLOW, ""), 2, "");
    for number in [1, 2] {
        let mut peer = Peer::connect(number, &mut lab);
        let message = payload(&peer.seal(&udp(errand(number, 1).reverse(), b"once")));
        for length in 0..message.len() {
            let reason = if length < 32 { TunnelMalformed } else { TunnelForged };
            lab.discards(WAN, &udp(peer.outer, &message[..length]), reason);
        }
        for at in 0..message.len() {
            let mut altered = message.clone();
            altered[at] ^= 0x10;
            let reason = match at {
                0..4 => TunnelMalformed,
                4..8 => UnknownPeer,
                _ => TunnelForged,
            };
            lab.discards(WAN, &udp(peer.outer, &altered), reason);
        }
        lab.cross(WAN, &udp(peer.outer, &message), LAN);
        lab.discards(WAN, &udp(peer.outer, &message), TunnelReplay);
    }
}

#[test]
fn a_peer_may_send_only_from_the_addresses_that_lead_to_it() {
    let mut lab = start(&both(ALLOW, ""), 2, "");
    let [mut wide, mut narrow] = [1, 2].map(|number| Peer::connect(number, &mut lab));
    let from = |source: &str| udp(datagram(source, "10.0.0.2:1"), b"who?");
    lab.discards(WAN, &wide.seal(&from("10.8.2.9:1")), TunnelSelector);
    lab.discards(WAN, &narrow.seal(&from("10.8.1.9:1")), TunnelSelector);
    lab.discards(WAN, &narrow.seal(&from("10.9.0.1:1")), TunnelSelector);
    lab.discards(WAN, &narrow.seal(&[0x77; 60]), TunnelMalformed);
    lab.discards(WAN, &from("10.8.2.9:1"), ReversePath);
    lab.cross(WAN, &narrow.seal(&from("10.8.2.9:1")), LAN);
}

#[test]
fn strangers_and_repeated_initiations_get_no_answer() {
    let mut lab = start(&both(ALLOW, ""), 2, "");
    lab.discards(WAN, &Peer::new(3).initiation(), UnknownPeer);
    for number in [1, 2] {
        let initiation = Peer::new(number).initiation();
        let mut altered = payload(&initiation);
        altered[50] ^= 1;
        lab.discards(WAN, &udp(layout(&initiation).tuple, &altered), TunnelForged);
        lab.cross(WAN, &initiation, WAN);
        lab.discards(WAN, &initiation, TunnelReplay);
    }
}

#[test]
fn a_flood_of_initiations_gets_cookies_while_sessions_go_on() {
    let mut lab = start(&both(ALLOW, ""), 2, "");
    let mut peer = Peer::connect(2, &mut lab);
    lab.wait(1);
    let flood = Peer::new(3).initiation();
    (0..16).for_each(|_| lab.discards(WAN, &flood, UnknownPeer));
    for _ in 0..50 {
        let cookie = lab.bounce(WAN, &flood, HandshakeLimit);
        assert!(matches!(Kind::of(&payload(&cookie)), Ok(Kind::Cookie(_))));
    }
    peer.converse(&mut lab, errand(2, 1));
    lab.wait(1);
    lab.discards(WAN, &flood, UnknownPeer);
}
