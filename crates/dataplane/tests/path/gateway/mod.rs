//! Routed mode: an office with two uplinks, a DMZ and a guest VLAN.

mod checksums;
mod floods;
mod ftp;
mod nat;
mod reload;
mod routing;
mod vpn;
mod wireguard;

use std::path::Path;

use ngfwd_config::Config;
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{Datagram, DropReason, Tuple};

use crate::frames::{CLIENT, Connection, HANDSHAKE, layout, tuple, udp};
use crate::lab::Lab;

const LAN: usize = 0;
const WAN: usize = 1;
const BACKUP: usize = 2;
const DMZ: usize = 3;

const MASQUERADE: &str = r#"{ to = "outside", masquerade = true }"#;
const ALLOW: &str = r#"{ name = "all", action = "allow" }"#;
const TRUST: &str = r#"{ name = "all", action = "allow", inspect = false }"#;

/// Every port has the MAC address that test frames are sent to.
const NETWORK: &str = r#"
[ports]
lan = { interface = "a", MAC, zone = "inside", addresses = ["10.0.0.1/24", "fd00::1/64"] }
wan = { interface = "b", MAC, zone = "outside", addresses = ["203.0.113.2/24", "2001:db8::2/64"] }
backup = { interface = "c", MAC, zone = "outside", addresses = "198.51.100.2/24", mtu = 1400 }
dmz = { interface = "d", MAC, addresses = ["10.0.1.1/24", "fd00:0:0:1::1/64"], mtu = 1280 }
guest = { parent = "lan", vlan = 20, addresses = "10.0.20.1/24" }
[neighbors]
"10.0.0.2" = "02:00:00:00:00:01"
"10.0.0.3" = "02:00:00:00:00:03"
"fd00::2" = "02:00:00:00:00:01"
"10.0.1.10" = "02:00:00:00:01:10"
"fd00:0:0:1::10" = "02:00:00:00:01:10"
"10.0.20.2" = "02:00:00:00:20:02"
"203.0.113.1" = "02:00:00:00:0a:01"
"2001:db8::1" = "02:00:00:00:0a:01"
"198.51.100.1" = "02:00:00:00:0b:01"
[[routes]]
to = ["0.0.0.0/0", "::/0"]
via = ["203.0.113.1", "2001:db8::1"]
[[routes]]
to = "0.0.0.0/0"
via = "198.51.100.1"
metric = 10
"#;

fn office(policy: &str, nat: &str, rest: &str) -> Config {
    let network = NETWORK.replace("MAC", r#"mac = "02:00:00:00:00:02""#);
    let text = format!("policy = [{policy}]\nnat = [{nat}]\n{network}{rest}");
    Config::parse(&text, Path::new("office.toml")).unwrap()
}

/// Once it has made its announcements.
fn start(config: &Config, workers: usize, rules: &str) -> Lab {
    let mut lab = Lab::new(config, workers, rules);
    (0..8).for_each(|_| lab.wait(1));
    lab
}

/// The same gateway with its flows inspected on one worker, and trusted on three.
fn each_way(nat: &str, rest: &str) -> [Lab; 2] {
    let rule = r#"alert tcp any any -> any any (content:"nothing sends this"; sid:1;)"#;
    [start(&office(ALLOW, nat, rest), 1, rule), start(&office(TRUST, nat, rest), 3, "")]
}

fn datagram(source: &str, destination: &str) -> Tuple {
    tuple(UDP, source, destination)
}

fn payload(frame: &[u8]) -> Vec<u8> {
    Datagram { frame, layout: &layout(frame) }.payload().to_vec()
}

#[track_caller]
fn assert_sound(frame: &[u8]) {
    assert!(Datagram { frame, layout: &layout(frame) }.checksums_are_valid());
}

impl Lab {
    /// The one frame that leaves, which must be by `egress`.
    #[track_caller]
    fn cross(&mut self, ingress: usize, frame: &[u8], egress: usize) -> Vec<u8> {
        assert_eq!(self.offer(ingress, frame), []);
        self.only_sent(egress)
    }

    /// What the sender of a frame that is dropped is told.
    #[track_caller]
    fn bounce(&mut self, ingress: usize, frame: &[u8], reason: DropReason) -> Vec<u8> {
        assert_eq!(self.offer(ingress, frame), [(reason, 1)]);
        self.only_sent(ingress)
    }

    #[track_caller]
    fn only_sent(&self, egress: usize) -> Vec<u8> {
        assert_eq!(Vec::from_iter(self.sent.iter().map(|it| it.0)), [egress]);
        assert_sound(&self.sent[0].1);
        self.sent[0].1.clone()
    }

    /// Sends datagrams to and fro, and gives the tuple that the server sees.
    #[track_caller]
    fn converse(&mut self, near: Tuple, [ingress, egress]: [usize; 2]) -> Tuple {
        let far = layout(&self.cross(ingress, &udp(near, b"first"), egress)).tuple;
        for _ in 0..2 {
            assert_eq!(
                layout(&self.cross(egress, &udp(far.reverse(), b"back"), ingress)).tuple,
                near.reverse()
            );
            assert_eq!(layout(&self.cross(ingress, &udp(near, b"again"), egress)).tuple, far);
        }
        far
    }

    /// The connection as its client knows it, and as its server does.
    #[track_caller]
    fn handshake(&mut self, near: Tuple, ports: [usize; 2]) -> [Connection; 2] {
        let mut ends = [Connection::new(near), Connection::new(near)];
        for &(side, flags) in HANDSHAKE {
            let sent = self.cross(ports[side], &ends[side].send(side, flags, b""), ports[1 - side]);
            ends[1 - side].next = ends[side].next;
            if side == CLIENT {
                ends[1].tuple = layout(&sent).tuple;
            }
        }
        ends
    }
}
