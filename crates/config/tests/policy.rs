//! Sets, uplinks, and the warnings about policy.

use std::path::Path;
use std::sync::Arc;

use ngfwd_config::{Config, Error, ZoneId};

/// It follows the text under test, whose lines then count from 1.
const PORTS: &str = r#"
[ports]
lan = { interface = "a", zone = "inside", addresses = "10.0.0.1/24" }
wan = { interface = "b", zone = "outside", addresses = "203.0.113.2/24" }
left = { interface = "c", zone = "inside", wire = "right" }
right = { interface = "d", zone = "outside" }
"#;

fn parse(text: &str) -> Result<Config, Error> {
    Config::parse(&format!("{text}{PORTS}"), Path::new("fw.toml"))
}

fn warnings(text: &str) -> Vec<(usize, String)> {
    parse(text).unwrap().warnings.into_iter().map(|it| (it.line, it.message)).collect()
}

/// Rule `n` is on line `n`, counting from 1.
fn policy(rules: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let rule = |fields: &str| format!("{{ action = 'allow', {fields} }},\n");
    format!("policy = [{}]\n", String::from_iter(rules.into_iter().map(|it| rule(it.as_ref()))))
}

fn host(number: usize) -> String {
    std::net::Ipv4Addr::from_bits(10 << 24 | number as u32).to_string()
}

#[test]
fn a_rule_may_name_an_uplink_and_the_firewall_itself() {
    let config = parse(&policy(["uplink = 'wan'", "to = ['local', 'inside']"])).unwrap();
    assert_eq!((config.policy[0].uplink, config.policy[1].uplink), (Some(1), None));
    assert_eq!(config.policy[1].selector.to, Some(vec![ZoneId::LOCAL, ZoneId(0)]));
    for (text, why) in [
        (policy(["uplink = 'wann'"]), r#"did you mean "wan""#),
        (policy(["uplink = 'left'"]), "must be routed"),
        (policy(["uplink = 'wan', to = 'inside'"]), r#"zone "outside", which "to" leaves out"#),
        (policy(["uplink = 'wan'"]).replace("allow", "drop"), "can choose an uplink"),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn rules_share_a_set_however_they_reach_it() {
    let sets = "[addresses]\nouter = ['10.1.0.0/16', 'inner']\ninner = ['10.2.0.0/16']";
    let config = parse(&(policy(["source = 'inner'", "source = ['outer', 'inner']"]) + sets));
    let [a, b] =
        [0, 1].map(|at| config.as_ref().unwrap().policy[at].selector.source.clone().unwrap());
    assert_eq!((a.len(), b.len()), (1, 2));
    assert!(Arc::ptr_eq(&a[0], &b[1]));
}

#[test]
fn deep_and_doubled_nesting_stays_small_and_loses_nothing() {
    const DEPTH: usize = 5000;
    let set = |at| format!("s{at} = ['{}', 's{1}', 's{1}']\n", host(at), at + 1);
    let sets = String::from_iter((0..DEPTH).map(set));
    let text = format!("{}[addresses]\n{sets}s{DEPTH} = '::1'", policy(["source = 's0'"]));
    let config = parse(&text).unwrap();
    let parts = config.policy[0].selector.source.as_ref().unwrap();
    assert!(parts.len() < 50, "{}", parts.len());
    let mut members = Vec::from_iter(parts.concat().iter().map(|range| *range.start()));
    members.sort();
    let expected = (0..DEPTH).map(host).chain(["::1".into()]);
    assert!(members.iter().map(ToString::to_string).eq(expected));
    assert_eq!(config.warnings, []);
}

#[test]
fn only_sets_that_nothing_depends_on_are_unused() {
    let text = r#"policy = [{ source = "outer", action = "allow" }]
nat = [{ service = "web", pool = "public" }]
limits = [{ source = "guests", per = "source", connections = 5 }]
ips.exceptions = [{ sid = 1, address = "scanner" }]
services = { web = "tcp/80", mail = "tcp/25" }
[addresses]
inner = "10.0.0.2"
outer = "inner"
public = "203.0.113.9"
guests = "10.0.0.3"
scanner = "10.0.0.4"
old = ["older", "inner"]
older = "10.0.0.5""#;
    let expected = [(12, "address", "old"), (13, "address", "older"), (5, "service", "mail")];
    let expected =
        expected.map(|(line, kind, name)| (line, format!("the {kind} set {name:?} is unused")));
    assert_eq!(warnings(text), expected);
}

#[test]
fn a_rule_is_shadowed_only_if_every_field_is_covered() {
    for (earlier, later, shadowed) in [
        ("", "service = 'tcp/80'", true),
        ("service = 'tcp/80'", "", false),
        ("", "to = ['local', 'inside']", false),
        ("to = ['local', 'inside']", "to = 'local'", true),
        ("from = ['inside', 'outside']", "", true),
        ("source = '0.0.0.0/0'", "", false),
        ("source = ['0.0.0.0/0', '::/0']", "", true),
        ("source = '::/0'", "source = '10.0.0.1'", false),
        ("source = '10.0.0.0/8'", "destination = '10.0.0.1'", false),
        ("service = ['tcp/1-9', 'tcp/10-20']", "service = 'tcp/5-15'", true),
        ("service = ['tcp/1-9', 'tcp/11-20']", "service = 'tcp/5-15'", false),
        ("service = 'tcp'", "service = ['tcp/1', 'udp/1']", false),
        ("source = ['low', '10.0.0.128/25']", "source = '10.0.0.0/24'", true),
        ("source = ['low', '10.0.0.192/26']", "source = '10.0.0.0/24'", false),
        ("source = 'low'", "source = 'low', service = 'gre'", true),
    ] {
        let found = warnings(&(policy([earlier, later]) + "addresses.low = '10.0.0.0/25'"));
        let message =
            r#"the rule "line-2" never matches: "line-1", on line 1, takes all of its flows"#;
        assert_eq!(found.contains(&(2, message.into())), shadowed, "{earlier} / {later}");
    }
}

#[test]
fn a_long_policy_has_its_shadowed_rules_found_and_the_list_cut_short() {
    let rules = (0..5000).chain(4000..4200).map(|at| format!("source = '{}'", host(at)));
    let found = warnings(&policy(rules));
    assert!(found.iter().map(|&(line, _)| line).eq(5001..=5050));
    assert!(found[49].1.ends_with("on line 4050, takes all of its flows (and 150 more like it)"));
}
