//! ESP and AH with static keys against scapy: every algorithm in every shape, on every engine.

use std::collections::HashMap;
use std::fs;

use ngfwd_lab::{Daemon, wait_until};
use serde_json::{Value, json};

use crate::foreign::{FIREWALL, Foreign, HOST, PEER};
use crate::with_two_workers;

/// Our name, scapy's, and the length of the key.
type Algorithm = (&'static str, &'static str, usize);

const AEADS: [Algorithm; 4] = [
    ("aes128gcm16", "AES-GCM", 20),
    ("aes192gcm16", "AES-GCM", 28),
    ("aes256gcm16", "AES-GCM", 36),
    ("chacha20poly1305", "CHACHA20-POLY1305", 36),
];
const CIPHERS: [Algorithm; 6] = [
    ("aes128", "AES-CBC", 16),
    ("aes192", "AES-CBC", 24),
    ("aes256", "AES-CBC", 32),
    ("aes128ctr", "AES-CTR", 20),
    ("aes192ctr", "AES-CTR", 28),
    ("aes256ctr", "AES-CTR", 36),
];
const MACS: [Algorithm; 4] = [
    ("sha1", "HMAC-SHA1-96", 20),
    ("sha256", "SHA2-256-128", 32),
    ("sha384", "SHA2-384-192", 48),
    ("sha512", "SHA2-512-256", 64),
];
const NONE: Algorithm = ("", "NULL", 0);

/// The mode, whether it is in UDP, and the outer and the inner family, where 1 is IPv6.
type Shape = (&'static str, bool, usize, usize);

const SHAPES: [Shape; 11] = [
    ("tunnel", false, 0, 0),
    ("tunnel", false, 0, 1),
    ("tunnel", false, 1, 0),
    ("tunnel", false, 1, 1),
    ("tunnel", true, 0, 0),
    ("tunnel", true, 1, 1),
    ("transport", false, 0, 0),
    ("transport", false, 1, 1),
    ("transport", true, 0, 0),
    ("gre", false, 0, 1),
    ("gre", false, 1, 0),
];

/// A cipher, an HMAC, and whether sequence numbers are extended.
type Suite = (Algorithm, Algorithm, bool);

fn suites() -> impl Iterator<Item = Suite> {
    let aeads = AEADS.into_iter().flat_map(|it| [(it, NONE, false), (it, NONE, true)]);
    let with_macs = CIPHERS.into_iter().chain([NONE]);
    let with_macs = with_macs.flat_map(|cipher| MACS.map(|mac| (cipher, mac, false)));
    // scapy leaves the high half of a sequence number out of ESP's HMAC, though not out of AH's.
    aeads.chain(with_macs).chain([(NONE, MACS[1], true)])
}

/// A tunnel's part of the configuration, and the same for scapy.
fn tunnel(lab: &Foreign, number: usize, suite: Suite, shape: Shape) -> (String, Value) {
    let ((cipher, mac, is_extended), (mode, is_udp, outer, inner)) = (suite, shape);
    let (high, low) = (number / 200 + 1, number % 200 + 1);
    let remote = &[format!("198.18.{high}.{low}"), format!("fd18::{high}:{low}")][outer];
    let behind = &[format!("10.9.{high}.{low}"), format!("fd09::{high}:{low}")][inner];
    let (from, to) =
        if mode == "transport" { (remote, FIREWALL[outer]) } else { (behind, HOST[inner]) };
    let [out_spi, in_spi] = [1000, 2000].map(|it| it + number);
    let keys = [out_spi, in_spi].map(|spi| {
        let mut random = fastrand::Rng::with_seed(spi as u64);
        let key =
            [cipher.2, mac.2].map(|len| String::from_iter((0..2 * len).map(|_| random.digit(16))));
        lab.write_secret(&format!("{spi}.key"), &key.concat());
        json!({ "spi": spi, "cipher": key[0], "mac": key[1] })
    });
    let names = [cipher.0, mac.0, if is_extended { "esn" } else { "" }];
    let proposal = Vec::from_iter(names.into_iter().filter(|it| !it.is_empty())).join("-");
    let (protocol, options) = match cipher {
        NONE => ("ah", String::new()),
        _ => ("esp", format!("udp = {is_udp}\nflow_tag = {}", number % 2 == 1)),
    };
    let config = format!(
        "[[routes]]\nto = '{from}'\ntunnel = 't{number}'
        [ipsec.t{number}]\nzone = 'vpn'\nlocal = '{}'\nremote = '{remote}'\nmode = '{mode}'
        {protocol} = '{proposal}'\n{options}
        [ipsec.t{number}.static]\nout_spi = {out_spi}\nout_key_file = '{out_spi}.key'
        in_spi = {in_spi}\nin_key_file = '{in_spi}.key'\n",
        FIREWALL[outer]
    );
    let described = json!({
        "name": format!("{protocol} {proposal} {shape:?}"), "cipher": cipher.1, "mac": mac.1,
        "extended": is_extended, "mode": mode, "udp": is_udp, "receiving": keys[0],
        "sending": keys[1], "outer": [remote, FIREWALL[outer]], "inner": [from, to],
    });
    (config, described)
}

fn drops(daemon: &Daemon) -> HashMap<String, u64> {
    let answer: Value = serde_json::from_str(&daemon.ask("show drops --json").unwrap()).unwrap();
    let count =
        |it: &Value| (it["reason"].as_str().unwrap().into(), it["packets"].as_u64().unwrap());
    answer["reasons"].as_array().unwrap().iter().map(count).collect()
}

/// `engine` is what must be doing the first tunnel's work.
fn agrees_with_scapy(dataplane: &str, engine: &str) {
    let lab = Foreign::new();
    for (network, peer) in ["198.18.0.0/16", "fd18::/64"].into_iter().zip(PEER) {
        lab.router.run(&format!("ip route add {network} via {peer}")).unwrap();
    }
    let all = suites().flat_map(|suite| SHAPES.map(|shape| (suite, shape)));
    let possible = all.filter(|((cipher, ..), (_, is_udp, ..))| *cipher != NONE || !is_udp);
    let (tunnels, described): (String, Vec<_>) = possible
        .enumerate()
        .map(|(number, (suite, shape))| tunnel(&lab, number, suite, shape))
        .unzip();
    let rule = r#"drop ip any any -> any any (content:"forbidden"; sid:1;)"#;
    fs::write(lab.path("own.rules"), rule).unwrap();
    // What comes in transport mode is for the firewall, and is inspected if it is sent on.
    let forwards =
        HOST.map(|it| format!("[[nat]]\nservice = 'udp/9'\nforward_to = '{it}'\n")).concat();
    let daemon =
        lab.start_bare(&format!("{tunnels}{forwards}[ips]\nrules = 'own.rules'\n{dataplane}"));
    let are_up = || daemon.ask("show tunnels --state down").unwrap() == "no tunnels\n";
    wait_until("all are up", are_up).unwrap();
    assert_eq!(crate::sites::shown(&daemon, "t0")["engine"], engine);

    fs::write(lab.path("tunnels.json"), json!(described).to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/daemon/scapy_peer.py");
    let mut python = lab.peer.command("/usr/bin/python3");
    let output = python.arg(script).arg(lab.path("tunnels.json")).output().unwrap();
    assert!(
        output.status.success(),
        "{}{:?}",
        String::from_utf8_lossy(&output.stderr),
        drops(&daemon)
    );

    let each = described.len() as u64;
    let counted = || {
        let drops = drops(&daemon);
        let sum = |reasons: &[&str]| reasons.iter().filter_map(|it| drops.get(*it)).sum::<u64>();
        [sum(&["tunnel_replay"]), sum(&["tunnel_forged", "tunnel_malformed"]), sum(&["ips_rule"])]
    };
    // Counts are published a moment later.
    let _ = wait_until("all are counted", || counted() == [each, 2 * each, each]);
    assert_eq!(counted(), [each, 2 * each, each], "{:?}", drops(&daemon));
    daemon.stop().unwrap();
}

#[test]
fn on_ring() {
    agrees_with_scapy(&(with_two_workers(String::new()) + "crypto = 'ring'\n"), "ring");
}

#[test]
fn on_aws_lc() {
    agrees_with_scapy("[dataplane]\ncrypto = 'aws-lc'\n", "aws-lc-rs");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn on_cryptodev_with_aesni_mb() {
    let device = "crypto_device = 'crypto_aesni_mb0'\n";
    agrees_with_scapy(&(with_two_workers(String::new()) + device), "cryptodev");
}

#[test]
fn on_cryptodev_with_openssl() {
    agrees_with_scapy("[dataplane]\ncrypto_device = 'crypto_openssl0'\n", "cryptodev");
}
