//! `replay --against`.

use std::fs::File;
use std::io;
use std::net::SocketAddr;

use ngfwd_lab::{CLIENT, SERVER, conversation, pcap};
use serde_json::{Value, json};

use crate::support::{ATTACK, ATTACK_SID};
use crate::trace::{BRANCH, branch};
use crate::{Desk, HARMLESS, outbound};

const COMPARE: &str = "replay in.pcap --config new.toml --against fw.toml";

fn edit(desk: &Desk, from: &str, to: &str) {
    let old = String::from_utf8(desk.read("fw.toml")).unwrap();
    assert!(old.contains(from));
    desk.write("new.toml", old.replace(from, to));
}

fn report(desk: &Desk, command: &str) -> Value {
    serde_json::from_str(&desk.succeed(&format!("{command} --json")).stdout).unwrap()
}

fn between(client: &str, server: &str, request: &str) -> Vec<Vec<u8>> {
    conversation(client.parse().unwrap(), server.parse().unwrap(), request.as_bytes(), b"hi")
}

#[test]
fn flows_that_policy_would_judge_otherwise_are_listed_once_each() {
    let desk = Desk::new();
    edit(&desk, "tcp/23", "tcp/22");
    let to =
        |port| conversation((CLIENT, 1000).into(), SocketAddr::from((SERVER, port)), b"a", b"b");
    let retried = [&to(22)[..1], &to(22)].concat();
    desk.write("in.pcap", pcap(1, &[to(23), outbound(1000, HARMLESS), retried].concat()));

    let allowed = r#"allow, rule "outbound", FILE:17"#;
    let rejected = r#"reject, policy_reject, rule "no-telnet", FILE:12"#;
    let [old, new] =
        ["fw.toml", "new.toml"].map(|file| [allowed, rejected].map(|it| it.replace("FILE", file)));
    let expected = format!(
        "2026-01-01T00:00:00.000000Z tcp {CLIENT}:1000 -> {SERVER}:23\n  old: {}\n  new: {}\n\
         2026-01-01T00:00:00.020000Z tcp {CLIENT}:1000 -> {SERVER}:22\n  old: {}\n  new: {}\n\n\
         the verdict would change for 2 of 3 flows\n",
        old[1], new[0], old[0], new[1]
    );
    let run = desk.succeed(COMPARE);
    assert_eq!((run.stdout, run.stderr), (expected.clone(), String::new()));

    let capture = File::open(desk.0.path().join("in.pcap")).unwrap();
    let piped = desk.command(&COMPARE.replace("in.pcap", "-")).stdin(capture).output().unwrap();
    assert_eq!(String::from_utf8(piped.stdout).unwrap(), expected);
}

#[test]
fn a_rule_that_would_drop_is_named_even_where_its_alerts_are_limited() {
    let desk = Desk::new();
    let limited = "threshold:type limit, track by_src, count 1, seconds 60;";
    desk.write("new.rules", format!("\ndrop http any any -> any any (msg:\"Shop\"; http.host; content:\"shop\"; {limited} sid:5;)"));
    // The attack is dropped either way.
    let flows = [outbound(1000, HARMLESS), outbound(1001, ATTACK), outbound(1002, HARMLESS)];
    desk.write("in.pcap", pcap(1, &flows.concat()));
    let report =
        report(&desk, "replay in.pcap --config fw.toml --rules new.rules --against fw.toml");

    assert_eq!((&report["flows"], &report["changed"]), (&json!(3), &json!(2)));
    let dropped = json!({"verdict": "drop", "reason": "ips_rule", "rule": "Shop", "sid": 5, "file": "new.rules", "line": 2});
    for (change, port) in report["changes"].as_array().unwrap().iter().zip([1000, 1002]) {
        assert_eq!((&change["source_port"], &change["new"]), (&json!(port), &dropped));
        assert_eq!(change["old"]["verdict"], "allow");
    }
}

#[test]
fn rules_see_a_capture_from_the_clients_side_of_nat() {
    let desk = branch();
    desk.write("new.toml", format!("{BRANCH}disable = {ATTACK_SID}\n"));
    let flows = [
        between("10.0.0.5:1000", "192.0.2.80:80", ATTACK),
        between("192.0.2.80:1001", "203.0.113.2:8080", ATTACK),
        between("10.0.0.5:1002", "192.0.2.80:80", HARMLESS),
    ];
    desk.write("in.pcap", pcap(1, &flows.concat()));
    let report = report(&desk, COMPARE);
    let changes = report["changes"].as_array().unwrap().iter();
    let changes = changes.map(|it| json!([it["destination"], it["old"]["sid"], it["new"]["rule"]]));
    let expected = json!([["192.0.2.80", ATTACK_SID, "staff"], ["203.0.113.2", ATTACK_SID, "www"]]);
    assert_eq!(Value::from_iter(changes), expected);
    assert_eq!((&report["flows"], &report["unjudged_frames"]), (&json!(3), &json!({})));
}

#[test]
fn no_change_is_said_plainly_and_so_is_what_was_not_judged() {
    let desk = Desk::new();
    edit(&desk, "outbound", "renamed");
    let (whole, midstream) = (outbound(1000, ATTACK), outbound(1001, HARMLESS).split_off(3));
    let capture = pcap(1, &[whole, midstream].concat());
    desk.write("in.pcap", &capture);
    let run = desk.succeed(COMPARE);
    assert_eq!(run.stdout, "no verdict would change, in 2 flows\n");
    assert!(run.stderr.contains("before policy or rules saw them: 7 no_flow"), "{}", run.stderr);

    desk.write("in.pcap", [&capture[..], &[0xff; 64]].concat());
    let damaged = desk.fail(COMPARE, "cannot read all of in.pcap").stdout;
    assert_eq!(damaged, "no verdict would change, in 2 flows, as far as the capture can be read\n");
    desk.write("in.pcap", "");
    let nothing =
        json!({"changes": [], "flows": 0, "changed": 0, "complete": true, "unjudged_frames": {}});
    assert_eq!(report(&desk, COMPARE), nothing);
    for wrong in ["--against fw.toml", "--json", "-c fw.toml --against fw.toml --eve eve.json"] {
        assert_eq!(desk.run(&format!("replay in.pcap {wrong}")).code, Some(2), "{wrong}");
    }
}

#[test]
fn it_stops_when_nobody_reads() {
    let desk = Desk::new();
    edit(&desk, "\"allow\"", "\"drop\"");
    let filler = vec![vec![0; 14]; 12_000];
    let capture = pcap(1, &[outbound(1000, HARMLESS), filler].concat());
    // To read on would be to find the damage.
    desk.write("in.pcap", [capture, vec![0xff; 64]].concat());
    let closed = io::pipe().unwrap().1;
    assert!(desk.command(COMPARE).stdout(closed).output().unwrap().status.success());
}

#[test]
fn flows_are_reported_and_forgotten_as_they_end() {
    let desk = Desk::new();
    edit(&desk, "\"allow\"", "\"drop\"");
    // Frames are a millisecond apart, so the filler outlasts the first connection and its port.
    let filler = vec![vec![0; 14]; 12_000];
    desk.write(
        "in.pcap",
        pcap(1, &[outbound(1000, HARMLESS), filler, outbound(1000, HARMLESS)].concat()),
    );
    let report = report(&desk, COMPARE);
    let starts = Value::from_iter(
        report["changes"].as_array().unwrap().iter().map(|it| it["start"].clone()),
    );
    assert_eq!(starts, json!(["2026-01-01T00:00:00.000000Z", "2026-01-01T00:00:12.010000Z"]));
}
