use std::path::Path;

use ngfwd_config::{Config, Device, ReversePath, Routed};
use ngfwd_wire::Mac;

use crate::{WIRE, load, refused, value, warned};

fn vlan(name: &str, parent: &str, tag: u16) -> String {
    format!("[ports.{name}]\nparent = '{parent}'\nvlan = {tag}\n")
}

#[test]
fn one_routed_port_is_enough() {
    let text = "[ports.only]\ninterface = 'eth0'\naddresses = '10.0.0.1/24'";
    let config = Config::parse(text, Path::new("fw.toml")).unwrap();
    let expected = Routed {
        addresses: vec![value("10.0.0.1/24")],
        mac: None,
        shared: Vec::new(),
        twin: None,
        reverse_path: ReversePath::Strict,
        clamp_mss: true,
        max_mss: None,
    };
    assert_eq!(config.ports[0].routed(), Some(&expected));
}

#[test]
fn a_routed_port_takes_its_settings() {
    let lan = |keys: &str| load(keys).ports[1].routed().unwrap().clone();
    for mac in ["02:0a:00:00:00:ff", "02-0A-00-00-00-FF", "020a.0000.00ff"] {
        assert_eq!(lan(&format!("mac = '{mac}'")).mac, Some(Mac([2, 10, 0, 0, 0, 255])));
    }
    assert_eq!(lan("reverse_path = 'Loose'").reverse_path, ReversePath::Loose);
    let clamps = ["clamp_mss = false", "clamp_mss = 1400"].map(lan);
    assert_eq!(clamps.map(|lan| (lan.clamp_mss, lan.max_mss)), [(false, None), (true, Some(1400))]);
}

#[test]
fn zones_that_differ_only_in_case_get_a_warning() {
    warned("zone = 'WAN'", r#""WAN" and "wan" are two zones"#);
}

#[test]
fn vlans_come_last_and_follow_their_parent() {
    let config = load(&format!(
        "{}addresses = '10.0.20.1/24'
        [ports.trunk]
        bond = [{{ pci = '3d:00.0' }}, {{ interface = 'eth3' }}]
        mac = '02:00:00:00:00:01'
        cores = 5
        [dataplane]
        cores = [4, 5]
        {WIRE}",
        vlan("guest", "trunk", 20)
    ));
    let [_, _, trunk, a, _, guest] = &config.ports[..] else { panic!("six ports") };
    let members = vec![Device::Pci("0000:3d:00.0".into()), Device::Interface("eth3".into())];
    assert_eq!(trunk.device, Device::Bond(members));
    assert_eq!(trunk.routed().unwrap().addresses, []);
    assert_eq!((a.peer(), config.devices().len()), (Some(4), 5));
    assert_eq!((&guest.device, &guest.workers), (&Device::Vlan { parent: 2, id: 20 }, &vec![1]));
    assert_eq!(guest.routed().unwrap().mac, Some(Mac([2, 0, 0, 0, 0, 1])));
    assert_eq!(config.zones[usize::from(guest.zone.0)], "guest");
}

#[test]
fn an_own_address_is_a_hosts_and_its_network_one_ports() {
    let dmz = |list: &str| format!("[ports.dmz]\ninterface = 'eth3'\naddresses = [{list}]");
    let fine = "'10.1.0.0/31', '10.2.0.255/32', 'fd00::/127', '10.3.0.1/16', '10.3.0.2/24'";
    assert_eq!(load(&dmz(fine)).ports[2].routed().unwrap().addresses.len(), 5);
    for (address, message) in [
        ("10.1.0.1", "with the length of its network"),
        ("10.1.0.1/0", "with the length of its network"),
        ("10.1.0.0/24", "network address of 10.1.0.0/24"),
        ("fd00::/64", "network address"),
        ("10.1.0.3/30", "broadcast address of 10.1.0.0/30"),
        ("224.0.0.1/24", "multicast"),
        ("127.0.0.1/8", "loopback"),
        ("fe80::1/64", "link-local"),
        ("10.0.0.1/32", r#"port "lan" already has 10.0.0.1"#),
        ("10.0.0.129/25", r#"10.0.0.128/25 overlaps 10.0.0.0/24 on port "lan""#),
        ("10.9.0.1/8", r#"10.0.0.0/8 overlaps 10.0.0.0/24 on port "lan""#),
        ("2001:db8::1/32", r#"on port "wan""#),
    ] {
        refused(&dmz(&format!("'{address}'")), message);
    }
    refused(&format!("{} #!\nmtu = 1279", dmz("'fd00::1/64'")), "at least 1280");
}

#[test]
fn each_mistake_in_a_port_is_named_on_its_line() {
    refused("mac = '02:00:00:00:00'", "takes a MAC");
    refused("mac = '+2:00:00:00:00:01'", "takes a MAC");
    refused("mac = '01:00:5e:00:00:01'", "not a unicast MAC");
    refused("clamp_mss = 100", "an MSS from 536");
    refused("reverse_path = 'strikt'", r#"did you mean "strict""#);
    refused("vlan = 20", "needs parent");
    refused(&format!("{WIRE}reverse_path = 'off'"), r#""b" is on a wire"#);
    refused("[ports.x]\nbond = ['eth3']", "takes members such as");
    refused("[ports.x]\nbond = []", "at least one");
    refused("[ports.x]\nbond = [{ interface = 'eth2' }]", r#""lan" already uses"#);
    refused("[ports.x]\nbond = [{ pci = '1:0.0' }, { pci = '01:00.0' }]", r#""x" already uses"#);

    let guest = vlan("guest", "lan", 20) + "addresses = '10.0.20.1/24'\n";
    refused(&format!("{guest}mac = '02:00:00:00:00:01'"), "has its parent's");
    refused(&format!("{guest}cores = 1"), "has its parent's");
    refused(&format!("{guest}wire = 'wan'"), "cannot be on a wire");
    refused(&format!("mtu = 1400\n{guest}mtu = 1401"), r#"port "lan" has 1400"#);
    refused(&format!("mtu = 1000\n{}addresses = 'fd00::1/64'", vlan("x", "lan", 2)), "1280");
    refused(&format!("{guest}{}", vlan("x", "lan", 20)), r#""guest" already uses this VLAN"#);
    refused(&vlan("x", "lan", 4095), "from 1 to 4094");
    refused(&format!("{guest}[ports.x]\nparent = 'guest'"), "do not nest");
    refused(&format!("{WIRE}[ports.x]\nparent = 'a'"), "is on a wire");
    refused("[ports.x]\nparent = 'lam'", r#"did you mean "lan""#);
    refused("[ports.x] #!\nparent = 'lan'\nvlan = 2", "has no address");
    refused("[ports.x] #!\nparent = 'lan'\nvlan = 2\ninterface = 'eth3'", "exactly one of");
}

#[test]
fn ports_and_devices_are_limited() {
    let vlans = |count| -> String {
        let port =
            |n| vlan(&format!("v{n}"), "lan", n) + &format!("addresses = 'fd00:{n}::1/64'\n");
        (1..=count).map(port).collect()
    };
    assert_eq!(load(&vlans(1022)).ports.len(), 1024);
    assert!(crate::with_ports(&vlans(1023)).unwrap_err().to_string().contains("1 to 1024 ports"));

    let bond = |count| {
        let members: String = (0..count).map(|n| format!("{{ vdev = 'net_null{n}' }},")).collect();
        format!("[ports.x]\naddresses = '10.1.0.1/24'\nbond = [{members}]")
    };
    assert_eq!(load(&bond(29)).devices().len(), 3);
    refused(&bond(30), "at most 32 devices");
}
