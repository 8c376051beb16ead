//! Links, disks and signals.

use std::net::{TcpStream, UdpSocket};
use std::path::Path;

use ngfwd_lab::{CLIENT, Daemon, SERVER, wait_until};

use crate::Lab;
use crate::support::{BINARY, count, events};

#[test]
fn loss_of_link_crosses_the_wire_and_heals() {
    let lab = Lab::new();
    let (client, server) = (&lab.network.client, &lab.network.server);
    let daemon = lab.start();
    for (unplugged, other) in [(server, client), (client, server)] {
        lab.assert_downloads(&SERVER.to_string(), 10);
        unplugged.run("ip link set eth0 down").unwrap();
        wait_until("the other side loses its link", || !other.has_link()).unwrap();
        unplugged.run("ip link set eth0 up").unwrap();
        wait_until("the link returns", || other.has_link() && unplugged.has_link()).unwrap();
    }
    lab.assert_downloads(&SERVER.to_string(), 10);

    server.run("ip link set eth0 down").unwrap();
    wait_until("the client loses its link", || !client.has_link()).unwrap();
    daemon.stop().unwrap();
    wait_until("the port is as it was found", || client.has_link()).unwrap();
}

/// Sends datagrams that policy denies, slowly enough that every one raises an event.
fn raise_events(lab: &Lab, rounds: u16) {
    let socket = lab.network.server.enter(|| UdpSocket::bind((SERVER, 0))).unwrap();
    for round in 0..rounds {
        lab.assert_downloads(&SERVER.to_string(), 10);
        for port in 1..=50 {
            socket.send_to(b"x", (CLIENT, round * 50 + port)).unwrap();
        }
    }
}

/// Written, and lost.
fn event_counts(summary: &str) -> [usize; 2] {
    let line = summary.lines().find(|line| line.starts_with("events ")).unwrap().replace(',', "");
    let words: Vec<&str> = line.split_whitespace().collect();
    [words[1], words[3]].map(|word| word.parse().unwrap())
}

#[test]
fn a_full_disk_loses_counted_events_and_no_packets() {
    let lab = Lab::new();
    let daemon = lab.start();
    // To a writer, a size limit is a disk that fills in the middle of a line.
    lab.network.firewall.run(&format!("prlimit --pid {} --fsize=20000", daemon.id())).unwrap();
    raise_events(&lab, 4);
    wait_until("the disk is full", || daemon.log().contains("cannot write events")).unwrap();
    lab.assert_downloads(&SERVER.to_string(), 1_000_000);

    let [written, lost] = event_counts(&daemon.stop().unwrap());
    let in_file = ["drop", "flow", "stats"].map(|kind| events(lab.folder.path(), kind).len());
    assert_eq!(written, in_file.iter().sum::<usize>());
    assert!(lost > 100);
}

#[test]
fn a_log_that_blocks_stops_neither_packets_nor_sigterm() {
    let lab = Lab::new();
    let pipe = lab.folder.path().join("eve.json");
    assert!(lab.network.firewall.command("mkfifo").arg(pipe).status().unwrap().success());
    let daemon = lab.start();
    raise_events(&lab, 10);
    lab.assert_downloads(&SERVER.to_string(), 1_000_000);
    let [written, lost] = event_counts(&daemon.stop().unwrap());
    assert!(written > 0 && lost > 0);
}

#[test]
fn either_signal_ends_open_flows_and_accounts_for_every_packet() {
    for stop in [Daemon::stop, Daemon::interrupt] {
        let lab = Lab::new();
        let daemon = lab.start();
        let _open = lab.network.client.enter(|| TcpStream::connect((SERVER, 80))).unwrap();
        raise_events(&lab, 1);
        let summary = stop(daemon).unwrap();

        let flows = events(lab.folder.path(), "flow");
        let is_open = |flow: &serde_json::Value| flow["flow"]["state"] == "established";
        assert!(flows.iter().any(|flow| is_open(flow) && flow["flow"]["reason"] == "shutdown"));
        let [received, sent] =
            ["packets.received", "packets.sent"].map(|name| count(&summary, name));
        assert!(sent > 0 && summary.contains(&format!("{sent} sent, {} dropped", received - sent)));
        assert!(summary.contains("busy cycles"));
    }
}

#[test]
fn a_port_that_cannot_open_is_named_with_the_cause() {
    let lab = Lab::new();
    let cases = [
        (r#"interface = "missing0""#, r#"port "b": cannot find interface "missing0""#),
        (r#"interface = "lo""#, r#"port "b": "lo" is not an Ethernet interface"#),
        (r#"vdev = "net_missing0""#, r#"port "b": cannot create "net_missing0""#),
        (r#"pci = "ffff:ff:1f.7""#, r#"port "b": there is no PCI device ffff:ff:1f.7"#),
        ("interface = \"wan0\"\n[dataplane]\ncores = 1023", "core 1023 is not available"),
    ];
    for (device, message) in cases {
        let config = format!("[ports.a]\ninterface = \"lan0\"\nwire = \"b\"\n[ports.b]\n{device}");
        let started =
            Daemon::start(&lab.network.firewall, Path::new(BINARY), lab.folder.path(), &config);
        let error = started.err().expect("it started").to_string();
        assert!(error.contains(message), "{error}");
    }
}
