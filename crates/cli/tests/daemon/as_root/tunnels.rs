//! Two daemons with tunnels between them.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::thread;

use ngfwd_lab::{Daemon, Tap, wait_until};

use crate::gateway::{Workers, connect, ping, with_one_and_two_workers};
use crate::sites::{
    EAST_HOST, Keying, PSK, Sites, WEST_HOST, carried, secrets, shown, wait_for_failure,
    wait_for_state,
};
use crate::{assert_downloads, wait_for_log, with_two_workers};

/// Sends from the western host, and waits until the daemon has dropped it for the tunnel's sake.
fn assert_drops(sites: &Sites, west: &Daemon) {
    let dropped = || west.ask("show drops --reason tunnel_down --json").unwrap();
    let (before, socket) =
        (dropped(), sites.west.host.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap());
    socket.send_to(b"for your eyes only", (EAST_HOST, 9)).unwrap();
    wait_until("it is dropped", || dropped() != before).unwrap();
}

with_one_and_two_workers!(ike_carries_tcp_through_rekeys);

#[test]
fn a_crypto_device_carries_tcp_through_rekeys() {
    ike_carries_tcp_through_rekeys(|it| {
        with_two_workers(it) + "crypto_device = 'crypto_openssl0'\n"
    });
}

fn ike_carries_tcp_through_rekeys(workers: Workers) {
    let sites = Sites::new();
    let edit = |config: String| {
        workers(config.replace("ike = {", "flow_tag = true\nike = { child_bytes = '4MiB',"))
    };
    let (west, east) = sites.start(Keying::Ike, edit);
    wait_for_state(&west, "main", "up");
    assert_downloads(&sites.west.host, EAST_HOST, 20_000_000);
    assert_downloads(&sites.east.host, WEST_HOST, 100_000);

    let tunnel = shown(&west, "main");
    let ipsec = &tunnel["ipsec"];
    assert!(ipsec["flow_tag"] == true && ipsec["child_rekeys"].as_u64() >= Some(4), "{tunnel}");
    assert!(tunnel["received"]["bytes"].as_u64() > Some(19_000_000), "{tunnel}");
    assert!(tunnel["engine"].is_string() && ipsec["rekey_seconds"].is_u64(), "{tunnel}");
    let table = west.ask("show tunnels").unwrap();
    assert!(table.contains("aes256gcm16") && table.contains("10.8.0.0/24"), "{table}");
    assert_eq!(west.ask("show tunnels --state down").unwrap(), "no tunnels\n");
    let routes = west.ask("show routes --via main").unwrap();
    assert!(routes.contains("tunnel") && routes.ends_with("up\n"), "{routes}");
    let trace = west.ask(&format!("trace lan tcp {WEST_HOST} {EAST_HOST}:80")).unwrap();
    assert!(trace.contains("into the tunnel main"), "{trace}");
    let trace = west.ask(&format!("trace main tcp 10.99.0.1 {WEST_HOST}:80")).unwrap();
    assert!(trace.contains("outside the remote_networks of main"), "{trace}");
    let trace = west.ask("trace wan udp 198.51.100.7:500 203.0.113.2:500").unwrap();
    assert!(trace.contains("the firewall itself takes it"), "{trace}");
    let metrics = sites.metrics();
    assert!(metrics.contains("ngfwd_tunnel_up{tunnel=\"main\"} 1\n"), "{metrics}");

    // Dead-peer detection would take minutes, so this is the Delete.
    east.stop().unwrap();
    wait_for_log(&west, "tunnel \"main\": down", 1);
    assert!(west.log().to_lowercase().contains("delete"), "{}", west.log());
}

#[test]
fn a_tunnel_that_is_down_drops_and_nothing_leaves_in_clear() {
    let sites = Sites::new();
    let mut tap = Tap::open(&sites.router, c"west").unwrap();
    let west = sites.west.start(&sites.west.config(Keying::Ike));
    assert_drops(&sites, &west);
    let east = sites.east.start(&sites.east.config(Keying::Ike));
    wait_for_state(&west, "main", "up");
    ping(&sites.west.host, EAST_HOST);
    east.stop().unwrap();
    wait_for_log(&west, "tunnel \"main\": down", 1);
    assert_drops(&sites, &west);

    let sent = carried(&mut tap);
    assert!(sent.iter().any(|packet| packet[9] == 50));
    for packet in sent {
        assert!(packet[9] == 50 || packet[9] == 17 && packet[20..22] == [1, 244], "{packet:x?}");
    }
}

#[test]
fn a_reload_adds_and_removes_a_tunnel_while_another_loses_nothing() {
    let sites = Sites::new();
    let (west, east) = sites.start(Keying::Ike, |config| config);
    wait_for_state(&west, "main", "up");
    ping(&sites.west.host, EAST_HOST);
    let listener = sites.east.host.enter(|| TcpListener::bind("0.0.0.0:7")).unwrap();
    let mut near = connect(&sites.west.host, EAST_HOST, 7);
    let mut far = listener.accept().unwrap().0;
    near.set_nodelay(true).unwrap();
    let before = shown(&west, "main");

    let change = |more: &str| {
        [(&west, &sites.west), (&east, &sites.east)].map(|(daemon, site)| {
            let more = if more.is_empty() { String::new() } else { site.second_tunnel(more) };
            daemon.edit(&(site.config(Keying::Ike) + &more)).unwrap();
            daemon.ask("reload").unwrap()
        })
    };
    thread::scope(|scope| {
        let changes = scope.spawn(|| {
            for name in ["second", "third", "fourth"] {
                assert!(change(name)[0].contains(&format!("+ ipsec.{name}")));
                wait_for_state(&west, name, "up");
                wait_for_state(&east, name, "up");
                ping(&sites.west.host, "-I 10.0.1.2 10.8.1.2");
                assert_eq!(
                    shown(&west, name)["sent"]["packets"].as_u64().map(|it| it > 0),
                    Some(true)
                );
            }
            assert!(change("")[0].contains("- ipsec.fourth"));
        });
        while !changes.is_finished() {
            near.write_all(b"x").unwrap();
            far.read_exact(&mut [0]).unwrap();
        }
    });
    assert!(west.ask("show tunnels fourth").unwrap_err().to_string().contains("only main"));
    west.ask("show flows").unwrap();
    assert_eq!(shown(&west, "main")["ipsec"]["out_spi"], before["ipsec"]["out_spi"]);
    for (sender, receiver) in [(&west, &east), (&east, &west)] {
        let all_came = || shown(sender, "main")["sent"] == shown(receiver, "main")["received"];
        wait_until("all that was sent has come", all_came).unwrap();
        assert!(!sender.log().contains("\"main\": down"));
    }

    west.ask("rollback").unwrap();
    wait_for_state(&west, "fourth", "up");
}

#[test]
fn a_name_that_does_not_resolve_is_retried() {
    let sites = Sites::new();
    let hosts = sites.west.folder.path().join("hosts");
    fs::write(&hosts, "").unwrap();
    let config = sites.west.config(Keying::Ike).replace("'198.51.100.7'", "'east.invalid'");
    let west = sites.west.start_with_hosts(&config, &hosts);
    let waits = sites.east.config(Keying::Ike).replace("'203.0.113.2'", "'any'");
    let _east = sites.east.start(&waits);
    wait_for_failure(&west, "main", "cannot resolve east.invalid");
    assert_eq!(shown(&west, "main")["state"], "resolving");
    assert_drops(&sites, &west);

    fs::write(&hosts, "198.51.100.7 east.invalid\n").unwrap();
    wait_for_state(&west, "main", "up");
    ping(&sites.west.host, EAST_HOST);
    assert_eq!(west.log().matches("cannot resolve").count(), 1);
}

#[test]
fn a_changed_key_file_is_reported_and_no_secret_is_shown() {
    let sites = Sites::new();
    let configure =
        |site: &crate::sites::Site| site.config(Keying::Ike) + &site.second_tunnel("lab");
    let west = sites.west.start(&configure(&sites.west));
    let east = sites.east.start(&configure(&sites.east));
    wait_for_state(&west, "main", "up");
    ping(&sites.west.host, EAST_HOST);

    let other = PSK.replace("horse", "mule");
    sites.west.write_secret("main.psk", &other);
    let mut said = west.ask("reload").unwrap();
    assert!(said.contains("ipsec.main (psk_file)"), "{said}");
    wait_for_failure(&west, "main", "key");
    for command in ["show tunnels", "show tunnels main", "show tunnels --json", "status", "history"]
    {
        said += &west.ask(command).unwrap();
    }
    said += &(sites.metrics() + &west.stop().unwrap() + &east.stop().unwrap());
    for secret in secrets().into_iter().chain([other]) {
        assert!(!said.contains(&secret[..16]), "{said}");
    }
}

#[test]
fn static_keys_never_repeat_a_number_or_an_iv() {
    let sites = Sites::new();
    let mut tap = Tap::open(&sites.router, c"west").unwrap();
    let config = sites.west.config(Keying::Static);
    let _east = sites.east.start(&sites.east.config(Keying::Static));
    // The sequence number and the IV of each packet of a ping.
    let mut pinged = |daemon: &Daemon, name| {
        wait_for_state(daemon, name, "up");
        ping(&sites.west.host, EAST_HOST);
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &it| sum << 8 | u64::from(it));
        Vec::from_iter(carried(&mut tap).iter().map(|it| [&it[24..28], &it[28..36]].map(number)))
    };
    let west = sites.west.start(&config);
    let mut sent = pinged(&west, "main");
    west.stop().unwrap();
    let west = sites.west.start(&config);
    sent.extend(pinged(&west, "main"));
    assert!(sent.iter().zip(1..).all(|(it, number)| it[0] == number), "{sent:?}");
    drop(west);
    let west = sites.west.start(&config);
    sent.extend(pinged(&west, "main"));
    west.edit(&config.replace("ipsec.main", "ipsec.renamed").replace("'main'", "'renamed'"))
        .unwrap();
    west.ask("reload").unwrap();
    sent.extend(pinged(&west, "renamed"));
    assert!(sent.len() >= 4 && sent.is_sorted_by(|a, b| a[0] < b[0]), "{sent:?}");
    assert!(sent.iter().all(|[number, iv]| iv.wrapping_sub(*number) == sent[0][1].wrapping_sub(1)));
    west.stop().unwrap();

    let ledger = sites.west.folder.path().join("state/ipsec/sequences");
    let good = fs::read(&ledger).unwrap();
    fs::write(&ledger, &good[..good.len() / 2]).unwrap();
    let west = sites.west.start(&config);
    wait_for_failure(&west, "main", "is damaged");
    assert_drops(&sites, &west);
    fs::write(&ledger, good).unwrap();
    assert!(pinged(&west, "main")[0][0] > sent[sent.len() - 1][0]);
}

#[test]
fn a_narrow_path_lowers_the_mtu_and_a_reload_keeps_it() {
    let sites = Sites::new();
    sites.router.run("ip route add 203.0.113.2 dev west mtu lock 1400").unwrap();
    // A host that merges its segments does not say how long they were.
    sites.east.host.run("ip link set eth0 gso_max_segs 1").unwrap();
    let (west, east) = sites.start(Keying::Static, |config| config);
    [&west, &east].into_iter().for_each(|daemon| wait_for_state(daemon, "main", "up"));
    assert_eq!(shown(&east, "main")["mtu"], 1500 - 57);
    assert_downloads(&sites.west.host, EAST_HOST, 1_000_000);
    east.ask("reload").unwrap();
    assert_eq!(shown(&east, "main")["mtu"], 1400 - 57);
    sites.east.host.run("ip route flush cache").unwrap();
    assert_downloads(&sites.west.host, EAST_HOST, 1_000_000);
}
