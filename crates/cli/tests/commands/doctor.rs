//! On whatever host runs the tests. The `host` crate's tests have the hosts that matter.

use serde_json::Value;

use crate::Desk;

const NULL_PORTS: &str =
    "ports.a = { vdev = 'net_null0', wire = 'b' }\nports.b.vdev = 'net_null1'\n";

#[test]
fn a_host_that_runs_the_tests_can_run_virtual_ports() {
    let desk = Desk::new();
    desk.write("fw.toml", NULL_PORTS);
    let text = desk.succeed("doctor --config fw.toml").stdout;
    assert!(text.ends_with("\nThis host can run fw.toml.\n"), "{text}");

    let report = desk.succeed("doctor --config fw.toml --json").stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!([&report["verdict"], &report["config"]], ["ready", "fw.toml"]);
    let findings = report["findings"].as_array().unwrap();
    for check in
        "hugepages iommu numa cores isolation smt governor turbo c-states simd crypto qat dlb"
            .split(' ')
    {
        assert!(findings.iter().any(|finding| finding["check"] == check), "{check}");
    }
}

#[test]
fn a_failure_is_status_1_and_its_text_is_escaped() {
    let desk = Desk::new();
    desk.write("\x1bfw.toml", NULL_PORTS.replace("vdev = 'net_null0'", "interface = 'no-such-0'"));
    let run = desk.run("doctor --config \x1bfw.toml");
    assert_eq!(run.code, Some(1));
    assert!(run.stdout.contains("(port \"a\") does not exist") && !run.stdout.contains('\x1b'));
    assert!(run.stdout.ends_with("cannot run \\u001bfw.toml until each failure is fixed.\n"));
    desk.fail("doctor --config none.toml", "cannot read none.toml");
}
