//! Sessions across a stop and a start.

use std::fs;

use ngfwd_lab::{Daemon, wait_until};

use crate::nodes::{MASQUERADE, Nodes, OUTBOUND, STATIC_ROUTES, show};
use crate::{wait_for_log, with_balance, with_two_workers};

fn config() -> String {
    [&Nodes::ports(1, [""; 2]), STATIC_ROUTES, MASQUERADE, OUTBOUND].concat()
}

fn started() -> (Nodes, Daemon) {
    let nodes = Nodes::new(1);
    nodes.send_by("10.1.0.11");
    let daemon = nodes.start(1, &config());
    (nodes, daemon)
}

#[test]
fn a_translated_download_goes_on_under_any_workers_and_is_still_inspected() {
    let (nodes, mut daemon) = started();
    let (download, doomed) = (nodes.download(), nodes.download());
    assert_eq!(download.client.ip().to_string(), "203.0.113.11");
    daemon.ask("bind 10.0.0.20 --user ada --group staff --for 1h").unwrap();
    daemon.ask("block 192.0.2.99 --for 1h --note scanner").unwrap();
    for next in [with_two_workers(config()), with_balance("eventdev")(config()), config()] {
        assert!(daemon.stop().unwrap().contains("saved 2 flows"));
        daemon = nodes.start(1, &next);
        wait_for_log(&daemon, "restored 2 flows", 1);
        download.wait_for_more().unwrap();
    }
    assert!(!nodes.folder_of(1).join("state/sessions").exists());
    assert_eq!(show(&daemon, "users")["bindings"][0]["groups"][0], "staff");
    assert_eq!(show(&daemon, "blocks")["blocks"][0]["note"], "scanner");
    assert_eq!(show(&daemon, "flows")["flows"][0]["app"], "http");

    doomed.wait_for_more().unwrap();
    doomed.say("some forbidden words").unwrap();
    wait_until("the rule drops it", || daemon.ask("show drops").unwrap().contains("ips_rule"))
        .unwrap();
    eprintln!("the longest silence: {:?}", download.finish().unwrap());
}

#[test]
fn saved_flows_are_judged_by_the_new_policy_and_need_their_address() {
    let (nodes, daemon) = started();
    let download = nodes.download();
    daemon.stop().unwrap();
    let daemon = nodes.start(1, &config().replace("'allow'", "'drop'"));
    wait_until("policy drops it", || daemon.ask("show drops").unwrap().contains("policy_drop"))
        .unwrap();
    assert_eq!(show(&daemon, "flows")["flows"][0]["treatment"], "deny");

    daemon.stop().unwrap();
    let daemon = nodes.start(1, &config());
    download.wait_for_more().unwrap();
    daemon.stop().unwrap();
    let daemon = nodes.start(1, &config().replace("203.0.113.11", "203.0.113.12"));
    wait_for_log(&daemon, "restored 0 flows", 1);
}

#[test]
fn a_damaged_stale_or_newer_file_is_set_aside() {
    let (nodes, daemon) = started();
    daemon.stop().unwrap();
    let file = nodes.folder_of(1).join("state/sessions");
    let changed = |at: usize| {
        let mut bytes = fs::read(&file).unwrap();
        bytes[at] ^= 2;
        bytes
    };
    let long_ago = include_bytes!("../../../../control/src/state/format-1.bin").to_vec();
    for (bytes, why) in
        [(changed(20), "checksum is wrong"), (changed(12), "format 3"), (long_ago, "stale")]
    {
        fs::write(&file, &bytes).unwrap();
        let daemon = nodes.start(1, &config());
        wait_for_log(&daemon, why, 1);
        assert_eq!(fs::read(file.with_extension("rejected")).unwrap(), bytes);
        nodes.download().finish().unwrap();
    }
}
