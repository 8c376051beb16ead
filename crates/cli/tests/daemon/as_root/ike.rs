//! IKEv2 and ESP against strongSwan.

use std::net::UdpSocket;
use std::thread;

use ngfwd_lab::{Authority, Daemon, KeyKind, StrongSwan};

use crate::assert_downloads;
use crate::foreign::{BEHIND_PEER, FIREWALL, Foreign, HOST, PEER};
use crate::gateway::{PATIENCE, Workers, with_one_and_two_workers};
use crate::sites::{PSK, shown, wait_for_failure, wait_for_state};

#[derive(Clone, Copy)]
struct Terms {
    /// `None` for a pre-shared key.
    keys: Option<KeyKind>,
    we_initiate: bool,
    ike: &'static str,
    esp: &'static str,
    is_ipv6: bool,
}

const USUAL: Terms = Terms {
    keys: None,
    we_initiate: true,
    ike: "aes256gcm16-prfsha256-x25519",
    esp: "aes256gcm16-x25519",
    is_ipv6: false,
};

struct Pair {
    lab: Foreign,
    swan: StrongSwan,
    authority: Option<Authority>,
    terms: Terms,
}

impl Pair {
    fn new(terms: Terms) -> Self {
        let lab = Foreign::new();
        lab.write_secret("main.psk", PSK);
        let swan = StrongSwan::start(&lab.peer, &lab.path("swan"), "fragment_size = 576").unwrap();
        let authority = terms.keys.map(|kind| {
            let authority = Authority::new(&lab.path("pki"), "/O=Lab/CN=CA", kind).unwrap();
            for name in ["near", "far"] {
                let (subject, names) = (format!("/O=Lab/CN={name}"), format!("DNS:{name}.example"));
                authority.issue(name, &subject, &names, kind).unwrap();
            }
            swan.install(&authority, "far").unwrap();
            authority
        });
        Self { lab, swan, authority, terms }
    }

    /// It ends within the `ike` table.
    fn ours(&self) -> String {
        let Terms { keys, we_initiate, ike, esp, is_ipv6 } = self.terms;
        let [local, remote] = [FIREWALL, PEER].map(|it| it[usize::from(is_ipv6)]);
        let proof = match keys {
            None => "psk_file = 'main.psk'",
            Some(_) => {
                "certificate = 'pki/near.pem'\nkey = 'pki/near.key'\nca = 'pki/ca.pem'\ncrl = 'pki/ca.crl'"
            }
        };
        self.lab.config(&format!(
            "[ipsec.main]\nlocal = '{local}'\nremote = '{remote}'\nesp = '{esp}'
            [ipsec.main.ike]\n{proof}\nproposals = '{ike}'\ninitiate = {we_initiate}
            local_id = 'near.example'\nremote_id = 'far.example'
            local_networks = ['10.0.0.0/24', 'fd00::/64']"
        ))
    }

    fn theirs(&self) -> String {
        let Terms { keys, we_initiate, ike, esp, is_ipv6 } = self.terms;
        let auth = if keys.is_some() { "pubkey" } else { "psk" };
        let (remote, start) = match we_initiate {
            true => ("%any", "none"),
            false => (FIREWALL[usize::from(is_ipv6)], "start"),
        };
        format!(
            "connections {{ lab {{
                version = 2
                proposals = {ike}
                remote_addrs = {remote}
                local {{\nauth = {auth}\nid = far.example\n}}
                remote {{\nauth = {auth}\nid = near.example\n}}
                children {{ net {{
                    esp_proposals = {esp}
                    local_ts = 10.8.0.0/24,fd08::/64
                    remote_ts = 10.0.0.0/16,fd00::/64
                    start_action = {start}
                }} }}
            }} }}
            secrets {{ ike {{ secret = \"{PSK}\" }} }}\n"
        )
    }

    /// The responder starts first.
    fn start(&self, ours: &str, theirs: &str) -> Daemon {
        let early = (!self.terms.we_initiate).then(|| self.lab.start(ours));
        self.swan.load(theirs).unwrap();
        early.unwrap_or_else(|| self.lab.start(ours))
    }

    fn connect(&self, ours: &str, theirs: &str) -> Daemon {
        let daemon = self.start(ours, theirs);
        wait_for_state(&daemon, "main", "up");
        let is_installed = || self.swan.swanctl("--list-sas").unwrap().contains("INSTALLED");
        ngfwd_lab::wait_until("strongSwan has the child", is_installed).unwrap();
        daemon
    }
}

fn interoperates(terms: Terms) {
    let pair = Pair::new(terms);
    let daemon = pair.connect(&pair.ours(), &pair.theirs());
    pair.lab.assert_carries_and_inspects(&daemon);
    let ipsec = &shown(&daemon, "main")["ipsec"];
    assert_eq!(ipsec["peer_id"], "far.example");
    assert_eq!(ipsec["remote_networks"], serde_json::json!(["10.8.0.0/24", "fd08::/64"]));
    pair.swan.stop().unwrap();
    crate::wait_for_log(&daemon, "tunnel \"main\": down", 1);
}

#[test]
fn we_initiate_with_a_pre_shared_key() {
    interoperates(USUAL);
}

#[test]
fn strongswan_initiates_with_a_pre_shared_key() {
    let both = "aes128-sha256-modp2048";
    interoperates(Terms { we_initiate: false, ike: both, esp: both, ..USUAL });
}

#[test]
fn we_initiate_with_rsa_certificates() {
    let both = "aes256-sha384-ecp384";
    interoperates(Terms { keys: Some(KeyKind::Rsa), ike: both, esp: both, ..USUAL });
}

#[test]
fn strongswan_initiates_with_ecdsa_certificates() {
    let (ike, esp) = ("aes128gcm16-prfsha256-ecp256", "chacha20poly1305");
    interoperates(Terms { keys: Some(KeyKind::P256), we_initiate: false, ike, esp, ..USUAL });
}

#[test]
fn ed25519_certificates_over_ipv6() {
    interoperates(Terms { keys: Some(KeyKind::Ed25519), is_ipv6: true, ..USUAL });
}

#[test]
fn the_firewall_may_be_behind_nat() {
    let pair = Pair::new(USUAL);
    let nat = "nft add table ip nat ; add chain ip nat out { type nat hook postrouting priority 100 ; } ; \
               add rule ip nat out oifname far meta l4proto udp masquerade to :40000-41000";
    pair.lab.router.run(nat).unwrap();
    let daemon = pair.connect(&pair.ours(), &pair.theirs());
    assert!(pair.swan.swanctl("--list-sas").unwrap().contains("198.51.100.1[4"));
    pair.lab.assert_carries_and_inspects(&daemon);
}

with_one_and_two_workers!(a_transfer_survives_rekeys_from_both_ends);

fn a_transfer_survives_rekeys_from_both_ends(workers: Workers) {
    let pair = Pair::new(USUAL);
    let ours = workers(pair.ours() + "lifetime = '4s'\nchild_lifetime = '3s'\n");
    let daemon = pair.connect(&ours, &pair.theirs());
    let Foreign { host, peer, .. } = &pair.lab;
    let near = host.enter(|| UdpSocket::bind((HOST[0], 7))).unwrap();
    let far = peer.enter(|| UdpSocket::bind((BEHIND_PEER[0], 7))).unwrap();
    let rekeys = |kind: &str| shown(&daemon, "main")["ipsec"][kind].as_u64().unwrap();
    let await_rekey = |kind: &str, before| {
        ngfwd_lab::wait_until(kind, || rekeys(kind) > before).unwrap();
    };
    thread::scope(|scope| {
        let rekeying = scope.spawn(|| {
            for _ in 0..2 {
                for (kind, order) in [("child_rekeys", "--child net"), ("ike_rekeys", "--ike lab")]
                {
                    await_rekey(kind, rekeys(kind));
                    let before = rekeys(kind);
                    pair.swan.swanctl(&format!("--rekey {order}")).unwrap();
                    await_rekey(kind, before);
                }
            }
        });
        // Nothing repeats a datagram, so one that is lost ends the test.
        while !rekeying.is_finished() {
            for (from, to) in [(&near, &far), (&far, &near)].repeat(200) {
                from.send_to(b"still there?", to.local_addr().unwrap()).unwrap();
                to.set_read_timeout(Some(PATIENCE)).unwrap();
                to.recv(&mut [0; 20]).unwrap();
            }
            assert_downloads(host, BEHIND_PEER[0], 200_000);
        }
    });
    assert!(!daemon.log().contains("down"), "{}", daemon.log());
}

#[test]
fn a_failure_says_what_differed_and_the_tunnel_comes_up_once_that_is_mended() {
    let pair = Pair::new(Terms { we_initiate: false, ..USUAL });
    let daemon = pair.lab.start(&pair.ours());
    for (right, wrong, said) in [
        (USUAL.ike, "aes128-sha1-ecp256", "no IKE proposal in common: ours are aes256gcm16"),
        ("id = far.example", "id = other.example", "is other.example, but we expect far.example"),
        ("a horse", "a mule", "the pre-shared key of far.example differs"),
        (
            "esp_proposals = aes256gcm16",
            "esp_proposals = aes128gcm16",
            "the peer's are aes128gcm16",
        ),
        ("10.0.0.0/16,fd00::/64", "10.7.0.0/16", "no traffic selectors in common"),
    ] {
        pair.swan.load(&pair.theirs().replace(right, wrong)).unwrap();
        wait_for_failure(&daemon, "main", said);
    }
    pair.swan.load(&pair.theirs()).unwrap();
    wait_for_state(&daemon, "main", "up");
}

#[test]
fn a_reload_with_a_new_list_ends_a_revoked_peer() {
    let pair = Pair::new(Terms { keys: Some(KeyKind::P384), ..USUAL });
    let daemon = pair.connect(&pair.ours(), &pair.theirs());
    pair.authority.as_ref().unwrap().revoke("far").unwrap();
    assert!(daemon.ask("reload").unwrap().contains("crl"));
    wait_for_failure(&daemon, "main", "revoked");
    assert_ne!(shown(&daemon, "main")["state"], "up");
}
