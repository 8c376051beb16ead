use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use ngfwd_config::{Config, Device};

use crate::Desk;

const WIRE: &str = "init --inside eth1 --outside eth2";
const IPV4: &str =
    "--inside-address 10.0.0.1/24 --outside-address 192.0.2.2/24 --gateway 192.0.2.1";
const IPV6: &str =
    "--inside-address 2001:db8:1::1/64 --outside-address 2001:db8::2/64 --gateway fe80::1";

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("ngfwd.toml")).unwrap()
}

#[test]
fn every_kind_passes_check_without_a_warning() {
    let desk = Desk::new();
    for devices in [WIRE, "init --inside 3d:00.0 --outside 0000:3d:00.1,rx_low_latency=1"] {
        for (routing, routes, nat) in
            [("", 0, 0), (IPV4, 1, 1), (IPV6, 1, 0), (&format!("{IPV4} {IPV6}"), 2, 1)]
        {
            desk.succeed(format!("{devices} --force {routing}").trim_end());
            assert_eq!(desk.succeed("check --config ngfwd.toml").stderr, "");
            let config = Config::load(&desk.0.path().join("ngfwd.toml")).unwrap();
            assert_eq!((config.gateways.len(), config.nat.len()), (routes, nat));
            assert_eq!(config.ports[0].device.pci_address().is_some(), devices != WIRE);
        }
    }
}

#[test]
fn the_settings_in_its_comments_are_valid() {
    let text = Desk::new().succeed(&format!("{WIRE} --output -")).stdout;
    let is_setting = |line: &&str| line.contains(" = ") || line.starts_with('[');
    let lines = text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let config = parse(&Vec::from_iter(lines).join("\n"));
    assert_eq!((config.dataplane.cores.len(), config.ips.sources.len()), (2, 1));
}

#[test]
fn nothing_is_replaced_unasked() {
    let desk = Desk::new();
    let before = desk.read("fw.toml");
    desk.fail(&format!("{WIRE} --output fw.toml"), "fw.toml exists");
    desk.fail("init --inside a --outside a --output fw.toml --force", "already uses this device");
    assert_eq!(desk.read("fw.toml"), before);

    symlink("elsewhere", desk.0.path().join("ngfwd.toml")).unwrap();
    desk.fail(WIRE, "ngfwd.toml exists");
    assert!(!desk.0.path().join("elsewhere").exists());

    desk.succeed(&format!("{WIRE} --output fw.toml --force"));
    assert_eq!(desk.read("fw.toml"), desk.succeed(&format!("{WIRE} --output -")).stdout.as_bytes());
}

#[test]
fn odd_names_stay_text() {
    let desk = Desk::new();
    for name in ["a\"b", "a\\", "'''#", "{x}\\u0041", "\"#\"", "é\u{202e}😀"] {
        let mut command = desk.command("init --force --outside eth2 --inside");
        assert!(command.arg(name).output().unwrap().status.success(), "{name:?}");
        let text = String::from_utf8(desk.read("ngfwd.toml")).unwrap();
        assert!(!text.contains('\u{202e}'));
        assert_eq!(parse(&text).ports[0].device, Device::Interface(name.into()));
    }
}

#[test]
fn what_would_not_forward_is_refused_and_nothing_is_written() {
    let desk = Desk::new();
    let with = |from: &str, to: &str| format!("{WIRE} {IPV4}").replace(from, to);
    desk.fail(&with("eth1", "a-name-of-16-bytes"), "at most 15 bytes");
    assert!(!desk.fail(&with("eth1", "\"\n\x1bc"), "control character").stderr.contains('\x1b'));
    desk.fail(&with("eth1", "3d:00"), "pci = \"3d:00\": ");
    desk.fail(&with("192.0.2.1", "10.0.0.254"), "not in the network of an --outside-address");
    desk.fail(&with("10.0.0.1/24", "192.0.2.9/25"), "overlaps");
    desk.fail(&with("10.0.0.1/24", "2001:db8::1/64"), "no --gateway of its IP version");
    desk.fail(&with("eth2", "eth2 --output none/fw.toml"), "cannot write none/fw.toml");
    for usage in [with(" --gateway 192.0.2.1", ""), with("/24", ""), "init --inside eth1".into()] {
        assert_eq!(desk.run(&usage).code, Some(2), "{usage}");
    }
    assert!(!fs::exists(desk.0.path().join("ngfwd.toml")).unwrap());
}
