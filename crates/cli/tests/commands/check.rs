use std::fs;

use serde_json::{Value, json};

use crate::{Desk, support};

const ONE_GOOD_ONE_BAD: &str = "\
alert tcp any any -> any any (msg:\"good\"; content:\"abcdefgh\"; sid:1;)
alert tcp any any -> any any (msg:\"bad\"; no_such\x1bkeyword; sid:2;)
";

#[test]
fn every_shipped_configuration_is_valid_and_loads_all_its_rules() {
    let desk = Desk::new();
    let files = fs::read_dir(support::configs()).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|kind| kind == "toml")).collect();
    assert!(!files.is_empty());
    for file in files {
        let output = desk.command("check --json --config").arg(&file).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success() && report["ok"] == true, "{report}");
        assert!(report["rules"]["loaded"].as_u64() > Some(0));
        assert_eq!([&report["rules"]["rejected"], &report["config"]["warnings"]], [&json!([]); 2]);
    }
}

#[test]
fn a_rejected_rule_is_listed_and_the_rest_load() {
    let desk = Desk::new();
    desk.write("my.rules", ONE_GOOD_ONE_BAD);
    let text = desk.succeed("check --rules my.rules").stdout;
    assert!(text.starts_with("my.rules:2: sid 2 rejected: ") && !text.contains('\x1b'), "{text}");
    assert!(text.ends_with(
        "rules: 1 loaded, 1 rejected\nactions: 1 alert, 0 drop, 0 reject, 0 pass; 0 disabled\n"
    ));

    let report: Value =
        serde_json::from_str(&desk.succeed("check --rules my.rules --json").stdout).unwrap();
    let rejected = &report["rules"]["rejected"][0];
    assert_eq!(report["rules"]["loaded"], 1);
    assert_eq!(
        json!([rejected["sid"], rejected["file"], rejected["line"]]),
        json!([2, "my.rules", 2])
    );
    assert!(rejected["reason"].as_str().unwrap().contains("no_such"));
}

#[test]
fn strict_makes_a_rejected_rule_an_error() {
    let desk = Desk::new();
    desk.write("my.rules", ONE_GOOD_ONE_BAD);
    desk.write(
        "fw.toml",
        ngfwd_lab::config("my.rules".as_ref()).replace("[ips]", "[ips]\nstrict = true"),
    );
    assert!(desk.fail("check --config fw.toml", "strict").stdout.contains("sid 2 rejected"));
}

#[test]
fn a_mistake_in_the_configuration_is_placed() {
    let desk = Desk::new();
    desk.write("fw.toml", "[ports.a]\ninterfce = \"eth0\"\n");
    let message = r#"unknown key "interfce"; did you mean "interface"?"#;
    let run = desk.fail("check --config fw.toml --json", &format!("fw.toml:2:1: {message}"));
    let error = json!({"file": "fw.toml", "line": 2, "column": 1, "message": message});
    assert_eq!(
        serde_json::from_str::<Value>(&run.stdout).unwrap(),
        json!({"ok": false, "error": error})
    );
}

#[test]
fn missing_inputs_are_errors() {
    let desk = Desk::new();
    desk.fail("check --config none.toml", "cannot read none.toml");
    desk.fail("check --rules none.rules", "none.rules");
    assert_eq!(desk.run("check").code, Some(2));
}
