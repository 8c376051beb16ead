//! Reloading, confirming and rolling back.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use ngfwd_lab::{Daemon, SERVER};
use serde_json::Value;

use crate::support::configs;
use crate::{Lab, wait_for_log, with_two_workers};

const NO_WEB: &str = "tcp/80";

fn usual() -> String {
    ngfwd_lab::config(&configs().join("rules"))
}

fn rejecting(service: &str) -> String {
    usual().replace("tcp/23", service)
}

fn complaint(daemon: &Daemon, line: &str) -> String {
    daemon.ask(line).expect_err("it succeeded").to_string()
}

impl Lab {
    fn reaches_the_web(&self) -> bool {
        self.network.client.enter(|| TcpStream::connect((SERVER, 80))).is_ok()
    }
}

#[test]
fn reloads_under_traffic_lose_no_packet_and_no_connection() {
    let lab = Lab::new();
    let (client, server) = (&lab.network.client, &lab.network.server);
    let rules = lab.folder.path().join("own.rules");
    let config = with_two_workers(ngfwd_lab::config(&rules));
    let write_rule = |sid: u32| {
        let rule = format!("drop ip any any -> any any (content:\"threat {sid}.\"; sid:{sid};)");
        fs::write(&rules, rule).unwrap();
    };
    write_rule(1);
    let daemon = lab.start_with(|_| config.clone());

    let listener = server.enter(|| TcpListener::bind((SERVER, 7))).unwrap();
    let mut near = client.enter(|| TcpStream::connect((SERVER, 7))).unwrap();
    let mut far = listener.accept().unwrap().0;
    let sender = client.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    let receiver = server.enter(|| UdpSocket::bind((SERVER, 7))).unwrap();
    receiver.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..u32::MAX).take_while(|_| !is_over.load(Relaxed)) {
                let (sent, mut got) = (number.to_be_bytes(), [[0; 4]; 2]);
                sender.send_to(&sent, (SERVER, 7)).unwrap();
                near.write_all(&sent).unwrap();
                receiver.recv(&mut got[0]).expect("a datagram was lost");
                far.read_exact(&mut got[1]).unwrap();
                assert_eq!(got, [sent; 2]);
            }
        });
        let answers = Vec::from_iter((2..=21).map(|sid| {
            write_rule(sid);
            daemon.edit(&config.replace("tcp/23", &format!("tcp/{}", 100 + sid))).unwrap();
            daemon.ask("reload")
        }));
        is_over.store(true, Relaxed);
        let last = answers.into_iter().map(Result::unwrap).next_back().unwrap();
        assert!(last.starts_with("revision 21 is in force\n"), "{last}");
        assert!(last.contains(r#"~ policy.no-telnet.service: "tcp/120" -> "tcp/121""#), "{last}");
        assert!(last.contains("1 added (1:21), 1 removed (1:20)"), "{last}");
    });
    near.write_all(b"threat 21.").unwrap();
    lab.wait_for_event(r#""signature_id":21"#);
    assert!(!daemon.stop().unwrap().contains("lost at ports"));
}

#[test]
fn a_refused_change_says_why_and_changes_nothing() {
    let lab = Lab::new();
    let daemon = lab.start();
    let closed = rejecting(NO_WEB);
    for (config, why) in [
        (closed.replace("\"allow\"", "\"alow\""), "ngfwd.toml:"),
        (closed.replace("configs/rules", "configs/missing"), "configs/missing"),
        (closed.replace("wan0", "wan1"), r#"the device of port "wan" has changed"#),
        (closed.replace("eve.json", "ngfwd.toml/eve.json"), "ngfwd.toml/eve.json"),
    ] {
        daemon.edit(&config).unwrap();
        let complaint = complaint(&daemon, "reload");
        assert!(
            complaint.contains(why) && complaint.contains("nothing was changed"),
            "{complaint}"
        );
        assert!(lab.reaches_the_web());
    }
    daemon.hang_up().unwrap();
    wait_for_log(&daemon, "reload refused", 5);
    assert!(daemon.ask("status").unwrap().contains("revision 1,"));
}

#[test]
fn a_signal_reloads_and_what_needs_a_restart_is_named() {
    let lab = Lab::new();
    let daemon = lab.start();
    daemon.edit(&(rejecting(NO_WEB) + "[flows]\nmax = 4096\n")).unwrap();
    daemon.hang_up().unwrap();
    wait_for_log(&daemon, "reloaded", 1);
    assert!(!lab.reaches_the_web());
    let notice = "needs a restart, and is not yet in force: flows.max";
    assert!(["status", "reload"].iter().all(|line| daemon.ask(line).unwrap().contains(notice)));
    daemon.edit(&usual()).unwrap();
    assert!(!daemon.ask("reload").unwrap().contains("restart"));
}

#[test]
fn a_change_on_trial_stays_only_if_it_is_confirmed() {
    let lab = Lab::new();
    let daemon = lab.start();
    assert!(complaint(&daemon, "confirm").contains("no change awaits"));
    daemon.edit(&rejecting(NO_WEB)).unwrap();
    daemon.ask("reload --confirm 1s").unwrap();
    wait_for_log(&daemon, "not confirmed in time", 1);
    assert!(complaint(&daemon, "confirm").contains("no change awaits"));
    assert!(lab.reaches_the_web());

    assert!(daemon.ask("reload --confirm 5m").unwrap().contains("or revision 1 comes back"));
    assert!(!lab.reaches_the_web());
    assert!(complaint(&daemon, "reload").contains("confirm it or roll back"));
    daemon.ask("confirm").unwrap();
    drop(daemon);
    let _daemon = lab.start_with(|_| rejecting(NO_WEB));
    assert!(!lab.reaches_the_web());
}

#[test]
fn a_crash_during_a_trial_brings_back_the_old_configuration() {
    let lab = Lab::new();
    let mut daemon = lab.start();
    daemon.edit(&rejecting(NO_WEB)).unwrap();
    daemon.ask("reload --confirm 5m").unwrap();
    for _ in 0..2 {
        drop(daemon);
        daemon = lab.start_with(|_| rejecting(NO_WEB));
        assert!(lab.reaches_the_web() && daemon.log().contains("starting with revision 1"));
    }
    drop(daemon);
    let _daemon = lab.start_with(|_| rejecting("tcp/80-81"));
    assert!(!lab.reaches_the_web());
}

#[test]
fn rollback_walks_back_through_the_history_and_outlasts_a_restart() {
    let lab = Lab::new();
    let daemon = lab.start();
    assert!(complaint(&daemon, "rollback").contains("no earlier configuration"));
    for service in ["tcp/24", NO_WEB] {
        daemon.edit(&rejecting(service)).unwrap();
        daemon.ask("reload").unwrap();
    }
    for (line, revision) in [("rollback", 2), ("rollback", 1), ("rollback 3", 3), ("rollback", 2)] {
        assert!(daemon.ask(line).unwrap().starts_with(&format!("revision {revision} is in force")));
        assert_eq!(lab.reaches_the_web(), revision != 3);
    }
    assert!(complaint(&daemon, "rollback 9").contains("no revision 9"));
    daemon.stop().unwrap();

    let daemon = lab.start_with(|_| rejecting(NO_WEB));
    daemon.ask("reload --rules-only").unwrap();
    assert!(lab.reaches_the_web());
    let history: Value = serde_json::from_str(&daemon.ask("history --json").unwrap()).unwrap();
    let running = history["revisions"].as_array().unwrap().iter().map(|it| it["running"] == true);
    assert_eq!(Vec::from_iter(running), [false, true, false]);
}

#[test]
fn what_the_history_cannot_undo_is_said_and_what_is_ignored_is_shown() {
    let lab = Lab::new();
    let [rules, moved] = ["own.rules", "moved.rules"].map(|name| lab.folder.path().join(name));
    let write_rule =
        |sid| fs::write(&rules, format!("drop tcp any any -> any 7 (sid:{sid};)")).unwrap();
    write_rule(1);
    let config = ngfwd_lab::config(&rules);
    let daemon = lab.start_with(|_| config.clone());
    write_rule(2);
    let trial = daemon.command("reload --confirm 5m").output().unwrap();
    assert!(String::from_utf8_lossy(&trial.stderr).contains("restore the files"));
    daemon.ask("rollback").unwrap();
    daemon.ask("reload").unwrap();
    assert!(complaint(&daemon, "rollback").contains("the last change was to rule files"));

    fs::rename(&rules, &moved).unwrap();
    daemon.edit(&ngfwd_lab::config(&moved)).unwrap();
    assert!(complaint(&daemon, "reload --confirm 5m").contains("would not start"));
    fs::copy(&moved, &rules).unwrap();
    daemon.ask("reload --confirm 5m").unwrap();
    daemon.ask("rollback").unwrap();
    assert!(daemon.ask("status").unwrap().contains("the next reload would apply it"));
    assert!(daemon.ask("show policy").unwrap().contains("history/1.toml"));

    let mut curl = lab.network.firewall.curl(30, "http://ngfwd/v1/reload?confirm_seconds=60");
    curl.args(["-X", "POST", "--unix-socket"]).arg(lab.folder.path().join("control.sock"));
    assert!(String::from_utf8_lossy(&curl.output().unwrap().stdout).contains("no query"));
    daemon.ask("reload").unwrap();
    assert!(!daemon.ask("status").unwrap().contains("next reload"));
}

#[test]
fn any_http_client_in_the_sockets_group_can_use_the_api() {
    let lab = Lab::new();
    let daemon = lab.start();
    let socket = lab.folder.path().join("control.sock");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o660);
    let call = |path: &str, more: &[&str]| -> Value {
        let mut curl = lab.network.firewall.curl(60, &format!("http://ngfwd{path}"));
        let output = curl.arg("--unix-socket").arg(&socket).args(more).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    };
    assert!(call("/v1/openapi.json", &[])["paths"]["/v1/reload"]["post"].is_object());
    assert_eq!(call("/v1/reload", &["--request", "POST"])["revision"], 1);
    for (path, more, why) in [
        ("/v2/status", &[][..], "Not Found"),
        ("/v1/reload", &["--json", r#"{"confirm": 5}"#], "unknown field `confirm`"),
        ("/v1/reload", &["--data", r#"{"confirm_seconds": 5}"#], "application/json"),
    ] {
        assert!(call(path, more)["error"].as_str().unwrap().contains(why), "{why}");
    }
    daemon.stop().unwrap();
    assert!(!socket.exists());
}
