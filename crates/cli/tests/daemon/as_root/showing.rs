//! `ngfwd show`, about traffic that has really crossed.

use std::fs;
use std::io::Write;
use std::net::UdpSocket;

use ngfwd_lab::{CLIENT, Daemon, SERVER, SERVER6, wait_until};
use serde_json::{Value, json};

use crate::gateway::{self, PUBLIC, REMOTE, connect};
use crate::support::ATTACK;
use crate::{Lab, with_balance, with_two_workers};

pub(super) fn ask(daemon: &Daemon, line: &str) -> Value {
    serde_json::from_str(&daemon.ask(&format!("{line} --json")).unwrap()).unwrap()
}

pub(super) fn wait_for_drop(daemon: &Daemon, reason: &str) {
    let count =
        || ask(daemon, &format!("show drops --reason {reason}"))["reasons"][0]["packets"].take();
    wait_until(reason, || count() != 0).unwrap();
}

/// One field of each row.
fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row.pointer(field).unwrap().clone()).collect()
}

#[test]
fn each_filter_picks_its_flows_and_a_wrong_word_is_refused() {
    let lab = Lab::new();
    let (client, daemon) = (&lab.network.client, lab.start_with(with_two_workers));
    let mut web = connect(client, &SERVER.to_string(), 80);
    web.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n").unwrap();
    let socket = client.enter(|| UdpSocket::bind("[::]:4000")).unwrap();
    socket.send_to(b"x", (SERVER6, 9)).unwrap();
    let matched = |filter: &str| ask(&daemon, &format!("show flows {filter}"))["matched"].take();
    wait_until("both are seen", || matched("--app-proto http") == 1 && matched("--port 9") == 1)
        .unwrap();

    let flows = ask(&daemon, "show flows --sort oldest")["flows"].take();
    assert_eq!(column(&flows, "/client/port"), json!([web.local_addr().unwrap().port(), 4000]));
    for (filter, count) in [
        ("--address 192.0.2.0/24", 1),
        ("--address ::ffff:192.0.2.80", 1),
        ("--source 192.0.2.80", 0),
        ("--destination 2001:db8::80", 1),
        ("--protocol udp --port 4000", 1),
        ("--protocol 6 --port 4000", 0),
        ("--zone outside --via lan --policy outbound --active-within 600", 2),
        ("--policy no-telnet", 0),
        ("--state established", 1),
        (&*format!("--id {}", flows[0]["id"]), 1),
    ] {
        assert_eq!(matched(filter), count, "{filter}");
    }
    for (line, complaint) in [
        ("flows --zone insde", r#"there is no zone "insde", only inside, outside"#),
        ("flows --address 192.0.2.1/24", "host bits"),
        ("flows --protocol tpc", "not a protocol"),
        ("flows --limit 50001", "0 to 50000"),
        ("drops --reason none", "there is no reason"),
    ] {
        let error = daemon.ask(&format!("show {line}")).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    let table = daemon.ask("show flows --limit 1").unwrap();
    assert!(
        table.contains("192.0.2.80:80") && table.contains("cut short: 1 of 2 flows"),
        "{table}"
    );

    let mut curl = client.curl(30, "http://ngfwd/v1/flows?limit=1&adress=192.0.2.1");
    let answer = curl.arg("--unix-socket").arg(lab.folder.path().join("control.sock")).output();
    assert!(String::from_utf8(answer.unwrap().stdout).unwrap().contains("unknown field `adress`"));
}

#[test]
fn the_largest_of_many_flows_is_found_under_any_balance() {
    // More than can be on their way to the control thread at once.
    const FLOWS: u16 = 10_000;
    for balance in ["steal", "static", "eventdev"] {
        let lab = Lab::new();
        let daemon = lab.start_with(|config| {
            with_balance(balance)(config) + "[flows.timeouts]\nudp_opening = \"1h\"\n"
        });
        lab.assert_downloads(&SERVER.to_string(), 10);
        let socket = lab.network.client.enter(|| UdpSocket::bind((CLIENT, 0))).unwrap();
        let count = || ask(&daemon, "show flows --protocol udp --limit 0")["matched"].take();
        for last in (500..=FLOWS).step_by(500) {
            wait_until("a batch has crossed", || {
                for port in last - 499..=last {
                    let length = if port == 7777 { 1400 } else { 1 };
                    socket.send_to(&vec![0; length], (SERVER, port)).unwrap();
                }
                count() == last
            })
            .unwrap();
        }
        let largest = ask(&daemon, "show flows --protocol udp --limit 1");
        assert_eq!(column(&largest["flows"], "/server/port"), json!([7777]));
        let all = ask(&daemon, "show flows --protocol udp --limit 50000");
        assert_eq!(all["flows"].as_array().unwrap().len(), usize::from(FLOWS));
        assert_eq!(ask(&daemon, "kill --protocol udp")["matched"], FLOWS);
        assert_eq!(count(), 0);
    }
}

#[test]
fn ports_workers_policy_and_drops_count_what_crossed() {
    let lab = Lab::new();
    let daemon = lab.start_with(with_two_workers);
    lab.assert_downloads(&SERVER.to_string(), 1_000_000);
    lab.network.client.curl(30, &format!("http://{SERVER}:23/")).output().unwrap();
    wait_for_drop(&daemon, "policy_reject");
    assert!(daemon.ask("show drops").unwrap().contains("A policy rule says reject."));

    let ports = || ask(&daemon, "show ports")["ports"].take();
    let count = |port: usize, way| ports()[port]["counters"][way].as_u64().unwrap();
    wait_until("it is counted", || count(0, "tx_bytes").min(count(1, "rx_bytes")) > 1_000_000)
        .unwrap();
    assert!(count(0, "rx_bytes").max(count(1, "tx_bytes")) < 500_000);
    // Linux merges them, but a cable would have carried these.
    assert!(count(1, "rx_packets") > 1_000_000 / 1500);

    let workers = ask(&daemon, "show workers")["workers"].take();
    assert_eq!(column(&workers, "/core"), json!(crate::two_cores()));
    assert!(daemon.ask("show workers").unwrap().contains("###"));

    let policy = ask(&daemon, "show policy")["rules"].take();
    assert_eq!(column(&policy, "/hits"), json!([1, 1]));
    assert_eq!(column(&policy, "/line"), json!([12, 17]));
    assert_eq!(policy[0]["service"]["first"], json!(["tcp/23"]));
    assert_eq!(
        column(&ask(&daemon, "show policy --port 80")["rules"], "/name"),
        json!(["outbound"])
    );
    assert_eq!(ask(&daemon, "show policy --unused")["matched"], 0);

    assert_eq!(column(&ports(), "/link_up"), json!([true, true]));
    lab.network.server.run("ip link set eth0 down").unwrap();
    wait_until("the link is down", || ports()[1]["link_up"] == false).unwrap();
}

#[test]
fn a_gateway_shows_its_translations_routes_and_neighbours() {
    let (office, daemon, _folder) = gateway::office(with_two_workers);
    let _open = [connect(&office.client, REMOTE, 80), connect(&office.remote, PUBLIC, 8080)];
    let nat = ask(&daemon, &format!("show nat --address {PUBLIC} --sort oldest"));
    assert_eq!(nat["flows"][0]["client"]["address"], "10.0.0.20");
    assert_eq!(nat["flows"][0]["client"]["translated"]["address"], PUBLIC);
    assert_eq!(nat["flows"][1]["server"]["translated"], json!({"address": PUBLIC, "port": 8080}));
    assert_eq!(nat["rules"][3]["action"], "forward to 10.0.0.10:80");
    assert!(daemon.ask("show nat").unwrap().contains("10.0.0.10:80   203.0.113.2:8080"));

    let routes = || ask(&daemon, "show routes --address 10.0.0.7")["routes"].take();
    assert_eq!(column(&routes(), "/via"), json!(["lan", "wan", "backup"]));
    let neighbors =
        ask(&daemon, "show neighbors --via lan --address 10.0.0.20")["neighbors"].take();
    let mac = neighbors[0]["mac"].as_str().unwrap();
    assert!(office.client.run("ip link show eth0").unwrap().contains(mac));

    office.provider.run("ip link set main down").unwrap();
    let states = json!(["up", "no_link", "up"]);
    wait_until("the route is down", || column(&routes(), "/state") == states).unwrap();
}

#[test]
fn rules_are_counted_across_reloads_and_hostile_text_stays_text() {
    const HOSTILE: &str = "\u{1b}[2J\u{9b}\u{202e}";
    let lab = Lab::new();
    let file = lab.folder.path().join(format!("{HOSTILE}\n.rules"));
    let rules = format!(
        "alert http any any -> any any (msg:\"{HOSTILE}\"; http.uri; content:\"passwd\"; sid:1;)\n\
         alert tcp any any -> any any (no{HOSTILE}such; sid:2;)\n\
         drop udp any any -> any 7 (msg:\"Idle\"; sid:3;)\n"
    );
    fs::write(&file, &rules).unwrap();
    let config = ngfwd_lab::config(lab.folder.path()).replace("eve = ", "# eve = ");
    let daemon = lab.start_with(|_| config);
    let mut web = connect(&lab.network.client, &SERVER.to_string(), 80);
    web.write_all(ATTACK.replace("shop", HOSTILE).as_bytes()).unwrap();
    wait_until("it matches", || ask(&daemon, "show rules --matching")["matched"] == 1).unwrap();
    fs::write(&file, rules.replace("Idle", "Still idle")).unwrap();
    daemon.ask("reload").unwrap();

    let shown = ask(&daemon, "show rules");
    assert_eq!(shown["totals"], json!({"loaded": 2, "rejected": 1, "matching": 1}));
    assert_eq!(column(&shown["rules"], "/matches"), json!([1, 0]));
    assert_eq!(
        (&shown["rules"][0]["message"], &shown["rejected"][0]["line"]),
        (&json!(HOSTILE), &json!(2))
    );
    for (filter, loaded, rejected) in
        [("--sid 2", 0, 1), ("--search STILL", 1, 0), ("--action drop", 1, 0), ("--rejected", 0, 1)]
    {
        let found = ask(&daemon, &format!("show rules {filter}"));
        assert_eq!([&found["matched"], &found["rejected_matched"]], [loaded, rejected], "{filter}");
    }

    daemon.ask(&format!("block 198.51.100.1 --for 1h --note {HOSTILE}")).unwrap();
    let lines = ["rules", "rules --json", "blocks", "blocks --json", "flows", "flows --json"];
    let mut texts = Vec::from(lines.map(|line| daemon.ask(&format!("show {line}")).unwrap()));
    texts.push(daemon.ask(&format!("show flows --zone {HOSTILE}")).unwrap_err().to_string());
    assert!(texts[..4].iter().all(|text| text.contains(r"\u001b[2J\u009b\u202e")));
    assert_eq!(texts[0].lines().count(), 8, "{}", texts[0]);
    for text in texts {
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}
