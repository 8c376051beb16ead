use std::fs;
use std::time::Duration;

use ngfwd_config::{Config, Gateway, Probe, Route};

use crate::{PORTS, WIRE, load, refused, value, warned, with_ports};

const DEFAULT: &str = "[[routes]]\nto = '0.0.0.0/0'\n";

fn route(line: usize, to: &[&str], via: &[usize], metric: u32) -> Route {
    let to = to.iter().map(|to| value(to)).collect();
    Route { line, to, via: via.to_vec(), tunnels: Vec::new(), metric }
}

fn with_prefix_file(contents: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("table.txt"), contents).unwrap();
    let text = format!("{PORTS}[[routes]]\nto_file = 'table.txt'\ndrop = true");
    Config::parse(&text, &folder.path().join("fw.toml")).map_err(|error| error.to_string())
}

#[test]
fn routes_split_by_family_and_share_gateways() {
    let config = load(
        "[[routes]]
        to = ['0.0.0.0/0', '::/0']
        via = ['203.0.113.1', 'fe80::1', '192.0.2.1']
        port = 'wan'
        [[routes]]
        to = ['10.8.0.0/16', '10.9.0.1']
        via = ['10.0.0.2', '203.0.113.1']
        metric = 5
        [[routes]]
        to = '10.0.0.0/8'
        drop = true",
    );
    let expected = [
        route(7, &["0.0.0.0/0"], &[0, 1], 0),
        route(7, &["::/0"], &[2], 0),
        route(11, &["10.8.0.0/16", "10.9.0.1/32"], &[3, 0], 5),
        route(15, &["10.0.0.0/8"], &[], 0),
    ];
    assert_eq!(config.routes, expected);
    let gateways = [(0, "203.0.113.1"), (0, "192.0.2.1"), (0, "fe80::1"), (1, "10.0.0.2")];
    let gateways = gateways.map(|(port, at)| Gateway { port, address: value(at), probe: None });
    assert_eq!(config.gateways, gateways);
}

#[test]
fn a_probe_belongs_to_its_gateway() {
    let plain = format!("{DEFAULT}via = '203.0.113.1'\n");
    let read = |probe: &str| load(&format!("{plain}probe = {probe}\n{plain}")).gateways[0].probe;
    let probe = |target, milliseconds, count| {
        Some(Probe { target: value(target), interval: Duration::from_millis(milliseconds), count })
    };
    assert_eq!(read("false"), None);
    assert_eq!(read("true"), probe("203.0.113.1", 1000, 3));
    assert_eq!(read("'192.0.2.9'"), probe("192.0.2.9", 1000, 3));
    assert_eq!(read("{ interval = 2 }"), probe("203.0.113.1", 2000, 3));
    let table = "{ target = '192.0.2.9', interval = '250ms', count = 5 }";
    assert_eq!(read(table), probe("192.0.2.9", 250, 5));

    assert_eq!(load(&format!("{plain}probe = true\n{plain}probe = {{}}")).gateways.len(), 1);
    refused(&format!("{plain}probe = true\n{plain}probe = '192.0.2.9'"), "differently");
    refused(&format!("{plain}probe = '2001:db8::9'"), "cannot be probed through");
    refused(&format!("{plain}probe = '10.0.0.1'"), "own address");
    refused(&format!("{plain}probe = 1"), "takes true, an address");
    refused(&format!("{plain}probe = {{ interval = '5ms' }}"), "a time from");
    let link_local = "[[routes]]\nto = '::/0'\nvia = 'fe80::1'\nport = 'lan'\n";
    refused(&format!("{link_local}probe = '2001:db8::9'"), "needs an IPv6 address to ping");
}

#[test]
fn each_mistake_in_a_route_is_named_on_its_line() {
    for (keys, message) in [
        ("via = '192.0.2.1'", "in no port's network; add port"),
        ("via = '203.0.113.2'", r#"port "wan"'s own address"#),
        ("via = '203.0.113.255'", "broadcast"),
        ("via = '0.0.0.0'", "unspecified"),
        ("via = '203.0.113.1/24'", "is not an address"),
        ("via = ['10.0.0.2', '10.0.0.2']", "listed twice"),
        ("port = 'wan'\nvia = '10.0.0.2'", r#"of port "lan", not of "wan""#),
        ("via = '10.0.0.2'\nport = 'lam'", r#"did you mean "lan""#),
        ("drop = true\nvia = '10.0.0.2'", "beside drop = true"),
        ("tunnel = 'branch'", "unknown tunnel"),
    ] {
        refused(&format!("{DEFAULT}{keys}"), message);
    }
    refused(&format!("{WIRE}{DEFAULT}via = '192.0.2.1'\nport = 'a'"), "is on a wire");
    let ipv6_only = "[ports.x]\ninterface = 'eth3'\naddresses = 'fd00::1/64'\n";
    refused(&format!("{ipv6_only}{DEFAULT}port = 'x'\nvia = '192.0.2.1'"), "needs an IPv4 address");
    refused("mtu = 576\n[[routes]]\nto = '::/0'\nport = 'lan'\nvia = 'fe80::1'", "at least 1280");
    refused("[[routes]]\nto = '::/0'\nvia = 'fe80::1'", "link-local; add port");
    refused("[[routes]]\nvia = '10.0.0.2'\nto = '::/0'", "needs an IPv6 gateway");
    refused("[[routes]]\ndrop = true\nto = 'default'", r#""0.0.0.0/0" or "::/0""#);
    refused("[[routes]]\ndrop = true\nto = '10.8.0.1/16'", r#"write "10.8.0.0/16""#);
    refused("[[routes]]\ndrop = true\nto_file = 'none.txt'", "cannot read none.txt");
    refused("[[routes]] #!\ndrop = true", "exactly one of to and to_file");
    refused("[[routes]] #!\nto = '::/0'", "needs via");
    warned(&format!("{DEFAULT}via = ['10.0.0.2', '2001:db8:0:1::1']"), "no IPv6 prefix");
}

#[test]
fn gateways_are_limited() {
    let routes = |count| -> String {
        (1..=count)
            .map(|n| format!("[[routes]]\nto = '::/0'\nport = 'wan'\nvia = 'fe80::{n}'\n"))
            .collect()
    };
    assert_eq!(with_ports(&routes(256)).unwrap().gateways.len(), 256);
    refused(&routes(257), "at most 256 gateways");
}

#[test]
fn a_prefix_file_is_read_as_users_save_it() {
    let saved = "\u{feff}10.8.0.0/16\r\n# caf\u{e9}\r\n\r\n\t2001:DB8:8::/48  # lab\r\n10.9.0.1";
    let expected =
        [route(7, &["10.8.0.0/16", "10.9.0.1/32"], &[], 0), route(7, &["2001:db8:8::/48"], &[], 0)];
    assert_eq!(with_prefix_file(saved).unwrap().routes, expected);
    assert_eq!(
        with_prefix_file("# none\n").unwrap().warnings[0].message,
        "this file holds no prefix"
    );
}

#[test]
fn a_mistake_in_a_prefix_file_is_placed() {
    for (contents, message) in [
        ("10.8.0.0/16\n\n10.9.0.0/33\n", r#"table.txt:3: "10.9.0.0/33" is not a prefix"#),
        ("10.8.0.1/16", r#"table.txt:1: "10.8.0.1/16" has host bits set"#),
        ("\x1b[2J", r#"table.txt:1: "\u{1b}[2J" is not"#),
        ("# table\r10.8.0.0/16\r", "table.txt:1: lines end in a bare CR"),
    ] {
        let error = with_prefix_file(contents).unwrap_err();
        assert!(error.contains("fw.toml:8:") && error.contains(message), "{error}");
    }
}

#[test]
fn a_neighbour_finds_its_port() {
    let config = load(
        "[[routes]]
        to = '::/0'
        via = 'fe80::1'
        port = 'wan'
        [neighbors]
        '10.0.0.2' = '02:00:00:00:00:01'
        'fe80::1' = '02:00:00:00:00:02'
        'fe80::2' = [{ mac = '02:00:00:00:00:03', port = 'lan' }, { mac = '02:00:00:00:00:04', port = 'wan' }]",
    );
    let found: Vec<_> = config.neighbors.iter().map(|n| (n.port, n.address, n.mac.0[5])).collect();
    let expected = [(1, "10.0.0.2", 1), (0, "fe80::1", 2), (1, "fe80::2", 3), (0, "fe80::2", 4)];
    assert_eq!(found, expected.map(|(port, address, mac)| (port, value(address), mac)));
}

#[test]
fn each_mistake_in_a_neighbour_is_named_on_its_line() {
    let entry = |key: &str| format!("{key} = '02:00:00:00:00:01'\n");
    let table = |key: &str| format!("[neighbors]\n{}", entry(key));
    refused(&table("10.0.0.2"), "in quotes");
    refused(&table("printer"), "is not an address");
    refused(&table("'10.0.0.1'"), "own address");
    refused(&table("'192.0.2.1'"), "in no port's network; write { mac");
    refused(&(table("'2001:db8:0:1::a'") + &entry("'2001:db8:0:1::A'")), "listed twice");
    let many = (0..=u16::MAX).map(|host| entry(&format!("'2001:db8:0:1::1:{host:x}'")));
    refused(&(table("'2001:db8:0:1::a'") + &String::from_iter(many)), "at most 65536");
    let uplink = |port| format!("[[routes]]\nto = '::/0'\nvia = 'fe80::1'\nport = '{port}'\n");
    refused(&(uplink("wan") + &uplink("lan") + &table("'fe80::1'")), "on several ports");
}
