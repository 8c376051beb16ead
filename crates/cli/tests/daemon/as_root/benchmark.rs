//! `ngfwd bench`, on the daemon and on Linux. No test here depends on how fast either is.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use ngfwd_lab::{CLIENT, Host, SERVER, TestBed, conversation, pcap};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{ATTACK, BINARY, configs};

/// Whether it succeeded, what it said, and its results.
fn run(mut bench: Command, folder: &Path, flags: &str) -> (bool, String, Value) {
    bench.args(["--quick", "--out", "out", "--frame-sizes", "64"]).args(flags.split(' '));
    bench.env("CACHE_DIRECTORY", Path::new(BINARY).with_file_name("compiled"));
    let output = bench.current_dir(folder).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    let results = fs::read(folder.join("out/results.json")).unwrap_or_else(|_| panic!("{said}"));
    (output.status.success(), said, serde_json::from_slice(&results).unwrap())
}

#[test]
fn it_takes_a_users_configuration_rules_and_capture_through_every_test() {
    let (host, folder) = (Host::new().unwrap(), TempDir::new().unwrap());
    let frames = [(1, "GET / HTTP/1.0\r\n\r\n"), (2, ATTACK)].map(|(port, request)| {
        conversation(
            SocketAddr::from((CLIENT, port)),
            (SERVER, 80).into(),
            request.as_bytes(),
            b"HTTP/1.0 200 OK\r\n\r\n",
        )
    });
    fs::write(folder.path().join("own.pcap"), pcap(1, &frames.concat())).unwrap();
    fs::write(folder.path().join("names.txt"), "banned.example\n").unwrap();
    let config = include_str!("../office.toml").to_owned()
        + "[lists.banned]\nsource = 'names.txt'\n[[policy]]\nurl = 'banned'\naction = 'drop'\n"
        + &format!("[ips]\nrules = {:?}\n", configs().join("rules"));
    fs::write(folder.path().join("own.toml"), config).unwrap();
    let mut bench = host.command(BINARY);
    bench.arg("bench");
    let flags =
        "--config own.toml --capture own.pcap --object-sizes 16 --trial 100ms --busy 2 --hold 50";
    let (is_success, said, results) = run(bench, folder.path(), flags);
    assert!(is_success && said.contains("left  frames of 64, with NAT"), "{said}");
    let count = |name: &str| results[name].as_array().unwrap().len();
    let counts =
        ["proofs", "throughput", "goodput", "transfers", "connection_rates", "concurrency"]
            .map(count);
    assert_eq!(counts, [8, 2, 6, 12, 6, 6], "{results:#}");
    assert!(
        results["concurrency"].as_array().unwrap().iter().all(|it| it["connections"] == 50),
        "{results:#}"
    );
    assert_eq!(
        results["departures"].to_string().matches("lacks 1 of its 2").count(),
        3,
        "{results:#}"
    );
    assert!(fs::read_to_string(folder.path().join("out/report.html")).unwrap().contains("<svg"));
}

#[test]
fn it_finds_the_rate_limit_and_the_leak_of_another_device() {
    let faults = "udp dport 9 numgen inc mod 50 0 accept
                  udp dport != 9 limit rate over 2000/second burst 60 packets drop";
    let (bed, folder) = (TestBed::with_nftables(faults).unwrap(), TempDir::new().unwrap());
    let flags = "--tests packets --trial 500ms --line-rate 0.004";
    let (is_success, said, results) = run(bed.bench(Path::new(BINARY)), folder.path(), flags);
    assert!(!is_success && said.contains("illegal frames got through"), "{said}");
    assert_eq!(
        [&results["throughput"][0]["nat"], &results["throughput"][1]["nat"]],
        [&json!(false), &json!(true)]
    );
    for it in results["throughput"].as_array().unwrap() {
        assert!((1500.0..2300.0).contains(&it["packets"].as_f64().unwrap()), "{it}");
    }
    // With NAT, those from the servers' side are for the device itself, and meet no rule.
    let plain = results["goodput"].as_array().unwrap().iter().filter(|it| it["nat"] == false);
    let sum = |field: &str| plain.clone().map(|it| it[field].as_f64().unwrap()).sum::<f64>();
    assert!(
        (0.015..0.025).contains(&(sum("illegal_forwarded") / sum("illegal_sent"))),
        "{results:#}"
    );
}
