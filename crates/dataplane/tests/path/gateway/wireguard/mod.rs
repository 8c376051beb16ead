//! WireGuard on the packet path of two workers, against peers made of the crypto crate alone.

mod refusals;
mod sessions;

use ngfwd_crypto::wireguard::{Gate, Kind, PeerIndex, Received, SecretKey, Session};
use ngfwd_dataplane::{Counter, PeerStatus};
use ngfwd_wire::{Outline, build};

use super::*;
use crate::lab::START;

const LOCAL: &str = "203.0.113.2:51820";
const PORT: usize = 5;
/// The first has a known address, and the second has a part of the first's network.
const PEERS: [&str; 2] = [
    "allowed_ips = ['10.8.0.0/16', 'fd08::/64']\nendpoint = '192.0.2.1:51820'",
    "allowed_ips = '10.8.2.0/24'",
];

fn key_text(number: usize) -> String {
    format!("AAAA{number}{}=", "A".repeat(38))
}

fn key(number: usize) -> SecretKey {
    key_text(number).parse().unwrap()
}

/// The gateway has key 0, and each peer the number that it is listed with.
fn with_peers(policy: &str, nat: &str, peers: &[(usize, &str)]) -> Config {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, key_text(0)).unwrap();
    let mut text = format!(
        "[[routes]]\nto = ['10.8.0.0/15', 'fd08::/64']\ntunnel = 'staff'
        [wireguard.staff]\nzone = 'vpn'\nprivate_key_file = {:?}\nmtu = 1420\n",
        file.path()
    );
    for &(number, rest) in peers {
        let public = key(number).public();
        text += &format!("[[wireguard.staff.peers]]\npublic_key = '{public}'\n{rest}\n");
    }
    office(policy, nat, &text)
}

fn both(policy: &str, nat: &str) -> Config {
    with_peers(policy, nat, &[(1, PEERS[0]), (2, PEERS[1])])
}

/// From the LAN to a host in the network of the peer with this number.
fn errand(peer: usize, port: u16) -> Tuple {
    datagram(&format!("10.0.0.2:{port}"), &format!("10.8.{peer}.9:4000"))
}

fn class(frame: &[u8]) -> u8 {
    Outline::of(&frame[14..]).unwrap().marks.class
}

struct Peer {
    session: Session,
    /// From it to the gateway.
    outer: Tuple,
}

impl Peer {
    fn new(number: usize) -> Self {
        let (gate, gateway) = (Gate::new(&key(number)), key(0).public());
        let session = Session::new(&gate, gateway, None, PeerIndex::random());
        Self { session, outer: datagram(&format!("192.0.2.{number}:51820"), LOCAL) }
    }

    fn connect(number: usize, lab: &mut Lab) -> Self {
        let mut peer = Self::new(number);
        let response = lab.cross(WAN, &peer.initiation(), WAN);
        assert_eq!(lab.offer(WAN, &peer.answer(&response)), []);
        peer
    }

    fn initiation(&mut self) -> Vec<u8> {
        udp(self.outer, self.session.initiate(START, &mut [0; 200]).unwrap())
    }

    fn seal(&mut self, clear: &[u8]) -> Vec<u8> {
        udp(self.outer, self.session.seal(&clear[14..], START, &mut [0; 2000]).unwrap())
    }

    #[track_caller]
    fn answer(&mut self, frame: &[u8]) -> Vec<u8> {
        assert_eq!((layout(frame).tuple, class(frame)), (self.outer.reverse(), 0x88));
        match self.session.receive(&payload(frame), START, &mut [0; 200]) {
            Ok(Received::Handshake(answer)) => udp(self.outer, answer),
            other => panic!("{other:?}"),
        }
    }

    /// The frame that was inside, which a keepalive leaves empty.
    #[track_caller]
    fn open(&mut self, frame: &[u8]) -> Vec<u8> {
        assert_sound(frame);
        assert_eq!(layout(frame).tuple, self.outer.reverse());
        match self.session.receive(&payload(frame), START, &mut [0; 2000]) {
            Ok(Received::Packet(packet, from)) => {
                [&build::ethernet(from.is_ipv6())[..], packet].concat()
            }
            Ok(Received::Keepalive) => Vec::new(),
            other => panic!("{other:?}"),
        }
    }

    /// Sends a datagram from the LAN and one back, and gives the tuple that the peer sees.
    #[track_caller]
    fn converse(&mut self, lab: &mut Lab, near: Tuple) -> Tuple {
        let seen = self.open(&lab.cross(LAN, &udp(near, b"there"), WAN));
        let far = layout(&seen).tuple;
        let back = lab.cross(WAN, &self.seal(&udp(far.reverse(), b"back")), LAN);
        assert_eq!([payload(&seen), payload(&back)], [&b"there"[..], b"back"]);
        assert_eq!(layout(&back).tuple, near.reverse());
        far
    }
}

impl Lab {
    #[track_caller]
    fn discards(&mut self, port: usize, frame: &[u8], reason: DropReason) {
        assert_eq!(self.offer(port, frame), [(reason, 1)]);
        assert_eq!(self.sent, []);
    }

    fn peer_status(&mut self, place: usize) -> PeerStatus {
        self.wait(1);
        self.snapshot.wireguard().peers(PORT)[place].status()
    }
}
