//! `ngfwd why`.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use ngfwd_lab::{CLIENT, Daemon, SERVER, Tap, conversation, wait_until};
use serde_json::Value;

use crate::support::{ATTACK, ATTACK_SID, events};
use crate::{Lab, with_two_workers};

fn why(daemon: &Daemon, host: Ipv4Addr) -> Value {
    serde_json::from_str(&daemon.ask(&format!("why {host} --json")).unwrap()).unwrap()
}

fn wait_for(daemon: &Daemon, host: Ipv4Addr, reason: &str) -> Value {
    let find = || {
        let incidents = why(daemon, host)["incidents"].as_array().unwrap().clone();
        incidents.into_iter().find(|it| it["reason"] == reason)
    };
    wait_until(reason, || find().is_some()).unwrap();
    find().unwrap()
}

/// The text of a file from `FILE:LINE` on.
fn text_at(location: &Value) -> String {
    let (file, line) = location.as_str().unwrap().rsplit_once(':').unwrap();
    let text = fs::read_to_string(file).unwrap();
    text.split_inclusive('\n').skip(line.parse::<usize>().unwrap() - 1).collect()
}

#[test]
fn it_names_the_stage_the_rule_and_its_line_whatever_is_logged() {
    let default = "eve = \"eve.json\"";
    for log in ["", "eve = \"eve.json\"\nevents = \"flow\"", default] {
        let lab = Lab::new();
        let daemon = lab.start_with(|config| with_two_workers(config.replace(default, log)));
        let connect = |port| lab.network.client.enter(|| TcpStream::connect((SERVER, port)));
        connect(23).unwrap_err();
        connect(80).unwrap().write_all(ATTACK.as_bytes()).unwrap();

        let refusal = wait_for(&daemon, CLIENT, "policy_reject");
        assert_eq!([&refusal["stage"], &refusal["port"]], ["policy", "lan"]);
        assert_eq!(refusal["destination"], format!("{SERVER}:23"));
        let location = &refusal["policy"]["location"];
        assert!(text_at(location).starts_with("[[policy]]\nname = \"no-telnet\""));
        for (kind, reason) in [("alert", "blocked"), ("drop", "ips_rule"), ("drop", "flow_blocked")]
        {
            let found = wait_for(&daemon, SERVER, reason);
            assert_eq!([&found["kind"], &found["stage"]], [kind, "inspection"]);
            assert_eq!(found["signature"]["sid"], ATTACK_SID);
            let rule = text_at(&found["signature"]["location"]);
            assert!(rule.split("sid:").nth(1).unwrap().starts_with(&ATTACK_SID.to_string()));
        }
        let text = daemon.ask("why 192.0.2.0/24").unwrap();
        let line = format!("rule \"no-telnet\" at {}\n", location.as_str().unwrap());
        assert!(text.contains(&line) && text.contains("policy, policy_reject"), "{text}");
        assert!(daemon.ask("why 10.9.9.9").unwrap().starts_with("no drop or alert"));
        assert!(daemon.ask("why 10.9.9").unwrap_err().to_string().contains("no IP address"));

        daemon.stop().unwrap();
        for kind in ["alert", "drop"].into_iter().filter(|_| !log.is_empty()) {
            assert_eq!(events(lab.folder.path(), kind).is_empty(), log != default);
        }
    }
}

#[test]
fn a_flood_is_sampled_and_erases_no_other_host() {
    let lab = Lab::new();
    let daemon = lab.start_with(|config| config.replace("eve = \"eve.json\"", ""));
    let (mut outside, quiet) =
        (Tap::open(&lab.network.server, c"eth0").unwrap(), Ipv4Addr::new(192, 0, 2, 7));
    let mut knock = |source: Ipv4Addr, port| {
        let syn = conversation((source, 999).into(), (CLIENT, port).into(), b"", b"").remove(0);
        outside.send(&syn).unwrap();
    };
    (0..3).for_each(|_| knock(quiet, 22));
    (1..=20_000).for_each(|port| knock(SERVER, port));
    wait_until("some are skipped", || why(&daemon, quiet)["missed"] != 0).unwrap();
    assert_eq!(wait_for(&daemon, quiet, "policy_default")["count"], 3);
    assert_eq!(why(&daemon, SERVER)["incidents"].as_array().unwrap().len(), 32);
    assert!(daemon.stop().unwrap().contains("0 written, 0 lost"));
}
