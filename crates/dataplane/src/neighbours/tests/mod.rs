//! A keeper on virtual time. Its peers' frames are written here, apart from its own code.

mod answering;
mod floods;
mod probing;
mod resolving;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_config::{Config, Device, Gateway, Mode, Neighbor, Port, Probe, Routed, ZoneId};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::{Datagram, DropReason, Frame, Mac, Time, Tuple, parse, protocol};

use super::{Keeper, Neighbours, Outlet, TICK};
use crate::routing::{Health, Interface};

const LAN: u16 = 0;
const WAN: u16 = 1;
/// VLAN 7 of the LAN's device.
const GUESTS: u16 = 2;
const LAN_MAC: Mac = Mac([2, 0, 0, 0, 1, 0]);
const PEER: Mac = Mac([2, 0, 0, 0, 9, 1]);
const OTHER: Mac = Mac([2, 0, 0, 0, 9, 2]);
const GATEWAY: &str = "192.0.2.1";
const GATEWAY_6: &str = "fe80::1";
const STATIC: &str = "10.0.0.102";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[derive(Default)]
struct Seen {
    sent: Vec<(u16, Vec<u8>)>,
    resolved: Vec<(u32, Mac)>,
    failed: Vec<(u32, DropReason)>,
}

impl Outlet<u32> for Seen {
    fn send(&mut self, port: u16, frame: &[u8]) {
        assert!((60..=1294).contains(&frame.len()));
        if let Frame::Ip(layout) = parse(frame).unwrap() {
            let datagram = Datagram { frame, layout: &layout };
            assert!(datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid());
            let echo = matches!(datagram.icmp().unwrap().kind(), 8 | 128);
            assert!(echo || datagram.is_neighbour_discovery());
        }
        self.sent.push((port, frame.to_vec()));
    }

    fn resolved(&mut self, item: u32, mac: Mac) {
        self.resolved.push((item, mac));
    }

    fn failed(&mut self, item: u32, reason: DropReason) {
        self.failed.push((item, reason));
    }
}

struct Lab {
    table: Arc<Neighbours>,
    health: Arc<Health>,
    keeper: Keeper<u32>,
    now: Time,
    seen: Seen,
}

impl Lab {
    /// Before its first tick. Both gateways are on the WAN.
    fn new(probes: [Option<Probe>; 2]) -> Self {
        let port = |device, addresses: &[&str]| {
            let addresses = addresses.iter().map(|it| it.parse().unwrap()).collect();
            let mode = Mode::Routed(Routed { addresses, ..Routed::default() });
            Port {
                name: String::new(),
                line: 0,
                device,
                zone: ZoneId(0),
                mode,
                workers: vec![0],
                mtu: None,
            }
        };
        let gateway = |(address, probe)| Gateway { port: WAN.into(), address: ip(address), probe };
        let config = Config {
            ports: vec![
                port(Device::Interface("lan".into()), &["10.0.0.1/8", "2001:db8::1/64"]),
                port(Device::Interface("wan".into()), &["192.0.2.2/24", "2001:db8:1::2/64"]),
                port(Device::Vlan { parent: 0, id: 7 }, &["172.16.0.1/24"]),
            ],
            gateways: [GATEWAY, GATEWAY_6].into_iter().zip(probes).map(gateway).collect(),
            neighbors: vec![Neighbor { port: LAN.into(), address: ip(STATIC), mac: OTHER }],
            ..Config::default()
        };
        let public = [
            ["10.0.0.100", "10.0.0.102"],
            ["192.0.2.0", "192.0.2.3"],
            ["2001:db8::1:0:0", "2001:db8::1:ffff:ffff"],
        ];
        let public = public.map(|[first, last]| ip(first)..=ip(last));
        let interface =
            |(at, port): (_, &Port)| Some(Interface::new(&config, at, port.routed()?, &public));
        let interfaces = config.ports.iter().enumerate().map(interface).collect();
        let (table, health) = (Arc::new(Neighbours::new(&config)), Arc::new(Health::new(2)));
        let keeper = Keeper::new(table.clone(), interfaces, &config.gateways, health.clone());
        Self { table, health, keeper, now: Time::from_secs(1000), seen: Seen::default() }
    }

    /// With its announcements over.
    fn settled() -> Self {
        let mut lab = Self::new([None; 2]);
        lab.run(6000);
        lab.seen.sent.clear();
        lab
    }

    fn run(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        while self.now < end {
            self.keeper.tick(self.now, &mut self.seen);
            self.now = self.now + TICK;
        }
    }

    fn receive(&mut self, port: u16, frame: &[u8]) -> Result<(), DropReason> {
        self.keeper.receive(port, frame, self.now, &mut self.seen)
    }

    fn hold(&mut self, port: u16, address: IpAddr, item: u32) {
        self.keeper.hold(port, address, item, self.now, &mut self.seen);
    }

    fn mac(&self, port: u16, address: &str) -> Option<Mac> {
        self.table.find(port, ip(address)).map(|(_, mac)| mac)
    }

    /// Takes what has been sent on a port.
    fn sent(&mut self, port: u16) -> Vec<Vec<u8>> {
        self.seen.sent.extract_if(.., |it| it.0 == port).map(|(_, frame)| frame).collect()
    }
}

fn arp(to: Mac, from: Mac, operation: u8, sender: &str, target: &str) -> Vec<u8> {
    let [sender, target] = [sender, target].map(|it| (Tuple::bits(ip(it)) as u32).to_be_bytes());
    let target_mac = if operation == 2 { to.0 } else { [0; 6] };
    let fixed = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    [&to.0[..], &from.0, &fixed, &from.0, &sender, &target_mac, &target, &[0; 18]].concat()
}

fn who_has(target: &str, sender: &str) -> Vec<u8> {
    arp(Mac::BROADCAST, PEER, 1, sender, target)
}

/// From the peer to the LAN's MAC. `message` starts after the checksum.
fn icmp(addresses: [&str; 2], kind: u8, message: &[u8]) -> Vec<u8> {
    let ipv6 = ip(addresses[0]).is_ipv6();
    let addresses = addresses.map(|it| Tuple::bits(ip(it)));
    let tuple = Tuple { addresses, ports: [0; 2], protocol: protocol::icmp(ipv6), ipv6 };
    let link = [&LAN_MAC.0[..], &PEER.0, &build::ethernet(ipv6)[12..]].concat();
    let (&rest, body) = message.split_first_chunk().unwrap();
    let mut frame = Vec::new();
    build::frame(&mut frame, &link, &tuple, Transport::Icmp { kind, code: 0, rest }, body);
    if ipv6 {
        frame[21] = if kind == 130 { 1 } else { 255 };
    }
    frame
}

fn discovery(addresses: [&str; 2], kind: u8, flags: u8, target: &str, options: &[u8]) -> Vec<u8> {
    let target = Tuple::bits(ip(target)).to_be_bytes();
    icmp(addresses, kind, &[&[flags, 0, 0, 0][..], &target, options].concat())
}

fn option(kind: u8, mac: Mac) -> Vec<u8> {
    [&[kind, 1][..], &mac.0].concat()
}

fn advertisement(target: &str, flags: u8, mac: Mac) -> Vec<u8> {
    discovery([target, "2001:db8::1"], 136, flags, target, &option(2, mac))
}

/// As the firewall would send it on the LAN.
fn ours(to: Mac, mut frame: Vec<u8>) -> Vec<u8> {
    frame[..12].copy_from_slice([to.0, LAN_MAC.0].as_flattened());
    frame
}
