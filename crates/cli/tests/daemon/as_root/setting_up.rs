//! From `init`, past `doctor`, to traffic.

use std::path::Path;
use std::process::Command;

use ngfwd_lab::{CLIENT, Daemon, Host, Office, SERVER, Server};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{BINARY, events};
use crate::{Lab, assert_downloads};

/// Only its events are moved, into `folder`.
fn start(firewall: &Host, folder: &Path, routing: &str) -> Daemon {
    let arguments = format!("init --inside lan0 --outside wan0 --output - {routing}");
    let output = Command::new(BINARY).args(arguments.split_whitespace()).output().unwrap();
    let config = String::from_utf8(output.stdout).unwrap().replace("/var/log/ngfwd/", "");
    Daemon::start(firewall, Path::new(BINARY), folder, &config).unwrap()
}

#[test]
fn a_starter_wire_lets_connections_out_and_none_in() {
    let lab = Lab::new();
    let inside = Server::start(&lab.network.client).unwrap();
    let daemon = start(&lab.network.firewall, lab.folder.path(), "");
    lab.assert_downloads(&SERVER.to_string(), 100_000);
    let inbound = lab.network.server.curl(2, &format!("http://{CLIENT}/1")).output().unwrap();
    daemon.stop().unwrap();
    assert!(!inbound.status.success() && inside.received().is_empty());
    assert!(events(lab.folder.path(), "drop").iter().any(|drop| drop["dest_port"] == 80));
}

#[test]
fn a_starter_gateway_translates_ipv4_and_routes_ipv6() {
    let (office, folder) = (Office::new().unwrap(), TempDir::new().unwrap());
    Server::start(&office.remote).unwrap();
    let routing = "--inside-address 10.0.0.1/24 --inside-address 2001:db8:1::1/64
        --outside-address 203.0.113.2/24 --outside-address 2001:db8:a::2/64
        --gateway 203.0.113.1 --gateway 2001:db8:a::1";
    let daemon = start(&office.firewall, folder.path(), routing);
    // The provider has no route to 10.0.0.0/24, so only what is translated gets an answer.
    assert_downloads(&office.client, "192.0.2.80", 100_000);
    assert_downloads(&office.client, "[2001:db8:f::80]", 100_000);
    daemon.stop().unwrap();
}

#[test]
fn doctor_reads_real_interfaces_and_has_no_need_to_write() {
    let lab = Lab::new();
    let (firewall, file) = (&lab.network.firewall, lab.folder.path().join("fw.toml"));
    std::fs::write(&file, ngfwd_lab::config(Path::new("rules"))).unwrap();
    firewall.configure("wan0", "198.51.100.1/24", "").unwrap();
    // sysfs lists the interfaces of the namespace in which it was mounted.
    let script = r#"mount -t sysfs -o ro sysfs /sys && exec "$0" doctor --json --config "$1""#;
    let mut command = firewall.command("unshare");
    let output = command.args(["--mount", "sh", "-c", script, BINARY]).arg(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let statuses = |check: &str| {
        let findings = report["findings"].as_array().unwrap().iter();
        Vec::from_iter(findings.filter(|it| it["check"] == check).map(|it| &it["status"]))
    };
    assert_eq!(statuses("driver"), ["ok", "ok", "warn"]);
    assert_eq!(statuses("offloads"), ["ok", "ok"]);
}
