//! However flows are shared between two workers, the same arrives and nothing goes missing.

use std::net::UdpSocket;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use ngfwd_lab::{CLIENT, Daemon, SERVER};

use crate::support::{BINARY, count};
use crate::{Lab, with_balance};

/// The number before `unit`, in each of the summary's lines that start with `label`.
fn figures(summary: &str, label: &str, unit: &str) -> Vec<u64> {
    let figure = |line: &str| line.split_once(unit)?.0.split_whitespace().last()?.parse().ok();
    let plain = summary.replace(',', "");
    plain.lines().filter(|line| line.starts_with(label)).filter_map(figure).collect()
}

/// Returns the summary of a daemon that was stopped while packets were still coming.
fn carries_downloads_and_stops_cleanly(balance: &str) -> String {
    let lab = Lab::new();
    let daemon = lab.start_with(with_balance(balance));
    let client = &lab.network.client;
    thread::scope(|scope| {
        for (times, length) in [(1, 10_000_000), (2, 3_000_000), (30, 100_000)] {
            let download = move |_| crate::assert_downloads(client, &SERVER.to_string(), length);
            scope.spawn(move || (0..times).for_each(download));
        }
    });

    let (socket, stopped) = (client.enter(|| UdpSocket::bind((CLIENT, 0))), AtomicBool::new(false));
    let socket = socket.unwrap();
    let send = |n: u32| socket.send_to(b"x", (SERVER, 2000 + n as u16 % 64)).is_ok();
    assert!((0..1000).all(send));
    let summary = thread::scope(|scope| {
        scope.spawn(|| (0..200_000).all(|n| !stopped.load(Relaxed) && send(n)));
        let summary = daemon.stop();
        stopped.store(true, Relaxed);
        summary.unwrap()
    });

    let [received, injected, sent] =
        ["packets.received", "packets.injected", "packets.sent"].map(|name| count(&summary, name));
    assert!(sent > 10_000, "{summary}");
    assert_eq!(figures(&summary, "packets ", "dropped"), [received + injected - sent], "{summary}");
    assert_eq!(figures(&summary, "core ", "received").iter().sum::<u64>(), received);
    assert_eq!(summary.matches("cycles a packet").count(), 2, "{summary}");
    assert!(!summary.contains("left in the event device"), "{summary}");
    summary
}

#[test]
fn stealing_leaves_every_bucket_with_one_worker() {
    let summary = carries_downloads_and_stops_cleanly("steal");
    assert_eq!(figures(&summary, "core ", "buckets").iter().sum::<u64>(), 128, "{summary}");
}

#[test]
fn a_static_balance_moves_nothing() {
    let summary = carries_downloads_and_stops_cleanly("static");
    assert_eq!(figures(&summary, "core ", "buckets"), [64, 64], "{summary}");
    assert_eq!(figures(&summary, "core ", "steals"), [0, 0], "{summary}");
}

#[test]
fn an_event_device_is_drained_at_the_end() {
    let summary = carries_downloads_and_stops_cleanly("eventdev");
    assert!(!summary.contains("buckets"), "no worker owns any: {summary}");
}

#[test]
fn an_event_device_that_cannot_open_is_named_with_the_cause() {
    let lab = Lab::new();
    for (device, message) in [
        ("event_missing0", r#"event_device: cannot create "event_missing0""#),
        ("ffff:ff:1f.7", "event_device: there is no PCI device ffff:ff:1f.7"),
    ] {
        let config = format!(
            "dataplane = {{ balance = 'eventdev', event_device = '{device}' }}\n\
             ports.a = {{ interface = 'lan0', wire = 'b' }}\nports.b.interface = 'wan0'"
        );
        let started =
            Daemon::start(&lab.network.firewall, Path::new(BINARY), lab.folder.path(), &config);
        let error = started.err().expect("it started").to_string();
        assert!(error.contains(message), "{error}");
    }
}
