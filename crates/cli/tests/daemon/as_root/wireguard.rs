//! WireGuard against wireguard-go.

use std::fs::File;
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ngfwd_lab::{Daemon, wait_until};
use serde_json::Value;

use crate::foreign::{BEHIND_PEER, FIREWALL, Foreign, HOST, PEER};
use crate::gateway::{Workers, ping, with_one_and_two_workers};
use crate::sites::{shown, wait_for_state};

struct Pair {
    lab: Foreign,
    process: Child,
    /// Its control socket is named after it, in a folder that all namespaces share.
    interface: String,
    /// Ours, then the peer's.
    public_keys: [String; 2],
}

fn wg(command: &str, input: Stdio) -> String {
    let output = Command::new("wg").arg(command).stdin(input).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

impl Pair {
    fn new() -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let lab = Foreign::new();
        lab.write_secret("both.psk", &wg("genpsk", Stdio::null()));
        let public_keys = ["near.key", "far.key"].map(|name| {
            lab.write_secret(name, &wg("genkey", Stdio::null()));
            wg("pubkey", File::open(lab.path(name)).unwrap().into()).trim().to_owned()
        });
        let interface = format!("wg{}-{}", process::id(), STARTED.fetch_add(1, Relaxed));
        let mut command = lab.peer.command("wireguard-go");
        let process = command.args(["-f", &interface]).stderr(Stdio::null()).spawn().unwrap();
        let pair = Self { lab, process, interface, public_keys };
        let (peer, name) = (&pair.lab.peer, &pair.interface);
        wait_until("wireguard-go listens", || peer.run(&format!("wg show {name}")).is_ok())
            .unwrap();
        pair.set(&format!("listen-port 7000 private-key {}", pair.lab.path("far.key").display()));
        pair.set_peer("allowed-ips 10.0.0.0/24,fd00::/64");
        peer.run(&format!("ip link set {name} up")).unwrap();
        for (near, own) in HOST.into_iter().zip(BEHIND_PEER) {
            peer.run(&format!("ip route add {near} dev {name} src {own}")).unwrap();
        }
        pair
    }

    fn set(&self, words: &str) {
        self.lab.peer.run(&format!("wg set {} {words}", self.interface)).unwrap();
    }

    fn set_peer(&self, words: &str) {
        self.set(&format!("peer {} {words}", self.public_keys[0]));
    }

    /// An idle peer comes first, so that with two workers the real one is the second's.
    fn config(&self, rest: &str) -> String {
        self.lab.config(&format!(
            "[wireguard.main]\nprivate_key_file = 'near.key'
            [[wireguard.main.peers]]\nallowed_ips = '10.8.0.128/25'
            public_key = '3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08='
            [[wireguard.main.peers]]\nallowed_ips = '10.8.0.0/24, fd08::/64'
            public_key = '{}'\n{rest}",
            self.public_keys[1]
        ))
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        // It removes its socket, and ends, when its interface goes.
        if self.lab.peer.run(&format!("ip link delete {}", self.interface)).is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

fn peer_shown(daemon: &Daemon) -> Value {
    shown(daemon, "main")["wireguard"]["peers"][1].take()
}

with_one_and_two_workers!(we_initiate_with_a_preshared_key);

fn we_initiate_with_a_preshared_key(workers: Workers) {
    let pair = Pair::new();
    pair.set_peer(&format!("preshared-key {}", pair.lab.path("both.psk").display()));
    let rest = format!("endpoint = '{}:7000'\npreshared_key_file = 'both.psk'", PEER[0]);
    let daemon = pair.lab.start(&workers(pair.config(&rest)));
    pair.lab.assert_carries_and_inspects(&daemon);

    wait_for_state(&daemon, "main", "up");
    let table = daemon.ask("show tunnels").unwrap();
    assert!(table.contains("1 of 2 peers"), "{table}");
    assert!(pair.public_keys.iter().all(|key| table.contains(key)), "{table}");
    let private = std::fs::read_to_string(pair.lab.path("near.key")).unwrap();
    assert!(
        !(table + &shown(&daemon, "main").to_string() + &daemon.log()).contains(&private[..16])
    );
}

#[test]
fn the_peer_initiates_and_roams_and_a_reload_keeps_its_session() {
    let pair = Pair::new();
    let daemon = pair.lab.start(&pair.config(""));
    pair.set_peer(&format!("endpoint {}:51820", FIREWALL[0]));
    ping(&pair.lab.peer, HOST[0]);
    let handshakes = || pair.lab.peer.run(&format!("wg show {} latest-handshakes", pair.interface));
    let first = handshakes().unwrap();

    pair.set("listen-port 7001");
    pair.set_peer(&format!("endpoint [{}]:51820", FIREWALL[1]));
    ping(&pair.lab.peer, HOST[0]);
    let elsewhere = format!("[{}]:7001", PEER[1]);
    wait_until("it has roamed", || peer_shown(&daemon)["endpoint"] == *elsewhere).unwrap();
    daemon.edit(&pair.config("keepalive = 25")).unwrap();
    daemon.ask("reload").unwrap();
    pair.lab.assert_carries_and_inspects(&daemon);
    assert_eq!(handshakes().unwrap(), first);
}

#[test]
fn a_keepalive_connects_to_a_name_once_it_resolves() {
    let pair = Pair::new();
    let hosts = pair.lab.path("hosts");
    std::fs::write(&hosts, "").unwrap();
    let config = pair.config("endpoint = 'far.invalid:7000'\nkeepalive = 1");
    let daemon = pair.lab.start_with_hosts(&config, &hosts);
    crate::sites::wait_for_failure(&daemon, "main", "cannot resolve far.invalid");
    std::fs::write(&hosts, format!("{} far.invalid\n", PEER[0])).unwrap();
    wait_for_state(&daemon, "main", "up");
    // The peer knows where we are only from that.
    ping(&pair.lab.peer, HOST[0]);
}
