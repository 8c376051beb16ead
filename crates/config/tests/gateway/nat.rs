use ngfwd_config::{ForwardPort, Nat, Sharing, ZoneId};

use crate::{WIRE, load, refused, value, warned};

fn action(keys: &str) -> Nat {
    let mut config = load(&format!("[[nat]]\n{keys}"));
    assert_eq!(config.warnings, []);
    config.nat.remove(0).action
}

fn mapping(key: &str, inside: &str, outside: &str) -> String {
    format!("{key} = {{ inside = '{inside}', outside = '{outside}' }}")
}

#[track_caller]
fn refused_rule(keys: &str, message: &str) {
    refused(&format!("[[nat]]\n{keys}"), message);
}

#[test]
fn a_rule_keeps_its_name_line_and_selector() {
    let config =
        load("[[nat]]\nname = 'vpn'\nto = 'lan'\nexempt = true\n[[nat]]\nmasquerade = true");
    let [vpn, rest] = &config.nat[..] else { panic!("two rules") };
    assert_eq!((&*vpn.name, vpn.line, &vpn.action), ("vpn", 7, &Nat::Exempt));
    assert_eq!((&vpn.selector.to, &*rest.name), (&Some(vec![ZoneId(1)]), "line-11"));

    refused("[[nat]] #!\nto = 'wan'", "exactly one of masquerade, pool");
    refused("[[nat]] #!\nexempt = true\nmasquerade = true", "exactly one of");
    refused_rule("name = 'a'\nexempt = true\n[[nat]]\nname = 'a'", "line 7 is already named");
    refused_rule("exempt = true\nto = ['wan', 'local']", r#"the zone "local""#);
    refused_rule("exempt = false", "only true");
    refused_rule("exempt = true\nports = '1-2'", "only for masquerade and pool");
    warned(&format!("{WIRE}[[nat]]\nto = 'a'\nmasquerade = true"), "wires have no NAT");
}

#[test]
fn masquerade_is_ipv4_unless_it_says_otherwise() {
    let sharing = Sharing { ports: 1024..=65535, endpoint_independent: false };
    for (given, ipv4, ipv6) in
        [("true", true, false), ("'IPv6'", false, true), ("'both'", true, true)]
    {
        let expected = Nat::Masquerade { ipv4, ipv6, sharing: sharing.clone() };
        assert_eq!(action(&format!("masquerade = {given}")), expected);
    }
    refused_rule("masquerade = false", "exempt = true");
    refused_rule("source = 'fd00::/8'\nmasquerade = true", r#"write masquerade = "ipv6""#);
    refused_rule("masquerade = true\nports = '0-100'", "range of ports");
    refused_rule("masquerade = true\nports = '2000-1000'", "range of ports");
}

#[test]
fn a_pool_is_of_one_family_and_bounded() {
    let found = action(
        "pool = ['203.0.113.20', 'public']
        ports = '2000-2999'
        endpoint_independent = true
        [addresses]
        public = '203.0.113.8/30'",
    );
    let addresses = [("203.0.113.8", "203.0.113.11"), ("203.0.113.20", "203.0.113.20")];
    let addresses = addresses.map(|(first, last)| value(first)..=value(last)).to_vec();
    let sharing = Sharing { ports: 2000..=2999, endpoint_independent: true };
    assert_eq!(found, Nat::Pool { addresses, sharing });
    assert!(matches!(action("pool = '100.64.0.0/16'"), Nat::Pool { .. }));

    refused_rule("pool = ['100.64.0.0/16', '192.0.2.1']", "at most 65536");
    refused_rule("pool = '::/0'", "at most 65536");
    refused_rule("pool = ['192.0.2.1', '2001:db8::1']", "one family");
    refused_rule("pool = ['192.0.2.0/24', '192.0.2.255']", "holds 192.0.2.255 twice");
    refused_rule("pool = '224.0.0.1'", "multicast");
    refused_rule("source = 'fd00::/8'\npool = '192.0.2.1'", r#""source" holds none"#);
}

#[test]
fn a_forward_keeps_sets_or_shifts_the_port() {
    use ForwardPort::{Fixed, Shifted};
    let ranges = "service = ['tcp/5000-5009', 'udp/5000-5009']";
    for (selector, target, address, port) in [
        ("destination = '203.0.113.9'", "10.0.0.10", "10.0.0.10", Shifted(0)),
        ("service = 'gre'", "fd00::10:80", "fd00::10:80", Shifted(0)),
        ("service = ['tcp/8080', 'udp/1-9']", "10.0.0.10:80", "10.0.0.10", Fixed(80)),
        ("service = 'tcp/8080'", "[fd00::10]:80", "fd00::10", Fixed(80)),
        (ranges, "10.0.0.10:6000-6009", "10.0.0.10", Shifted(1000)),
        (ranges, "[fd00::10]:4999-5008", "fd00::10", Shifted(65535)),
    ] {
        let expected = Nat::Forward { address: value(address), port };
        assert_eq!(action(&format!("{selector}\nforward_to = '{target}'")), expected);
    }
    for (selector, target, message) in [
        ("from = 'wan'", "10.0.0.10", r#"add "service" or "destination""#),
        ("service = 'tcp/80'\nto = 'lan' #!", "10.0.0.10", "comes before routing"),
        ("service = 'tcp/80'", "10.0.0.10:0", "is not a target"),
        ("service = 'tcp/80'", "www:80", "is not a target"),
        ("service = 'tcp/80'", "[fe80::1]:80", "link-local"),
        ("destination = '203.0.113.9'", "10.0.0.10:80", "only TCP and UDP"),
        ("service = ['tcp/80', 'icmp/8']", "10.0.0.10:80", "only TCP and UDP"),
        (ranges, "10.0.0.10:6000-6010", "one range of 11"),
        ("service = ['tcp/1-2', 'tcp/3-4']", "10.0.0.10:5-6", "one range of 2"),
        ("destination = ['203.0.113.9', 'fd00::9']", "10.0.0.10", "holds fd00::9"),
    ] {
        refused_rule(&format!("{selector}\nforward_to = '{target}'"), message);
    }
}

#[test]
fn a_mapping_joins_prefixes_of_one_size() {
    let host = mapping("one_to_one", "10.0.0.9", "203.0.113.9");
    let expected = Nat::OneToOne { inside: value("10.0.0.9/32"), outside: value("203.0.113.9/32") };
    assert_eq!(action(&format!("to = 'wan'\n{host}")), expected);
    let site = mapping("nptv6", "fd00:1::/48", "2001:db8:1::/48");
    let expected = Nat::Nptv6 { inside: value("fd00:1::/48"), outside: value("2001:db8:1::/48") };
    assert_eq!(action(&site), expected);

    for (key, inside, outside, message) in [
        ("one_to_one", "10.0.0.9", "fd00::9", "one family"),
        ("one_to_one", "10.0.0.0/24", "192.0.2.0/25", "one length"),
        ("one_to_one", "10.0.0.1/24", "192.0.2.0/24", "host bits"),
        ("one_to_one", "10.0.0.9", "10.0.0.9", "the same"),
        ("one_to_one", "10.0.0.0/24", "203.0.113.0/24", "the rule on line 7"),
        ("one_to_one", "fd00::9", "2001:db8:1::9", "the rule on line 9"),
        ("nptv6", "fd00::/65", "2001:db8:2::/65", "/64 or shorter"),
        ("nptv6", "10.0.0.0/24", "192.0.2.0/24", "for IPv6"),
    ] {
        let rule = mapping(key, inside, outside);
        refused_rule(&format!("{host}\n[[nat]]\n{site}\n[[nat]]\n{rule}"), message);
    }
    refused_rule(&format!("{host}\nservice = 'tcp/80'"), r#"only "to" can"#);
    refused_rule("one_to_one = '10.0.0.9'", "takes { inside");
}
