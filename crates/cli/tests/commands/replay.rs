//! Verdicts, events and output files.

use ngfwd_lab::{CLIENT, SERVER, conversation, pcap};

use crate::captures::{frames_of, pcapng};
use crate::support::{ATTACK, ATTACK_SID, count};
use crate::{Desk, HARMLESS, outbound};

#[test]
fn a_matching_request_is_dropped_and_reported() {
    let desk = Desk::new();
    let (harmless, attack) = (outbound(1000, HARMLESS), outbound(1001, ATTACK));
    desk.write("in.pcap", pcap(1, &[&harmless[..], &attack].concat()));
    let summary =
        desk.succeed("replay in.pcap --rules starter.rules --eve eve.json --write out.pcap").stdout;

    assert_eq!(frames_of(&desk.read("out.pcap")), [&harmless[..], &attack[..3]].concat());
    let alert = &desk.events("alert")[0];
    assert_eq!(alert["timestamp"], "2026-01-01T00:00:00.013000+0000");
    assert_eq!(
        (&alert["alert"]["signature_id"], &alert["src_port"]),
        (&ATTACK_SID.into(), &1001.into())
    );
    assert_eq!(desk.events("drop")[0]["drop"]["reason"], "ips_rule");
    assert_eq!(desk.events("flow").len(), 2);
    assert_eq!(["ips_rule", "flow_blocked"].map(|reason| count(&summary, reason)), [1, 6]);
    assert!(summary.contains(&format!("sid {ATTACK_SID}: ")), "{summary}");
}

#[test]
fn only_the_chosen_events_are_written() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1001, ATTACK)));
    for (chosen, present) in [("alert", [true, false, false]), ("Flow,drop", [false, true, true])] {
        desk.succeed(&format!(
            "replay in.pcap --rules starter.rules --eve eve.json --events {chosen}"
        ));
        assert_eq!(["alert", "drop", "flow"].map(|kind| !desk.events(kind).is_empty()), present);
    }
    assert_eq!(desk.run("replay in.pcap --events alerts").code, Some(2));
}

#[test]
fn more_workers_give_the_same_results() {
    let desk = Desk::new();
    let connection = |port| outbound(port, if port % 7 == 0 { ATTACK } else { HARMLESS });
    desk.write("in.pcap", pcap(1, &(1000..1200).flat_map(connection).collect::<Vec<_>>()));
    let [one, three] = [1, 3].map(|workers| {
        let outputs = "--eve eve.json --write out.pcap";
        desk.succeed(&format!(
            "replay in.pcap --rules starter.rules {outputs} --workers {workers}"
        ));
        let mut alerts: Vec<String> =
            desk.events("alert").iter().map(ToString::to_string).collect();
        alerts.sort();
        (alerts, desk.events("flow").len(), desk.read("out.pcap"))
    });
    assert!(one == three && one.0.len() >= 29 && one.1 == 200);
}

#[test]
fn the_summary_gives_each_of_several_workers_its_lines() {
    let desk = Desk::new();
    let frames = Vec::from_iter((1000..1200).flat_map(|port| outbound(port, HARMLESS)));
    desk.write("in.pcap", pcap(1, &frames));
    for (workers, described) in [(1, 0), (3, 3), (128, 128)] {
        let summary = desk.succeed(&format!("replay in.pcap --workers {workers}")).stdout;
        assert_eq!(summary.matches(" steals\n").count(), described, "{summary}");
        assert_eq!(summary.contains("99th percentile"), described > 0, "{summary}");
        assert!(!summary.contains("worker."), "{summary}");
    }
}

#[test]
fn with_a_configuration_home_net_chooses_the_port() {
    let desk = Desk::new();
    let inbound = conversation((SERVER, 5000).into(), (CLIENT, 22).into(), b"", b"");
    desk.write("in.pcap", pcap(1, &[&outbound(1000, HARMLESS)[..], &inbound[..1]].concat()));
    desk.succeed("replay in.pcap --config fw.toml --eve eve.json --write out.pcap");
    assert_eq!(frames_of(&desk.read("out.pcap")), outbound(1000, HARMLESS));
    assert_eq!(desk.events("flow")[0]["policy"], "outbound");
    let drop = &desk.events("drop")[0];
    assert_eq!(
        (&drop["in_iface"], &drop["drop"]["reason"]),
        (&"wan".into(), &"policy_default".into())
    );
}

#[test]
fn a_pcapng_interface_names_the_port() {
    let desk = Desk::new();
    for (interface, sent) in [("wan", 0), ("lan", 1), ("other", 1)] {
        desk.write("in.pcapng", pcapng(interface, &outbound(1000, HARMLESS)[..1]));
        let summary = desk.succeed("replay in.pcapng --config fw.toml").stdout;
        assert_eq!(count(&summary, "packets.sent"), sent, "{interface}");
    }
}

#[test]
fn no_file_is_lost_to_a_mistake() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1000, HARMLESS)));
    desk.write("old", "kept");
    std::fs::hard_link(desk.0.path().join("in.pcap"), desk.0.path().join("alias")).unwrap();
    let files = || ["in.pcap", "old", "fw.toml", "starter.rules"].map(|name| desk.read(name));
    let before = files();
    for (arguments, message) in [
        ("in.pcap --write alias", "is an input"),
        ("in.pcap --config fw.toml --eve ./fw.toml", "is an input"),
        ("in.pcap --rules . --eve starter.rules", "is an input"),
        ("in.pcap --eve old --write old", "the same file"),
        ("in.pcap --eve old --write none/out.pcap", "cannot create none/out.pcap"),
        ("in.pcap --rules none.rules --eve old", "none.rules"),
        ("none.pcap --eve old", "cannot read none.pcap"),
        ("fw.toml --eve old", "does not start with a pcap or pcapng header"),
    ] {
        desk.fail(&format!("replay {arguments}"), message);
        assert!(files() == before, "{arguments}");
    }
}

#[test]
fn an_output_that_cannot_be_written_is_an_error() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1000, HARMLESS)));
    desk.fail("replay in.pcap --eve /dev/full", "cannot write /dev/full");
}

#[test]
fn requests_and_files_are_written_when_asked_for() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1000, HARMLESS)));
    desk.succeed("replay in.pcap --eve eve.json");
    assert!(desk.events("http").is_empty());
    desk.succeed("replay in.pcap --eve eve.json --events http,fileinfo");
    let (http, file) = (&desk.events("http")[0], &desk.events("fileinfo")[0]);
    assert_eq!((&http["http"]["status"], &file["http"]), (&200.into(), &http["http"]));
    let digest = "8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4";
    assert_eq!(file["fileinfo"]["sha256"], digest);
    assert_eq!(file["community_id"].as_str().unwrap(), http["community_id"]);
}

#[test]
fn a_profile_names_the_stages_and_the_rules_that_were_tried() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1001, ATTACK)));
    let summary = desk.succeed("replay in.pcap --rules starter.rules --profile").stdout;
    let (stages, rules) = summary.split_once("microseconds by rule").unwrap();
    assert!(
        ["%  parse", "%  scan", "%  confirm"].iter().all(|stage| stages.contains(stage)),
        "{stages}"
    );
    let line = rules.lines().find(|line| line.contains(&format!("sid {ATTACK_SID}: "))).unwrap();
    assert!(line.ends_with("(1 tries, 1 matches)"), "{line}");
}
