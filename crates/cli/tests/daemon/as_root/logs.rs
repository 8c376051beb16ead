//! Rotation, syslog and `stats` events.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use ngfwd_lab::{CLIENT, SERVER, wait_until};
use serde_json::Value;

use crate::gateway::PATIENCE;
use crate::support::{count, events};
use crate::{Lab, wait_for_log};

/// Policy denies it.
fn knock(lab: &Lab, port: u16) {
    let send = || UdpSocket::bind((SERVER, 0))?.send_to(b"x", (CLIENT, port));
    lab.network.server.enter(send).unwrap();
}

#[test]
fn the_event_log_survives_logrotate_without_a_signal() {
    let lab = Lab::new();
    let daemon = lab.start();
    lab.assert_downloads(&SERVER.to_string(), 10);
    let path = |name: &str| lab.folder.path().join(name);
    let log = |port| {
        knock(&lab, port);
        lab.wait_for_event(&format!("\"dest_port\":{port},"));
    };
    for (port, method) in [(1, "create"), (2, "nocreate"), (3, "copytruncate")] {
        log(port);
        let rules = format!("{:?} {{\nrotate 9\n{method}\n}}\n", path("eve.json"));
        fs::write(path("rotation"), rules).unwrap();
        let mut logrotate = Command::new("/usr/sbin/logrotate");
        logrotate.args(["--force", "--state"]).args([path("rotated"), path("rotation")]);
        let output = logrotate.output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    log(4);
    assert!(daemon.stop().unwrap().contains("written, 0 lost"));
    for (name, port) in [("eve.json.3", 1), ("eve.json.2", 2), ("eve.json.1", 3), ("eve.json", 4)] {
        let text = fs::read_to_string(path(name)).unwrap();
        let all = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let knocks = all.filter(|it| it["proto"] == "UDP").map(|it| it["dest_port"].clone());
        assert_eq!(Vec::from_iter(knocks), [port], "{name}");
    }
}

#[test]
fn syslog_gets_events_beside_the_file_and_may_start_late_and_restart() {
    let lab = Lab::new();
    let settings = "events = 'drop'\nsyslog = './log.sock'\nsyslog_facility = 'local5'\n";
    let daemon = lab.start_with(|config| config + settings);
    lab.assert_downloads(&SERVER.to_string(), 10);
    knock(&lab, 1);
    wait_for_log(&daemon, "cannot write events to syslog", 1);
    lab.wait_for_event("\"dest_port\":1,");
    let (path, mut buffer) = (lab.folder.path().join("log.sock"), [0; 4096]);
    for port in [2, 3] {
        let syslog = UnixDatagram::bind(&path).unwrap();
        syslog.set_read_timeout(Some(PATIENCE)).unwrap();
        knock(&lab, port);
        wait_until("the event comes", || {
            let length = syslog.recv(&mut buffer).unwrap();
            let head = format!("<174>ngfwd[{}]: ", daemon.id());
            let event = buffer[..length].strip_prefix(head.as_bytes()).unwrap();
            serde_json::from_slice::<Value>(event).unwrap()["dest_port"] == port
        })
        .unwrap();
        fs::remove_file(&path).unwrap();
    }
}

#[test]
fn stats_come_at_intervals_and_the_last_agrees_with_the_summary() {
    let lab = Lab::new();
    let daemon = lab.start_with(|config| config + "stats_interval = '1s'\n");
    lab.assert_downloads(&SERVER.to_string(), 10);
    knock(&lab, 1);
    lab.wait_for_event("\"stats\"");
    lab.wait_for_event("\"dest_port\":1,");
    let summary = daemon.stop().unwrap();
    let all = events(lab.folder.path(), "stats");
    let [_, .., last] = &all[..] else { panic!("too few: {all:?}") };
    for (pointer, name) in [
        ("/decoder/pkts", "packets.received"),
        ("/packets/sent", "packets.sent"),
        ("/drops/policy_default", "policy_default"),
        ("/inspect/payload_bytes", "inspect.payload_bytes"),
    ] {
        let value = last["stats"].pointer(pointer).unwrap();
        assert!(*value != 0 && *value == count(&summary, name), "{name} is {value}:\n{summary}");
    }
}
