//! From each key of `[ips]` to its effect.

use ngfwd_lab::{CLIENT, SERVER, conversation, pcap};
use serde_json::{Value, json};

use crate::support::{ATTACK, ATTACK_SID, count};
use crate::{Desk, HARMLESS, outbound};

impl Desk {
    pub(crate) fn configure_ips(&self, keys: &str) {
        let config = ngfwd_lab::config("starter.rules".as_ref());
        self.write("fw.toml", config.replace("[ips]", &format!("[ips]\n{keys}")));
    }

    pub(crate) fn checked_rules(&self) -> Value {
        let report = self.succeed("check --config fw.toml --json").stdout;
        serde_json::from_str::<Value>(&report).unwrap()["rules"].take()
    }
}

const REPLAY: &str = "replay in.pcap --config fw.toml --eve eve.json";

#[test]
fn check_counts_the_rules_by_action() {
    let desk = Desk::new();
    let rule = |sid| {
        format!("alert ip any any -> any any (metadata:signature_severity Major; sid:{sid};)\n")
    };
    desk.write(
        "starter.rules",
        [rule(1), rule(2), rule(3), rule(4), "#".to_owned() + &rule(5)].concat(),
    );
    desk.write("disable.conf", "4\n77\n");
    desk.configure_ips(
        "profile = \"balanced\"\nalert = 1\nreject = [\"1:2\"]\nenable = 5\nfiles.disable = \"disable.conf\"",
    );
    let rules = desk.checked_rules();
    assert_eq!(rules["actions"], json!({"alert": 1, "drop": 2, "reject": 1, "pass": 0}));
    assert_eq!([&rules["loaded"], &rules["disabled"]], [4, 1]);
    let warning = json!({"file": "disable.conf", "line": 2, "message": "`77` matches no rule"});
    assert_eq!(rules["warnings"], json!([warning]));
}

#[test]
fn mistakes_in_tuning_are_placed() {
    let desk = Desk::new();
    desk.configure_ips("drop = [\n1,\n\"clas:x\"]");
    desk.fail("check --config fw.toml", "fw.toml:26: `clas:x` is not a selector");
    desk.configure_ips("strict = true\nfiles.threshold = \"t.config\"");
    desk.fail("check --config fw.toml", "cannot read t.config");
    desk.write("t.config", "\nrate_filter gen_id 1");
    desk.fail("check --config fw.toml", "t.config:2: line ignored: rate_filter");
    desk.write("in.pcap", pcap(1, &[]));
    desk.fail("replay in.pcap --config fw.toml --eve t.config", "is an input");
}

#[test]
fn ids_mode_and_exceptions_let_an_attack_through() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1001, ATTACK)));
    let except = |end| format!("exceptions = [{{ sid = {ATTACK_SID}, {end} = \"{SERVER}\" }}]");
    for (keys, alerted, drops) in [
        ("mode = \"ids\"".into(), true, 0),
        (except("source"), true, 1),
        (except("destination"), false, 0),
        (except("address"), false, 0),
    ] {
        desk.configure_ips(&keys);
        let summary = desk.succeed(REPLAY).stdout;
        let found = desk.events("alert").iter().any(|it| it["alert"]["signature_id"] == ATTACK_SID);
        assert_eq!((found, count(&summary, "ips_rule")), (alerted, drops), "{keys}");
    }
}

#[test]
fn a_limit_drops_or_passes_as_set_and_policy_holds_either_way() {
    let desk = Desk::new();
    let telnet = conversation((CLIENT, 7).into(), (SERVER, 23).into(), HARMLESS.as_bytes(), b"hi");
    desk.write("in.pcap", pcap(1, &[outbound(1000, HARMLESS), telnet].concat()));
    for (mode, action, is_dropped) in
        [("ips", "drop", true), ("ips", "pass", false), ("ids", "drop", false)]
    {
        desk.configure_ips(&format!(
            "mode = {mode:?}\nstream_depth = 8\non_limit.stream_depth = {action:?}"
        ));
        desk.succeed(&format!("{REPLAY} --write out.pcap"));
        let sent = crate::captures::frames_of(&desk.read("out.pcap"));
        let to_port = |port| sent.iter().filter(|frame| frame[36..38] == [0, port]).count();
        let asked = outbound(1000, HARMLESS).iter().filter(|it| it[36..38] == [0, 80]).count();
        assert_eq!((to_port(80) < asked, to_port(23)), (is_dropped, 0), "{mode} {action}");
    }
}

#[test]
fn the_dialect_flag_overrides_the_key_which_overrides_recognition() {
    let desk = Desk::new();
    desk.write(
        "starter.rules",
        "alert http (msg:\"a;b\"; http_uri; content:\"abc\", nocase; sid:1;)",
    );
    assert_eq!(desk.checked_rules()["loaded"], 1);
    desk.configure_ips("dialect = \"suricata\"");
    assert_eq!(desk.checked_rules()["loaded"], 0);
    assert!(desk.succeed("check --config fw.toml --dialect snort3").stdout.contains("1 loaded"));
    assert_eq!(desk.run("check --dialect snort3").code, Some(2));
}
