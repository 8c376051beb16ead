//! Everything at once, round after round: mixed traffic, floods, reloads, rekeys, link flaps, a
//! full log disk and a memory cap. `cargo xtask soak` runs it for long, on a release build.

mod abuse;
mod traffic;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use ngfwd_lab::{Daemon, Server};

use self::traffic::Echo;
use crate::secure;
use crate::sites::{Keying, Sites, shown, wait_for_state};
use crate::support::{BINARY, configs, count};

const ROUTER: &str = "203.0.113.1";
const WAN_MAC: [u8; 6] = [2, 0, 0, 0, 0xa, 2];
const LEAST_ROUNDS: usize = 4;

/// The western daemon is the one on trial. The router also serves its clients, through NAT.
struct Soak {
    /// First, so that on a failure they print their logs before their folders go.
    west: Daemon,
    east: Daemon,
    sites: Sites,
    web: secure::Sites,
    config: String,
    /// Odd while a link is down.
    flaps: AtomicUsize,
}

impl Soak {
    fn start() -> Self {
        let binary = env::var_os("NGFWD_SOAK_BINARY").map_or(BINARY.into(), PathBuf::from);
        let (sites, mut rules) =
            (Sites::new(), vec![configs().join("rules"), "local.rules".into()]);
        rules.extend(env::var_os("NGFWD_SOAK_RULES").map(PathBuf::from));
        let web = secure::Sites::on(&sites.router);
        Server::start(&sites.router).unwrap();
        let tls = secure::settings("[[tls.decrypt]]\nservice = 'tcp/443'")
            .replace("= 'ca/", &format!("= '{}/", web.path("ca").display()))
            .replace("= 'root/", &format!("= '{}/", web.path("root").display()));
        let config = (sites.west.config(Keying::Ike))
            .replace("psk_file", "lifetime = '8s', child_lifetime = '5s', psk_file")
            .replace("'wan0'", "'wan0'\nmac = '02:00:00:00:0a:02'")
            + &format!(
                "[[nat]]\nto = 'wan'\nmasquerade = true
                [flows]\nmax = 1024\ntimeouts = {{ tcp_opening = 5, tcp_closed = 1, udp_opening = 5 }}
                [ips]\nrules = {rules:?}\nmemory = '16MiB'
                [log]\neve = 'logs/eve.json'\nevents = ['alert', 'drop', 'flow', 'http', 'tls']{tls}"
            );

        let folder = sites.west.folder.path();
        fs::create_dir(folder.join("logs")).unwrap();
        write_rule(folder, 0);
        let mut command = sites.west.firewall.command("unshare");
        let script = r#"mount -t tmpfs -o size=256k logs "$0" && exec "$@""#;
        command.args(["--mount", "sh", "-c", script]).arg(folder.join("logs")).arg(&binary);
        let west = Daemon::start_by(command, &binary, folder, &config).unwrap();
        let (east, far) = (&sites.east, sites.east.config(Keying::Ike));
        let east = Daemon::start(&east.firewall, &binary, east.folder.path(), &far).unwrap();
        wait_for_state(&west, "main", "up");
        Self { west, east, sites, web, config, flaps: AtomicUsize::new(0) }
    }

    /// Summed over its labels.
    fn metric(&self, name: &str) -> u64 {
        let page = self.sites.metrics();
        let rows = page.lines().filter(|line| line.starts_with(&format!("ngfwd_{name}")));
        let values = rows.map(|row| row.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64);
        values.reduce(|a, b| a + b).unwrap_or_else(|| panic!("no {name} in:\n{page}"))
    }

    fn reload(&self, round: usize) {
        write_rule(self.sites.west.folder.path(), round);
        let rule = format!("[[policy]]\nservice = 'tcp/{}'\naction = 'drop'\n", 9000 + round % 2);
        self.west.edit(&format!("{rule}{}", self.config)).unwrap();
        self.west.ask("reload").unwrap();
    }

    /// The disk is the daemon's own, and fills again within a round.
    fn empty_the_log(&self) {
        let log = self.sites.west.folder.path().join("logs/eve.json");
        fs::write(format!("/proc/{}/root{}", self.west.id(), log.display()), "").unwrap();
    }

    fn resident_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.west.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
    }
}

fn write_rule(folder: &Path, round: usize) {
    let rule = format!(r#"alert tcp any any -> any any (content:"round {round} only"; sid:9;)"#);
    fs::write(folder.join("local.rules"), rule).unwrap();
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn nothing_leaks_and_every_packet_is_accounted_for() {
    let minutes = env::var("NGFWD_SOAK_MINUTES").map_or(0, |it| it.parse().unwrap());
    let soak = Soak::start();
    let (mut echo, mut resident) = (Echo::open(&soak), Vec::new());
    let (end, is_over) =
        (Instant::now() + Duration::from_secs(60 * minutes), AtomicBool::new(false));
    let transfers = thread::scope(|scope| {
        let clients = traffic::KINDS.map(|kind| {
            let (soak, is_over) = (&soak, &is_over);
            scope.spawn(move || traffic::repeat(kind, soak, is_over))
        });
        let stop = StopOnDrop(&is_over);
        while resident.len() < LEAST_ROUNDS || Instant::now() < end {
            assert!(!clients.iter().any(|it| it.is_finished()), "a client has failed");
            let round = resident.len();
            abuse::flood(&soak, round);
            soak.reload(round);
            abuse::flap(&soak, round);
            abuse::exhaust_memory(&soak, || echo.assert_works());
            soak.empty_the_log();
            thread::sleep(Duration::from_secs(minutes.min(5)));
            resident.push(soak.resident_mib());
        }
        drop(stop);
        clients.map(|client| client.join().unwrap())
    });
    echo.assert_works();

    let (tunnel, unwritten) = (shown(&soak.west, "main"), soak.metric("events_unwritten_total"));
    let (dropped_while_up, log) = (soak.metric("drops_total"), soak.west.stop().unwrap());
    soak.east.stop().unwrap();
    let summary = &log[log.rfind("\nrules  ").unwrap()..];
    println!("{summary}\ntransfers: {transfers:?}\ntunnel: {tunnel}\nMiB by round: {resident:?}");

    let line = summary.lines().find(|it| it.starts_with("packets ")).unwrap().replace(',', "");
    let numbers = Vec::from_iter(line.split(' ').filter_map(|it| it.parse::<u64>().ok()));
    let [received, sent, dropped] = numbers[..] else { panic!("{line}") };
    let [injected, consumed] =
        ["packets.injected", "packets.consumed"].map(|it| count(summary, it));
    assert_eq!(received + injected, sent + dropped + consumed);
    assert!((1..=dropped).contains(&dropped_while_up) && count(summary, "faults") == 0);
    assert!(summary.contains("buffers  0 still in use"));
    for name in [
        "flows.evicted",
        "syn_cookie",
        "fragment_limit",
        "unknown_spi",
        "ips_rule",
        "tls.decrypted",
    ] {
        assert!(count(summary, name) > 0, "nothing came to {name}");
    }
    assert!(unwritten > 0 && log.contains("No space left on device"), "the disk never filled");
    assert!(transfers.iter().all(|&it| it > 0));
    assert!(["child_rekeys", "ike_rekeys"].iter().all(|it| tunnel["ipsec"][it].as_u64() > Some(0)));

    // The first quarter is for pools to fill. Reloads move the peaks, but only a leak lifts the troughs.
    let quarters = resident.rchunks(resident.len() / 4);
    let troughs = Vec::from_iter(quarters.map(|it| *it.iter().min().unwrap()));
    let slack = if minutes < 10 { 32 } else { 8 };
    assert!(troughs[0] <= troughs[2] + slack, "memory grows: {resident:?}");
}
