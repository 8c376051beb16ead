//! `trace`, without a daemon.

use std::collections::HashSet;
use std::net::IpAddr;

use ngfwd_control::connection_of;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::{Frame, Mac, Tuple, ether_type, protocol, tcp};
use serde_json::{Value, json};

use crate::Desk;
use crate::captures::{frames_of, pcapng};

pub(crate) const BRANCH: &str = include_str!("branch.toml");
const RULES: &str = r#"reject tcp any any -> any 6667 (msg:"Chat"; flags:S; sid:1;)
drop udp any any -> any 69 (msg:"Quietly"; noalert; sid:2;)
alert tcp any any -> any 3389 (msg:"Desk \; top"; flags:S; sid:3;)
drop tcp any 4444 -> any any (msg:"Answer"; flags:SA; sid:4;)
"#;

pub(crate) fn branch() -> Desk {
    let desk = Desk::new();
    desk.write("fw.toml", BRANCH);
    desk.write("ports.rules", RULES);
    desk
}

fn trace(desk: &Desk, connection: &str) -> Value {
    let run = desk.succeed(&format!("trace --config fw.toml {connection} --json"));
    serde_json::from_str(&run.stdout).unwrap()
}

/// The verdict and any reason, then each stage with the last word of the line that it cites.
fn outline(desk: &Desk, connection: &str) -> String {
    let trace = trace(desk, connection);
    let steps = trace["steps"].as_array().unwrap().iter().map(|step| {
        let stage = step["stage"].as_str().unwrap();
        let Some(file) = step["file"].as_str() else { return stage.into() };
        let text = String::from_utf8(desk.read(file)).unwrap();
        let line = text.lines().nth(step["line"].as_u64().unwrap() as usize - 1).unwrap();
        let word = line.rsplit([' ', '.']).next().unwrap().trim_matches(['[', ']', ';', ')']);
        format!("{stage}={word}")
    });
    let head = [&trace["verdict"], &trace["reason"]].into_iter().filter_map(Value::as_str);
    Vec::from_iter(head.map(String::from).chain(steps)).join(" ")
}

#[test]
fn each_decision_cites_its_line() {
    let desk = branch();
    let lan = "ingress=lan spoofing=lan destination_nat";
    let out = format!("{lan} route=main policy=staff source_nat=masquerade inspection=ips");
    let forwarded = "destination_nat=forward route=lan policy=www";
    for (connection, expected) in [
        ("lan tcp 10.0.0.5 192.0.2.80:443", format!("allow {out} egress=wan reply")),
        ("lan icmp 10.0.0.5 192.0.2.80", format!("allow {out} egress=wan reply")),
        ("lan udp 10.0.0.5 192.0.2.80:4789", format!("allow {out} egress=wan reply")),
        (
            "lan udp 10.0.0.30:5 192.0.2.80:53",
            format!("allow {} egress=wan reply", out.replace("masquerade", "mapping")),
        ),
        (
            "lan ICMP [2001:db8:1::5] 2001:db8:f::1",
            format!("allow {lan} route=ipv6 policy=staff source_nat inspection=ips egress=wan reply"),
        ),
        (
            "wan tcp 192.0.2.80 203.0.113.2:8080",
            format!("allow ingress=wan spoofing=wan {forwarded} source_nat inspection=ips egress=lan reply"),
        ),
        (
            "lan tcp 10.0.0.5 203.0.113.2:8080",
            format!("allow ingress=lan spoofing=lan {forwarded} source_nat=forward inspection=ips egress=lan reply"),
        ),
        (
            "guest udp 10.0.20.5 192.0.2.80:69",
            "allow ingress=guest spoofing=guest destination_nat route=main policy=guests uplink=guests \
             limit=fair source_nat=masquerade inspection=guests egress=backup reply".into(),
        ),
        ("bench tcp 10.9.0.1 10.9.0.2:80", "allow ingress=bench policy=staff inspection=ips egress=lab reply".into()),
        ("lan icmp 10.0.0.5 10.0.0.1", format!("allow {lan} route=lan policy reply")),
        ("lab tcp 10.9.0.2 10.9.0.1:80", "drop policy_default ingress=lab policy refusal".into()),
        ("wan tcp 10.0.0.5 10.0.0.10:80", "drop reverse_path ingress=wan spoofing=wan refusal=wan".into()),
        ("lan tcp 10.0.0.5 192.0.2.200:80", format!("drop route_drop {lan} route=sink refusal=sink")),
        ("lan udp 2001:db8:1::5 [2001:db8:e::1]:53", format!("drop no_route {lan} route refusal")),
        (
            "lan tcp 10.0.0.5 192.0.2.80:23",
            format!("reject policy_reject {lan} route=main policy=no-telnet refusal=no-telnet"),
        ),
        ("lan tcp 10.0.0.5 192.0.2.80:6667", format!("reject ips_rule {out} inspection=sid:1 refusal=sid:1")),
        ("lan udp 10.0.0.5 192.0.2.80:69", format!("drop ips_rule {out} inspection=sid:2 refusal=sid:2")),
        ("lan tcp 10.0.0.5 192.0.2.80:3389", format!("allow {out} inspection=sid:3 egress=wan reply")),
        (
            "lan tcp 10.0.0.5 192.0.2.80:4444",
            format!("drop ips_rule {out} egress=wan inspection=sid:4 refusal=sid:4"),
        ),
    ] {
        assert_eq!(outline(&desk, connection), expected, "{connection}");
    }
}

#[test]
fn the_text_tells_the_story_and_stays_text() {
    let desk = branch();
    let text = |connection| desk.succeed(&format!("trace -c fw.toml {connection}")).stdout;
    let inbound = text("wan tcp 192.0.2.80:999 203.0.113.2:8080");
    for words in [
        r#"rule "forward" turns 203.0.113.2:8080 into 10.0.0.10:80"#,
        r#"fw.toml:72  from outside to inside: rule "www" says allow"#,
        "from lan to wan, as tcp 203.0.113.2:8080 -> 192.0.2.80:999",
        "\ntcp 192.0.2.80:999 -> 203.0.113.2:8080: allow\n",
    ] {
        assert!(inbound.contains(words), "{words}\n{inbound}");
    }
    let refused = text("guest udp 10.0.20.5 192.0.2.80:23");
    assert!(
        refused.contains("guest (VLAN 20 of lan)") && refused.contains("prohibited"),
        "{refused}"
    );

    desk.write("ports.rules", RULES.replace("Chat", "\u{202e}\u{1b}[2J"));
    let hostile = text("lan tcp 10.0.0.5 192.0.2.80:6667");
    assert!(
        hostile.contains(r"\u202e\u001b[2J") && hostile.contains("10.0.0.5 gets a TCP reset"),
        "{hostile}"
    );
}

#[test]
fn mistakes_are_named() {
    let desk = branch();
    for (connection, message) in [
        ("lan0 tcp 10.0.0.5 192.0.2.80:1", "the ports are wan, backup, lan,"),
        ("lan sctp 10.0.0.5 192.0.2.80:1", "expected tcp, udp or icmp"),
        ("lan tcp 10.0.0.5 192.0.2.80", "needs the destination's port"),
        ("lan icmp 10.0.0.5 192.0.2.80:1", "has no ports"),
        ("lan tcp 10.0.0.5 [2001:db8::1]:1", "different families"),
    ] {
        desk.fail(&format!("trace --config fw.toml {connection}"), message);
    }
    for rest in
        ["10.0.0.5 example.com:1", "10.0.0.5 192.0.2.80:65536", "10.0.0.5 192.0.2.80:1 --socket s"]
    {
        assert_eq!(desk.run(&format!("trace --config fw.toml lan tcp {rest}")).code, Some(2));
    }
}

/// A port, and a connection that may well enter by it, told from all others by `number`.
fn random_connection(random: &mut fastrand::Rng, number: u16) -> (&'static str, Tuple) {
    let hosts = [
        ("lan", "10.0.0.5 10.0.0.10 10.0.0.30 10.0.0.1", "2001:db8:1::5 2001:db8:1::1"),
        ("guest", "10.0.20.5 10.0.20.6", "2001:db8:1::6"),
        ("wan", "192.0.2.80 192.0.2.200 203.0.113.2 203.0.113.30", "2001:db8:f::1 2001:db8:e::1"),
        ("backup", "192.0.2.81 198.51.100.7 224.0.0.1", "2001:db8:f::2"),
        ("bench", "10.9.0.1", "2001:db8:9::1"),
        ("lab", "192.0.2.82", "2001:db8:f::3"),
    ];
    let ipv6 = random.u8(..4) == 0;
    let [near, far] = [[0, 0, 0, 1, 2, 3, 4, 5], [0, 0, 1, 2, 2, 2, 3, 5]]
        .map(|it| hosts[random.choice(it).unwrap()]);
    let addresses = [near, far].map(|(_, v4, v6)| {
        let address = random.choice(Vec::from_iter(if ipv6 { v6 } else { v4 }.split(' '))).unwrap();
        Tuple::bits(address.parse::<IpAddr>().unwrap())
    });
    let protocol =
        random.choice([protocol::TCP, protocol::TCP, protocol::UDP, protocol::icmp(ipv6)]).unwrap();
    let ports = [10_000 + number, random.choice([23, 25, 69, 80, 6667, 8080]).unwrap()];
    (near.0, Tuple { addresses, ports, protocol, ipv6 })
}

fn first_frame(port: &str, tuple: &Tuple) -> Vec<u8> {
    let transport = match tuple.protocol {
        protocol::TCP => Transport::Tcp {
            sequence: 7,
            acknowledgement: 0,
            flags: tcp::SYN,
            window: 512,
            options: &[],
        },
        protocol::UDP => Transport::Udp,
        _ => Transport::Icmp {
            kind: if tuple.ipv6 { 128 } else { 8 },
            code: 0,
            rest: [0xc0, 0, 0, 0],
        },
    };
    let kind = if tuple.ipv6 { ether_type::IPV6 } else { ether_type::IPV4 };
    let link = build::link([Mac([2; 6]); 2], if port == "guest" { 20 } else { 0 }, kind);
    let mut frame = Vec::new();
    build::frame(&mut frame, &link, tuple, transport, b"");
    frame
}

#[test]
fn it_agrees_with_replay_on_many_connections() {
    let (desk, mut random, mut outcomes) = (branch(), fastrand::Rng::with_seed(7), HashSet::new());
    for number in 0..120 {
        let (port, tuple) = random_connection(&mut random, number);
        let [source, destination] = connection_of(&tuple).ends();
        let connection =
            format!("{port} {} {source} {destination}", connection_of(&tuple).protocol);
        let trace = trace(&desk, &connection);

        desk.write("in.pcapng", pcapng(port, &[first_frame(port, &tuple)]));
        desk.succeed("replay in.pcapng --config fw.toml --eve eve.json --write out.pcap");
        let (drop, flow) = (desk.events("drop").pop(), desk.events("flow").pop());
        let reason = drop.as_ref().map_or(Value::Null, |drop| drop["drop"]["reason"].clone());
        assert_eq!(trace["reason"], reason, "{connection}");
        let policy =
            trace["steps"].as_array().unwrap().iter().find(|step| step["stage"] == "policy");
        let rule = flow.as_ref().or(drop.as_ref()).map_or(&Value::Null, |event| &event["policy"]);
        assert_eq!(policy.map_or(&Value::Null, |step| &step["rule"]), rule, "{connection}");

        let sent =
            frames_of(&desk.read("out.pcap")).pop().map(|frame| match ngfwd_wire::parse(&frame) {
                Ok(Frame::Ip(layout)) => json!(connection_of(&layout.tuple)),
                other => panic!("{other:?}"),
            });
        let forwarded = sent.clone().filter(|_| drop.is_none() && flow.is_some());
        assert_eq!(trace["egress"]["connection"], forwarded.unwrap_or_default(), "{connection}");
        let verdict = match reason.as_str() {
            None => "allow",
            Some("policy_reject" | "ips_rule") if sent.is_some() => "reject",
            Some(_) => "drop",
        };
        assert_eq!(trace["verdict"], verdict, "{connection}");
        outcomes.insert((verdict, reason.to_string()));
    }
    assert!(outcomes.len() >= 10, "too few kinds of outcome were compared: {outcomes:?}");
}
