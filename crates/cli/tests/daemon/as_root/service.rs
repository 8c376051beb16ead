//! The daemon as systemd runs it.

use std::fs::File;
use std::io::ErrorKind::WouldBlock;
use std::os::unix::fs::chown;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use ngfwd_lab::{Daemon, Frozen, Office, SERVER, Server, wait_until};
use tempfile::TempDir;

use crate::gateway::REMOTE;
use crate::support::{BINARY, configs};
use crate::{Lab, assert_downloads, two_cores, with_two_workers};

const UNIT: &str = include_str!("../../../../../packaging/systemd/ngfwd.service");
const FED: &str = "WATCHDOG=1";

/// Stands in for systemd.
struct Manager(UnixDatagram);

impl Manager {
    fn new(lab: &Lab) -> Self {
        let (host, path) = (&lab.network.firewall, lab.folder.path().join("notify"));
        host.tune("unix/max_dgram_qlen", "10000").unwrap();
        Self(host.enter(|| UnixDatagram::bind(path)).unwrap())
    }

    fn start(&self, lab: &Lab, config: &str) -> Daemon {
        let mut command = lab.network.firewall.command(BINARY);
        command.env("NOTIFY_SOCKET", lab.folder.path().join("notify"));
        command.env("WATCHDOG_USEC", "400000");
        Daemon::start_by(command, Path::new(BINARY), lab.folder.path(), config).unwrap()
    }

    /// What has come since the last call.
    fn news(&self) -> String {
        self.0.set_nonblocking(true).unwrap();
        let (mut news, mut buffer) = (String::new(), [0; 256]);
        loop {
            match self.0.recv(&mut buffer) {
                Err(error) if error.kind() == WouldBlock => return news,
                length => news += str::from_utf8(&buffer[..length.unwrap()]).unwrap(),
            }
        }
    }

    /// Returns all that came meanwhile.
    fn wait_for(&self, text: &str, times: usize) -> String {
        let mut heard = String::new();
        let has_come = || {
            heard += &self.news();
            heard.matches(text).count() >= times
        };
        wait_until(text, has_come).unwrap();
        heard
    }
}

/// Whoever loads the rules from such a pipe waits until it has been opened and closed again.
fn pipe(lab: &Lab) -> PathBuf {
    let path = lab.folder.path().join("slow.rules");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}

#[test]
fn it_is_ready_only_once_it_enforces_and_says_when_it_stops() {
    let lab = Lab::new();
    let (manager, rules) = (Manager::new(&lab), pipe(&lab));
    let daemon = thread::scope(|scope| {
        scope.spawn(|| {
            let _loading = File::options().write(true).open(&rules).unwrap();
            assert_eq!(manager.news(), "");
        });
        manager.start(&lab, &ngfwd_lab::config(&rules))
    });
    assert!(manager.wait_for("READY=1", 1).starts_with("READY=1\nSTATUS=forwarding\n"));

    let refused = lab.network.client.curl(30, &format!("http://{SERVER}:23/")).output().unwrap();
    const COULD_NOT_CONNECT: i32 = 7;
    assert_eq!(refused.status.code(), Some(COULD_NOT_CONNECT));
    assert!(!manager.news().contains("STOPPING"));
    daemon.stop().unwrap();
    assert!(manager.news().ends_with("STOPPING=1\nSTATUS=stopping\n"));
}

#[test]
fn the_watchdog_is_fed_by_idle_workers_and_not_while_any_is_stuck() {
    let lab = Lab::new();
    let manager = Manager::new(&lab);
    let daemon =
        manager.start(&lab, &with_two_workers(ngfwd_lab::config(&configs().join("rules"))));
    for (worker, core) in two_cores().into_iter().enumerate() {
        let mut heard = manager.wait_for(FED, 3);
        let frozen = Frozen::new(daemon.id(), &format!("ngfwd-core{core}")).unwrap();
        wait_until("the worker is named, and the watchdog goes hungry", || {
            heard += &manager.news();
            heard.ends_with(&format!("STATUS=worker {worker} is stuck\n"))
        })
        .unwrap();
        let uptime = || daemon.ask("status").unwrap().lines().next().map(String::from);
        for _ in 0..2 {
            let before = uptime();
            wait_until("the control thread lives through a second", || uptime() != before).unwrap();
        }
        // On a busy machine it may have been named just before the freeze, and moved on once.
        let since = manager.news();
        assert!(since.matches(FED).count() <= 1, "{since}");
        drop(frozen);
        manager.wait_for("STATUS=forwarding", 1);
    }
}

#[test]
fn a_long_reload_does_not_starve_the_watchdog() {
    let lab = Lab::new();
    let (manager, rules) = (Manager::new(&lab), pipe(&lab));
    let daemon = manager.start(&lab, &ngfwd_lab::config(&configs().join("rules")));
    daemon.edit(&ngfwd_lab::config(&rules)).unwrap();
    let mut reload = daemon.command("reload").stdout(Stdio::null()).spawn().unwrap();
    let loading = File::options().write(true).open(&rules).unwrap();
    manager.news();
    manager.wait_for(FED, 10);
    assert!(reload.try_wait().unwrap().is_none());
    drop(loading);
    assert!(reload.wait().unwrap().success());
}

#[test]
fn the_units_capabilities_are_enough_and_each_is_needed() {
    const NOBODY: u32 = 65534;
    let listed = UNIT.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    assert!(UNIT.contains(&format!("\nCapabilityBoundingSet={listed}\n")));
    let office = Office::new().expect("run `cargo xtask test`, which asks for root");
    let _server = Server::start(&office.remote).unwrap();

    let start_without = |missing: &str| {
        let folder = TempDir::new().unwrap();
        chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        let kept = listed.split(' ').filter(|name| *name != missing);
        let set: String = kept.map(|name| name.replace("CAP_", ",+").to_lowercase()).collect();
        let mut command = office.firewall.command("prlimit");
        // The limit on locked memory that systemd gives a service.
        command.args(["--memlock=8388608", "setpriv", "--no-new-privs", "--clear-groups"]);
        command.args(["reuid", "regid"].map(|id| format!("--{id}={NOBODY}")));
        command.args(
            ["bounding-set", "inh-caps", "ambient-caps"].map(|it| format!("--{it}=-all{set}")),
        );
        command.args(["--pdeathsig=keep", BINARY]).env("RUNTIME_DIRECTORY", folder.path());
        let config = include_str!("../office.toml");
        Daemon::start_by(command, Path::new(BINARY), folder.path(), config).map(|it| (it, folder))
    };
    for name in listed.split(' ') {
        let error = start_without(name).err().expect(name).to_string();
        assert!(error.contains("error: port \"lan\""), "without {name}: {error}");
    }
    let (daemon, _folder) = start_without("").unwrap();
    assert_downloads(&office.client, REMOTE, 100_000);
    daemon.ask("reload").unwrap();
    daemon.stop().unwrap();
}
