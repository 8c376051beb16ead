//! `trace` asks the daemon, and leaves no mark on it.

use std::fs;
use std::path::Path;

use ngfwd_lab::{Daemon, Office, Server, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::gateway::{PUBLIC, REMOTE};
use crate::support::{BINARY, count, events};
use crate::{assert_downloads, wait_for_log};

/// Its first match is the only one to be logged.
const RULE: &str = r#"alert tcp any any -> any 80 (msg:"Once"; flags:S;
    threshold:type limit, track by_src, count 1, seconds 3600; sid:1;)"#;
const MORE: &str = "[ips]\nrules = 'once.rules'\n[log]\neve = 'eve.json'
    [[limits]]\nservice = 'tcp/80'\nconnections = 1\n";

#[test]
fn it_follows_what_is_in_force_and_changes_nothing() {
    let (office, folder) = (Office::new().unwrap(), TempDir::new().unwrap());
    Server::start(&office.remote).unwrap();
    fs::write(folder.path().join("once.rules"), RULE.replace('\n', "")).unwrap();
    let config = format!("{}{MORE}", include_str!("../office.toml"));
    let daemon =
        Daemon::start(&office.firewall, Path::new(BINARY), folder.path(), &config).unwrap();
    let command = format!("trace lan tcp 10.0.0.20 {REMOTE}:80");
    let trace = || {
        serde_json::from_str::<Value>(&daemon.ask(&format!("{command} --json")).unwrap()).unwrap()
    };

    wait_until("the first uplink is used", || trace()["egress"]["port"] == "wan").unwrap();
    for _ in 0..3 {
        let trace = trace();
        assert_eq!(trace["egress"]["connection"]["source"], PUBLIC);
        assert!(trace["steps"].as_array().unwrap().iter().any(|step| step["sid"] == 1), "{trace}");
    }
    // Neither the limit nor the threshold has been used up.
    assert_downloads(&office.client, REMOTE, 1000);
    assert!(daemon.ask(&command).unwrap().contains("to 203.0.113.1 at "));

    let earlier = daemon.log().matches(r#"port "wan": link down"#).count();
    office.provider.run("ip link set main down").unwrap();
    wait_for_log(&daemon, r#"port "wan": link down"#, earlier + 1);
    wait_until("the second uplink is used", || trace()["egress"]["port"] == "backup").unwrap();
    assert!(daemon.ask(&command).unwrap().contains("the one on line 27 is down"));

    // The second is blocked only once its destination has been translated.
    let inbound = format!("trace backup tcp {REMOTE} {PUBLIC}:8080");
    daemon.ask("block 10.0.0.0/24 --for 1h").unwrap();
    assert_eq!(trace()["reason"], "address_blocked");
    assert!(daemon.ask(&inbound).unwrap().contains("10.0.0.10 is blocked"));
    daemon.ask("unblock 10.0.0.0/24").unwrap();
    assert!(daemon.ask(&inbound).unwrap().ends_with(": allow\n"));

    daemon.edit(&config.replace("\"tcp/80\", \"tcp/5201", "\"tcp/5201")).unwrap();
    assert_eq!(trace()["verdict"], "allow");
    daemon.ask("reload").unwrap();
    assert_eq!(trace()["reason"], "policy_default");
    let error = daemon.ask("trace nowhere icmp 10.0.0.20 10.0.0.1").unwrap_err().to_string();
    assert!(error.contains("there is no port \"nowhere\""), "{error}");

    let summary = daemon.stop().unwrap();
    let counts = ["flows.opened", "line-37", "(no rule)"].map(|name| count(&summary, name));
    assert_eq!(counts, [1, 1, 0], "{summary}");
    assert_eq!(["alert", "flow"].map(|kind| events(folder.path(), kind).len()), [1, 1]);
}
