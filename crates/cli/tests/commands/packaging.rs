//! What goes into the package.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ngfwd_config::{Config, Device};

use crate::{Desk, support};

fn packaged(name: &str) -> PathBuf {
    support::configs().join("../packaging").join(name)
}

#[test]
fn the_installed_configuration_is_valid_and_names_no_real_device() {
    let (desk, file) = (Desk::new(), packaged("ngfwd.toml"));
    desk.write("installed.toml", fs::read(&file).unwrap());
    assert_eq!(desk.succeed("check --config installed.toml --rules starter.rules").stderr, "");
    for port in Config::load(&file).unwrap().ports {
        assert!(matches!(&port.device, Device::Vdev(name) if name.starts_with("net_ring")));
    }
}

#[test]
fn systemd_accepts_the_units_and_finds_them_confined() {
    let desk = Desk::new();
    let analyze = |arguments: &str| {
        let mut command = Command::new("systemd-analyze");
        let output = command.args(arguments.split(' ')).current_dir(&desk.0).output();
        let output = output.expect("run `cargo xtask test`, which installs systemd");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !complaint.contains("ngfwd"),
            "{arguments}: {complaint}"
        );
    };
    let units = ["ngfwd.service", "ngfwd-rules.service", "ngfwd-rules.timer"];
    for unit in units {
        let text = fs::read_to_string(packaged("systemd").join(unit)).unwrap();
        desk.write(unit, text.replace("/usr/bin/ngfwd", support::BINARY));
    }
    analyze(&format!("verify --man=no ./{}", units.join(" ./")));
    // An exposure of 2.5, out of 10.
    analyze("security --offline=yes --threshold=25 ./ngfwd.service ./ngfwd-rules.service");
}

#[test]
fn every_command_has_a_man_page_and_is_completed() {
    let desk = Desk::new();
    desk.succeed("manuals share");
    let read = |name: &str| String::from_utf8(desk.read(&format!("share/{name}"))).unwrap();
    let scripts = [
        "bash-completion/completions/ngfwd",
        "fish/vendor_completions.d/ngfwd.fish",
        "zsh/site-functions/_ngfwd",
    ];
    let help = desk.succeed("--help").stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    for command in listed.filter_map(|it| it.split_whitespace().next()).filter(|it| *it != "help") {
        assert!(read("man/man8/ngfwd.8").contains(&format!("ngfwd\\-{command}(8)")), "{command}");
        assert!(read(&format!("man/man8/ngfwd-{command}.8")).contains(".SH SYNOPSIS"));
        assert!(scripts.iter().all(|script| read(script).contains(command)), "{command}");
    }
    assert!(read("man/man8/ngfwd-rules-update.8").contains(r"\-\-config"));
    desk.fail("manuals fw.toml", "cannot write fw.toml/");
}
