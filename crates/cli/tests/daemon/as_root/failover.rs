//! Several nodes, under keepalived or FRR.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use ngfwd_lab::{Authority, Daemon, KeyKind, Process, wait_until};

use crate::nodes::{BGP, MASQUERADE, Nodes, OUTBOUND, STATIC_ROUTES, show, wait_until_safe};
use crate::support::BINARY;
use crate::wait_for_log;

const SHARED: [&str; 2] = ["shared = '10.1.0.1/24', host = 'fw-lan'", "shared = '203.0.113.1/24'"];

fn standby(nodes: &Nodes, node: usize) -> String {
    [&Nodes::ports(node, SHARED), STATIC_ROUTES, MASQUERADE, OUTBOUND, &nodes.ha(node, "standby")]
        .concat()
}

fn wait_for_role(daemon: &Daemon, role: &str) {
    wait_until(role, || show(daemon, "ha")["role"] == role).unwrap();
}

#[test]
fn a_download_survives_the_killing_of_the_active_daemon_and_then_of_a_whole_node() {
    let nodes = Nodes::new(2);
    nodes.send_by("10.1.0.1");
    let keepalived = |node: usize| {
        Process::keepalived(&nodes.site.nodes[node - 1], &nodes.folder_of(node), Path::new(BINARY))
            .unwrap()
    };
    let (first, _first_keepalived) = (nodes.start(1, &standby(&nodes, 1)), keepalived(1));
    wait_for_role(&first, "active");
    assert!(first.ask("show ha").unwrap().contains("safe to fail over: no"));
    let early = nodes.download();
    assert_eq!(early.client.ip().to_string(), "203.0.113.1");
    first.ask("block 192.0.2.99 --for 1h").unwrap();

    let (second, second_keepalived) = (nodes.start(2, &standby(&nodes, 2)), keepalived(2));
    wait_until_safe(&[&first, &second]);
    let late = nodes.download();
    first.ask("bind 10.0.0.20 --user ada --for 1h").unwrap();
    wait_until("the user is copied", || show(&second, "users")["matched"] == 1).unwrap();
    assert_eq!(
        [show(&second, "flows"), show(&second, "blocks")].map(|it| it["matched"].clone()),
        [2, 1]
    );
    let has_shared =
        |node: usize| nodes.site.nodes[node].run("ip address").unwrap().contains("10.1.0.1/24");
    assert!(has_shared(0) && !has_shared(1));
    // Its keepalived does not count until the daemon has passed two checks.
    let log = nodes.folder_of(2).join("keepalived.log");
    wait_until("it stands by", || fs::read_to_string(&log).unwrap().contains("Entering BACKUP"))
        .unwrap();

    drop(first);
    wait_for_role(&second, "active");
    late.wait_for_more().unwrap();
    let first = nodes.start(1, &standby(&nodes, 1));
    wait_until_safe(&[&first, &second]);
    wait_until("the address has moved in Linux", || has_shared(1) && !has_shared(0)).unwrap();
    let log = nodes.folder_of(1).join("keepalived.log");
    let is_ready = |log: String| log.rfind("Entering BACKUP") > log.rfind("Entering FAULT");
    wait_until("it stands by", || is_ready(fs::read_to_string(&log).unwrap())).unwrap();

    drop((second_keepalived, second));
    wait_for_role(&first, "active");
    for download in [early, late] {
        let silence = download.wait_for_more().and_then(|()| download.finish()).unwrap();
        eprintln!("the longest silence: {silence:?}");
        assert!(silence < Duration::from_secs(4), "{silence:?}");
    }
}

#[test]
fn downloads_take_any_path_through_a_cluster_and_survive_the_loss_of_a_node() {
    let nodes = Nodes::new(3);
    let site = &nodes.site;
    let pool = "nat = [{ name = 'out', to = 'outside', pool = '198.51.100.1-198.51.100.6' }]\n";
    let start = |node| {
        let ports = Nodes::ports(node, ["host = 'fw-lan'", "host = 'fw-wan'"]);
        (
            nodes.start(node, &[&ports, pool, BGP, OUTBOUND, &nodes.ha(node, "cluster")].concat()),
            nodes.frr(node),
        )
    };
    let _routers = [true, false].map(|is_outside| nodes.router(is_outside, 3));
    let mut all = Vec::from_iter((1..=3).map(start));
    let wait_for_paths = |count| {
        for (router, network) in
            [(&site.inside, "192.0.2.0/24"), (&site.outside, "198.51.100.0/28")]
        {
            let paths =
                || router.run(&format!("ip route show {network}")).unwrap().matches("via").count();
            wait_until("the routers have their paths", || paths() == count).unwrap();
        }
    };
    wait_for_paths(3);
    wait_until("the nodes have their routes", || {
        all.iter().all(|it| show(&it.0, "routes")["matched"] == 4)
    })
    .unwrap();
    wait_until_safe(&Vec::from_iter(all.iter().map(|it| &it.0)));

    // Each node has two addresses, and this client gets the first of them.
    let mut downloads = Vec::new();
    let mut seen = std::collections::BTreeSet::new();
    while (seen.len() < 3 || downloads.len() < 9) && downloads.len() < 50 {
        downloads.push(nodes.download());
        seen.extend(downloads.last().map(|it| it.client.ip().to_string()));
    }
    assert!(seen.iter().eq(["198.51.100.1", "198.51.100.3", "198.51.100.5"]), "{seen:?}");

    drop(all.remove(0));
    wait_for_paths(2);
    downloads.iter().for_each(|it| it.wait_for_more().unwrap());
    let doomed = downloads.pop().unwrap();
    doomed.say("some forbidden words").unwrap();
    let has_dropped = |it: &(Daemon, _)| it.0.ask("show drops").unwrap().contains("ips_rule");
    wait_until("the rule drops it", || all.iter().any(has_dropped)).unwrap();
    let silences = Vec::from_iter(downloads.into_iter().map(|it| it.finish().unwrap()));
    eprintln!("the longest silences: {silences:.1?}");
}

#[test]
fn a_peer_without_the_right_certificate_neither_reads_nor_injects() {
    let nodes = Nodes::new(2);
    let rogue =
        Authority::new(&nodes.folder.path().join("rogue"), "/CN=Nodes", KeyKind::P256).unwrap();
    rogue.issue("node2", "/CN=2", "IP:172.16.0.12", KeyKind::P256).unwrap();
    // It trusts the real CA, so any refusal is the honest node's.
    let config = |node| {
        [
            &Nodes::ports(node, [""; 2]),
            STATIC_ROUTES,
            MASQUERADE,
            OUTBOUND,
            &nodes.ha(node, "cluster"),
        ]
        .concat()
    };
    let honest = nodes.start(1, &config(1));
    let impostor = nodes.start(2, &config(2).replace("../ca/node2", "../rogue/node2"));
    let _downloads = ["10.1.0.11", "10.1.0.12"].map(|gateway| {
        nodes.send_by(gateway);
        nodes.download()
    });
    for way in ["to", "from"] {
        wait_for_log(&honest, &format!("no link {way} 172.16.0.12: invalid peer certificate"), 1);
    }
    for daemon in [&honest, &impostor] {
        let peer = &show(daemon, "ha")["peers"][0];
        assert_eq!([&peer["sessions_sent"], &peer["sessions_received"]], [0, 0]);
        assert_eq!(show(daemon, "flows")["matched"], 1);
    }
    drop(impostor);

    // Another node's certificate from the right CA, and none at all.
    let openssl = |words: &str| {
        let mut command = nodes.site.nodes[1].command("openssl");
        command
            .args(words.split(' '))
            .args(["-alpn", "ngfwd-ha/1", "-quiet"])
            .current_dir(nodes.folder.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let borrowed = "-cert ca/node1.pem -key ca/node1.key";
    for (identity, why) in
        [(borrowed, "its certificate is not for 172.16.0.12"), ("-tls1_3", "no certificates")]
    {
        let caller = openssl(&format!("s_client -connect 172.16.0.11:7400 {identity}"));
        wait_for_log(&honest, why, 1);
        assert_eq!(caller.wait_with_output().unwrap().stdout, b"");
    }
    let mut listener = openssl(&format!("s_server -accept 172.16.0.12:7400 {borrowed}"));
    wait_for_log(&honest, "not valid for name", 1);
    listener.kill().unwrap();
    assert_eq!(listener.wait_with_output().unwrap().stdout, b"");

    let real = nodes.start(2, &config(2));
    wait_until_safe(&[&honest, &real]);
    wait_until("the flow is copied", || show(&real, "flows")["matched"] == 1).unwrap();
}

#[test]
fn a_flow_that_ends_while_the_standby_is_down_comes_back_on_neither_node() {
    let nodes = Nodes::new(2);
    nodes.send_by("10.1.0.1");
    let config = |node| "flows.timeouts.tcp_closed = '1s'\n".to_owned() + &standby(&nodes, node);
    let [active, second] = [1, 2].map(|node| nodes.start(node, &config(node)));
    assert_eq!(active.ask("ha promote").unwrap(), "role: active\n");
    let (brief, lasting) = (nodes.download(), nodes.download());
    let wait_for_flows = |daemon: &Daemon, count: u64| {
        wait_until("it has its flows", || show(daemon, "flows")["matched"] == count).unwrap();
    };
    wait_until_safe(&[&active, &second]);
    wait_for_flows(&second, 2);
    second.stop().unwrap();
    brief.finish().unwrap();
    wait_for_flows(&active, 1);

    let second = nodes.start(2, &config(2));
    wait_for_log(&second, "restored 2 flows", 1);
    wait_until_safe(&[&active, &second]);
    wait_for_flows(&second, 1);
    assert_eq!(show(&active, "flows")["matched"], 1);
    active.ask("ha demote").and(second.ask("ha promote")).unwrap();
    lasting.wait_for_more().and_then(|()| lasting.finish()).unwrap();
}
