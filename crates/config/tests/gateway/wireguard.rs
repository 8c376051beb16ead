//! `[wireguard.*]`.

use std::time::Duration;

use ngfwd_config::{Config, Endpoint, WireGuard};

use crate::tunnels::Folder;
use crate::value;

/// Alice's and Bob's, in RFC 7748, section 6.1.
const PRIVATE: &str = "dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=";
const OWN: &str = "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=";
const PEER: &str = "3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08=";
const TUNNEL: &str = "[wireguard.staff]\nprivate_key_file = 'wg.key'\naddresses = '10.9.0.1/24'\n";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("wg.key", format!("{PRIVATE}\n"));
    folder
}

fn peer(key: &str, allowed: &str) -> String {
    format!("[[wireguard.staff.peers]]\npublic_key = '{key}'\nallowed_ips = '{allowed}'\n")
}

fn settings(config: &Config) -> &WireGuard {
    config.tunnels[0].kind.wireguard().unwrap()
}

#[test]
fn a_tunnel_listens_on_every_address_with_the_usual_port_and_mtu() {
    let config = folder().load(TUNNEL);
    let (own, port) = (settings(&config), &config.ports[config.tunnels[0].port]);
    assert_eq!(
        own.local,
        ["203.0.113.2", "2001:db8:0:1::2", "10.0.0.1"].map(value::<std::net::IpAddr>)
    );
    assert_eq!((own.listen_port, port.mtu, &*port.name), (51_820, Some(1420), "staff"));
    assert_eq!(own.private_key.public().to_string(), OWN);
    assert_eq!(config.warnings, []);
}

#[test]
fn a_peer_is_written_as_wg_shows_it() {
    let folder = folder();
    folder.write("peer.psk", format!("\u{feff}{OWN} \r\n"));
    let text = format!("{TUNNEL}{}", peer(PEER, "10.9.0.2/32, fd09::/64"));
    let read = |rest: &str| settings(&folder.load(&format!("{text}{rest}"))).peers[0].clone();
    let full = read("preshared_key_file = 'peer.psk'\nkeepalive = 25\nendpoint = 'Home.example:7'");
    assert_eq!((full.public_key, full.preshared_key), (value(PEER), Some(value(OWN))));
    assert_eq!(full.allowed_ips, ["10.9.0.2/32", "fd09::/64"].map(value::<ipnet::IpNet>));
    assert_eq!(full.keepalive, Some(Duration::from_secs(25)));
    assert_eq!(full.endpoint, Some(Endpoint::Name("home.example".into(), 7)));
    let other = read("keepalive = 0\nendpoint = '[2001:db8::7]:51820'");
    assert_eq!(other.endpoint, Some(Endpoint::Address(value("[2001:db8::7]:51820"))));
    assert_eq!([other.keepalive, read("keepalive = 'off'").keepalive], [None; 2]);
}

#[test]
fn mistakes_are_named_and_no_secret_is_shown() {
    let folder = folder();
    let (good, another) = (peer(PEER, "10.9.0.2"), PEER.replace("3p", "4p"));
    for (rest, message) in [
        (peer(OWN, "10.9.0.2"), "the tunnel's own key"),
        (peer(PRIVATE, "10.9.0.2"), "the tunnel's own key"),
        (peer(&PEER[1..], "10.9.0.2"), "44 characters"),
        (peer(PEER, "10.9.0.2/24"), "host bits"),
        (good.clone() + &peer(PEER, "10.9.0.3"), "has this key too"),
        (good.clone() + &peer(&another, "10.9.0.2/32"), "only one peer"),
        (format!("{good}endpoint = '192.0.2.7'"), "a host and a port"),
        (format!("{good}endpoint = '192.0.2.7:0'"), "a host and a port"),
        (format!("{good}endpoint = '10.0.0.1:7'"), "own address"),
        (format!("local = '10.0.0.1'\n{good}endpoint = '[2001:db8::7]:7'"), "no IPv6 address"),
        (format!("{good}preshared_key_file = 'psk'"), "psk holds no key"),
        (format!("{good}preshared_key_file = '{PRIVATE}'"), "cannot read"),
        (format!("private_key = '{PRIVATE}'"), "did you mean \"private_key_file\""),
        (format!("mtu = 1000\n{}", peer(PEER, "::/0")), "at least 1280"),
        ("listen_port = 4500".into(), "kept for IPsec"),
        ("[wireguard.b]\nprivate_key_file = 'wg.key'".into(), "has port 51820 too"),
    ] {
        let error = folder.refused(&format!("{TUNNEL}{rest}"), message);
        assert!(!error.contains(&PRIVATE[..8]), "{error}");
    }
    assert!(!format!("{:?}", folder.load(TUNNEL)).contains(&PRIVATE[..8]));
}
