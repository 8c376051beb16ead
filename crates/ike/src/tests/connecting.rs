use std::time::Duration;

use ngfwd_crypto::{Group, Purpose, proposals};

use super::world::*;
use crate::*;

#[test]
fn every_algorithm_connects_and_rekeys() {
    for (outer, inner) in [
        ("aes128gcm16-prfsha1-x25519", "aes128gcm16"),
        ("aes192gcm16-prfsha384-ecp384", "aes256gcm16-ecp256-esn"),
        ("chacha20poly1305-prfsha512-ecp256", "chacha20poly1305-x25519"),
        ("aes128-sha1-modp2048", "aes256-sha512-modp2048"),
        ("aes256-sha512-x25519", "aes128-sha1"),
        ("aes192ctr-sha256-x25519", "aes192ctr-sha384-ecp384"),
    ] {
        let mut world = World::after_handshake(|a, b| {
            (a.ike_proposals, a.child_proposals) = (ike(outer), esp(inner));
            (b.ike_proposals, b.child_proposals) = (ike(outer), esp(inner));
        });
        world.assert_settled();
        assert_eq!(world.ends[0].sent.len(), 2);
        world.run(LIFETIME);
        world.assert_settled();
        let status = world.status(1);
        assert_eq!((status.ike_rekeys, status.child_rekeys), (1, 1));
        assert_eq!(status.ike.unwrap().proposal, ike(outer)[0]);
        assert_eq!(status.child.unwrap().proposal, esp(inner)[0]);
    }
}

#[test]
fn a_wrong_guess_at_the_group_is_corrected() {
    let mut world = World::after_handshake(|a, b| {
        a.ike_proposals = ike("aes256gcm16-prfsha256-x25519-ecp256");
        b.ike_proposals = ike("aes256gcm16-prfsha256-ecp384-ecp256");
        a.child_proposals = esp("aes256gcm16-ecp256-ecp384");
        b.child_proposals = esp("aes256gcm16-ecp384");
    });
    assert_eq!(world.status(0).ike.unwrap().proposal.group, Some(Group::P256));
    world.rekey_child(0);
    world.run(10);
    world.assert_settled();
    assert_eq!(world.status(0).child.unwrap().proposal.group, Some(Group::P384));
    assert!(world.ends.iter().all(|end| end.failures.is_empty()));
}

#[test]
fn selectors_are_narrowed_to_what_both_allow() {
    let world = World::after_handshake(|a, b| {
        a.selectors.local = networks("10.1.2.0/24 10.1.0.0/16 fd00:1::/32 10.9.0.0/16");
        a.selectors.remote = networks("0.0.0.0/0 ::/0");
        b.selectors.remote = networks("10.0.0.0/15 fd00:1:2::/48");
    });
    let (local, remote) = (networks("10.1.0.0/16 fd00:1:2::/48"), networks("10.2.0.0/16"));
    assert_eq!(
        world.outbound(1).selectors,
        Selectors { local: remote.clone(), remote: local.clone() }
    );
    assert_eq!(world.outbound(0).selectors, Selectors { local, remote });
}

#[test]
fn ah_in_transport_mode_covers_the_two_addresses() {
    let world = World::after_handshake(|a, b| {
        for settings in [a, b] {
            settings.is_transport = true;
            settings.child_proposals = proposals("sha256", Purpose::Ah).unwrap();
        }
    });
    world.assert_settled();
    let Sa { keying, selectors, .. } = world.outbound(0);
    assert_eq!((keying.suite.cipher, keying.key.expose().len()), (None, 32));
    assert_eq!([selectors.local, selectors.remote], ["192.0.2.1/32", "192.0.2.2/32"].map(networks));
}

#[test]
fn flow_tags_need_both_ends_and_udp_needs_one() {
    for (first, second) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut world = World::after_handshake(|a, b| {
            (a.tags_flows, a.forces_udp, b.tags_flows, b.forces_udp) =
                (first, first, second, second);
        });
        world.rekey_child(1);
        world.run(1);
        for sa in world.ends.iter().flat_map(|end| end.inbound.values().chain(&end.outbound)) {
            assert_eq!((sa.is_tagged, sa.path.is_udp), (first && second, first || second));
            assert_eq!(sa.path.remote.port(), if sa.path.is_udp { 4500 } else { 500 });
        }
    }
}

#[test]
fn a_nat_is_found_kept_open_and_followed() {
    for is_transport in [false, true] {
        let [mut a, mut b] = settings();
        (a.dpd_interval, b.remote) = (Some(Duration::from_secs(30)), Remote::Any);
        (a.is_transport, b.is_transport) = (is_transport, is_transport);
        let mut world = World::new([a, b]);
        world.nat = Some(1000);
        world.run(25);
        assert_eq!(world.outbound(1).path.remote, (NAT, 5500).into());
        assert!(world.outbound(0).path.is_udp && world.outbound(1).path.is_udp);
        let keepalives = |end: &End| end.sent.iter().filter(|it| it.payload == [0xff]).count();
        assert_eq!(world.ends.each_ref().map(keepalives), [1, 0]);

        world.nat = Some(2000);
        world.run(10);
        assert_eq!(world.outbound(1).path.remote, (NAT, 6500).into());
        world.run(LIFETIME);
        world.assert_settled();
    }
}

#[test]
fn both_ends_starting_at_once_keep_one_sa() {
    for seed in 0..150 {
        let [a, mut b] = settings();
        b.initiates = true;
        let mut world = World::new([a, b]);
        world.weather = (seed >= 10).then(|| fastrand::Rng::with_seed(seed));
        world.run(200);
        world.assert_settled();
        let [a, b] = [0, 1].map(|side| world.status(side).ike.unwrap().is_initiator);
        assert_ne!(a, b);
    }
}

#[test]
fn a_peer_is_tried_until_its_name_resolves_and_it_answers() {
    let mut world = World::after_handshake(|a, _| a.remote = Remote::Named);
    assert_eq!(world.status(0).state, State::Resolving);
    world.act(0, |endpoint, now| endpoint.resolved(PEER, NAT, now));
    world.run(5);
    assert_eq!(world.failure(0), "no answer from 198.51.100.9:500");
    world.is_cut = true;
    world.act(0, |endpoint, now| endpoint.resolved(PEER, ADDRESSES[1], now));
    world.run(86_400);
    assert!((8_000..12_000).contains(&world.ends[0].sent.len()));
    assert_eq!(world.ends[0].failures.len(), 2);
    world.is_cut = false;
    world.run(40);
    world.assert_settled();
}

#[test]
fn silence_is_probed_and_a_dead_peer_is_replaced() {
    let mut world = World::after_handshake(|a, _| a.dpd_interval = Some(Duration::from_secs(10)));
    for _ in 0..10 {
        world.act(0, |endpoint, now| endpoint.note_inbound(PEER, now));
        world.run(9);
    }
    assert_eq!(world.ends[0].sent.len(), 2);
    world.run(25);
    assert_eq!(world.ends[0].sent.len(), 5);

    (world.allows_loss, world.ends[1]) = (true, End::default());
    world.set(1, settings()[1].clone());
    world.run(70);
    assert_eq!(world.ends[0].downs, ["the peer at 192.0.2.2:500 stopped answering"]);
    world.assert_settled();
}

#[test]
fn a_restarted_peer_displaces_its_old_sa_without_a_word() {
    let mut world = World::after_handshake(|_, _| {});
    (world.allows_loss, world.ends[0]) = (true, End::default());
    world.set(0, settings()[0].clone());
    world.run(100);
    world.assert_settled();
    assert_eq!(world.ends[1].sent.len(), 4);
}

#[test]
fn a_reload_keeps_the_sas_unless_their_terms_change() {
    let mut world = World::after_handshake(|_, _| {});
    let (before, [mut a, _]) = (world.outbound(0), settings());
    a.child_lifetime *= 2;
    world.set(0, a.clone());
    world.run(10);
    assert_eq!(world.outbound(0), before);

    world.allows_loss = true;
    a.selectors.local = networks("10.1.1.0/24");
    world.set(0, a.clone());
    world.run(10);
    world.assert_settled();
    assert_eq!(world.outbound(0).selectors, a.selectors);
    assert_eq!(world.ends[0].downs, ["its configuration changed"]);
}

#[test]
fn shutting_down_tells_the_peer_and_leaves_nothing() {
    let mut world = World::after_handshake(|_, _| {});
    world.allows_loss = true;
    world.act(0, Endpoint::shut_down);
    world.run(100);
    assert_eq!(world.failure(1), "the peer deleted the IKE SA");
    for end in &world.ends {
        assert!(end.inbound.is_empty() && end.outbound.is_none());
        assert_eq!(end.endpoint.poll_timeout(), None);
    }
}

#[test]
fn one_of_ten_thousand_peers_is_found_by_its_identity() {
    let [a, mut b] = settings();
    b.remote = Remote::Any;
    let mut world = World::new([a, b.clone()]);
    for id in 100..10_100 {
        b.remote_id = Some(format!("peer{id}.example").parse().unwrap());
        b.authentication = Authentication::Psk(id.to_string().into_bytes().into());
        world.ends[1].endpoint.set_peer(id, b.clone(), START);
    }
    world.run(1);
    world.assert_settled();
}
