//! What each end says when they disagree.

use ngfwd_crypto::{Purpose, proposals};

use super::world::*;
use crate::*;

/// Also checks that they connect by themselves once the difference is gone.
fn reasons(change: impl FnOnce(&mut PeerSettings, &mut PeerSettings)) -> [String; 2] {
    let [mut a, mut b] = settings();
    change(&mut a, &mut b);
    let mut world = World::new([a, b]);
    world.allows_loss = true;
    world.run(300);
    assert!(world.ends.iter().all(|end| end.outbound.is_none()));
    let reasons = [0, 1].map(|side| world.failure(side));
    assert_eq!(world.ends[0].failures, reasons[..1]);
    settings().into_iter().enumerate().for_each(|(side, settings)| world.set(side, settings));
    world.run(60);
    world.assert_settled();
    reasons
}

#[test]
fn ike_proposals() {
    assert_eq!(
        reasons(|a, _| a.ike_proposals =
            ike("aes128-aes256-sha1-modp2048, aes128gcm16-prfsha384-ecp256")),
        [
            "the peer accepts none of our IKE proposals: aes128-aes256-sha1-modp2048, \
             aes128gcm16-prfsha384-ecp256",
            "no IKE proposal in common: ours are aes256gcm16-prfsha256-x25519; the peer's are \
             aes128-aes256-sha1-modp2048, aes128gcm16-prfsha384-ecp256",
        ]
    );
}

#[test]
fn child_proposals() {
    assert_eq!(
        reasons(|a, _| a.child_proposals = esp("aes128ctr-sha256-esn")),
        [
            "the peer accepts none of our child SA proposals in tunnel mode: aes128ctr-sha256-esn",
            "no child SA proposal in common: ours are aes256gcm16; the peer's are \
             aes128ctr-sha256-esn",
        ]
    );
}

#[test]
fn selectors() {
    assert_eq!(
        reasons(|a, _| a.selectors.remote = networks("10.3.0.0/24")),
        [
            "the peer does not accept our traffic selectors (TS_UNACCEPTABLE): 10.1.0.0/16 here and \
             10.3.0.0/24 there",
            "no traffic selectors in common: ours are 10.2.0.0/16 here and 10.1.0.0/16 there; the \
             peer's are 10.3.0.0/24 here and 10.1.0.0/16 there",
        ]
    );
}

#[test]
fn identities_and_keys() {
    let [a, b] = reasons(|a, _| a.local_id = "c.example".parse().unwrap());
    assert!(a.contains("AUTHENTICATION_FAILED") && a.contains("c.example"), "{a}");
    assert_eq!(b.replace('"', ""), "the peer's identity is c.example, but we expect a.example");

    let [_, b] = reasons(|a, _| a.remote_id = Some("c.example".parse().unwrap()));
    assert_eq!(
        b.replace('"', ""),
        "the peer expects our identity to be c.example, but it is b.example"
    );

    let [_, b] = reasons(|a, _| a.authentication = Authentication::Psk(b"other".to_vec().into()));
    assert_eq!(b.replace('"', ""), "the pre-shared key of a.example differs from ours");
}

#[test]
fn modes() {
    let [_, b] = reasons(|_, b| b.is_transport = true);
    assert_eq!(b, "we want transport mode, and the peer wants tunnel mode");

    let [_, b] = reasons(|a, b| {
        a.child_proposals = proposals("sha256", Purpose::Ah).unwrap();
        (a.forces_udp, b.child_proposals) = (true, a.child_proposals.clone());
    });
    assert_eq!(b, "AH cannot cross a NAT or travel in UDP");
}
