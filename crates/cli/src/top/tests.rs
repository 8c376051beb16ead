use std::sync::Arc;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::figures::Figures;
use super::sample::{Census, Sample};
use super::view;

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Flow 1 is large and slow, and flow 2 small and fast.
fn census(second: u64, name: &str) -> Arc<Census> {
    let flows = [(1, 9_000_000 + 125 * second), (2, 125_000 * second)].map(|(id, bytes)| {
        let end = |address, port, bytes| {
            json!({"address": address, "port": port, "zone": "z", "via": "v", "packets": 1, "bytes": bytes})
        };
        read(json!({
            "id": id, "protocol": "tcp", "client": end("10.0.0.2", 5000 + id, 0),
            "server": end("2001:db8::1", 443, bytes), "vlans": [], "state": "established",
            "app_proto": "tls", "policy": name, "treatment": "bypass", "alerted": false,
            "age_seconds": second, "idle_seconds": 0, "seconds_left": 9, "worker": 0,
        }))
    });
    Arc::new(Census { uptime_milliseconds: 1000 * second, flows: flows.into() })
}

/// A daemon under steady traffic, this long after its start.
fn sample(second: u64, name: &str) -> Sample {
    let uptime = 1000 * second;
    Sample {
        status: read(json!({
            "version": "1.2.3", "uptime_seconds": second, "workers": 1, "config": "fw.toml",
            "file_ignored": false,
            "needs_restart": [], "rules_loaded": 1200,
        })),
        workers: read(
            json!({"uptime_milliseconds": uptime, "flows": 2, "max_flows": 1000, "workers": [{
                "core": 3, "load_percent": 7, "busy_cycles": 40 * second, "cycles": 100 * second,
                "queue_depth": 5, "buckets": 128, "steals": 0, "rx_packets": 2000 * second,
                "rx_bytes": 250_000 * second, "handed_off": 0, "flows_opened": 6 * second, "alerts": second,
                "cycles_per_packet": [],
            }]}),
        ),
        ports: read(json!({"uptime_milliseconds": uptime, "ports": [{
            "name": name, "zone": "z", "device": "eth0", "addresses": [], "link_up": true,
            "counters": {
                "rx_packets": 2000 * second, "rx_bytes": 250_000 * second, "tx_packets": 10 * second,
                "tx_bytes": 1000 * second, "losses": [{"reason": "r", "frames": 3 * second, "meaning": ""}],
            },
        }]})),
        drops: read(json!({"received": 0, "dropped": 900 + 4 * second, "reasons": [
            {"reason": "no_flow", "packets": 900, "meaning": "Old news."},
            {"reason": "ips_rule", "packets": 4 * second, "meaning": "A rule says so, ".repeat(9)},
        ]})),
        flows: [census(second, name), census(second - 2, name)],
    }
}

fn screen([width, height]: [u16; 2], figures: &Figures, trouble: Option<&str>) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view::draw(frame, figures, trouble)).unwrap();
    let lines = terminal.backend().buffer().content.chunks(usize::from(width.max(1)));
    let lines = lines.map(|cells| String::from_iter(cells.iter().map(|cell| cell.symbol())));
    lines.map(|line| line.trim_end_matches([' ', '─']).to_owned() + "\n").collect()
}

fn steady(name: &str) -> Figures {
    Figures::between(Some(&sample(10, name)), &sample(12, name))
}

#[test]
fn it_shows_rates_and_puts_the_fastest_first() {
    let expected = "\
ngfwd 1.2.3, up 12s, 1,200 rules, 2 of 1,000 flows  (q quits)
each second: 2.0k packets, 2.0M bits, 6 new flows, 4 drops, 1 alerts
Workers
WORKER  LOAD             PACKETS/S  QUEUE  BUCKETS  STEALS/S  CORE
0        40% ||||        2.0k       5      128      0         3
Ports
PORT  LINK  RX BITS/S  TX BITS/S  LOST/S  RX PACKETS/S  TX PACKETS/S
wan   up    2.0M       8.0k       3       2.0k          10
Drops
REASON    PACKETS/S  IN ALL  MEANING
ips_rule  4          48      A rule says so, A rule says so, A rule says so, A r
no_flow   0          900     Old news.
Top flows
BITS/S  PROTO  CLIENT         SERVER             APP  BYTES  AGE  POLICY
1.0M    tcp    10.0.0.2:5002  [2001:db8::1]:443  tls  1.5M   12s  wan
1.0k    tcp    10.0.0.2:5001  [2001:db8::1]:443  tls  9.0M   12s  wan
";
    assert_eq!(screen([80, 16], &steady("wan"), None), expected);
}

#[test]
fn a_small_screen_says_what_it_leaves_out_and_no_size_is_too_small() {
    let text = screen([40, 14], &steady("wan"), None);
    assert!(text.contains("Drops, 1 of 2") && text.contains("Top flows, 1 of 2"), "{text}");
    assert!(text.ends_with("1.0M    tcp    10.0.0.2:5002\n"), "{text}");
    for size in [[0, 0], [1, 1], [3, 50], [200, 3], [9, 9]] {
        screen(size, &steady(&"long".repeat(20_000)), Some("gone"));
    }
}

#[test]
fn a_restarted_daemon_has_no_rates_yet_and_a_lost_one_is_not_shown_as_live() {
    let figures = Figures::between(Some(&sample(500, "wan")), &sample(2, "wan"));
    assert!(screen([80, 24], &figures, None).contains("each second: - packets, - bits"));
    let text = screen([80, 24], &steady("wan"), Some("cannot reach the daemon"));
    assert!(text.contains("NOT LIVE: cannot reach the daemon") && !text.contains("each second"));
}

#[test]
fn hostile_names_stay_text() {
    let text = screen([160, 24], &steady("\u{1b}[2J\u{202e}"), Some("\u{7}"));
    assert_eq!((text.matches(r"\u001b[2J\u202e").count(), text.matches(r"\u0007").count()), (3, 1));
}
