//! What people do through a gateway. The checks share one daemon, because starting it costs most.

use std::fs;
use std::io::ErrorKind;
use std::net::{TcpStream, UdpSocket};
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use ngfwd_lab::{Host, Office, Service, Tap, download, wait_until};
use ngfwd_wire::checksum;
use tempfile::TempDir;

use crate::assert_downloads;
use crate::gateway::{
    self, PUBLIC, REMOTE, Workers, bracketed, ip, ping, source_seen, with_one_and_two_workers,
};

const REMOTE6: &str = "2001:db8:f::80";
const SERVER6: &str = "2001:db8:1::10";
/// `fd00:1::30` by RFC 6296: the prefixes' sums, 0xfd01 and 0x2dbb, differ by 0xcf46.
const PRIVATE_OUTSIDE: &str = "2001:db8:2:cf46::30";

type Check = fn(&Office);

with_one_and_two_workers!(an_office_works);

fn an_office_works(workers: Workers) {
    let (office, daemon, _folder) = gateway::office(workers);
    let checks: [(&str, Check); 10] = [
        ("curl", downloads_cross_under_the_outside_address),
        ("pool", a_pool_address_answers_arp),
        ("forward", the_server_is_reached_from_outside_and_by_hairpin),
        ("ping", large_pings_are_answered),
        ("traceroute", traceroute_names_every_hop),
        ("iperf3", iperf3_runs_both_ways),
        ("ftp out", ftp_works_to_the_outside),
        ("ftp in", ftp_works_to_the_inside),
        ("path MTU", the_path_mtu_is_discovered),
        ("narrow TCP", tcp_fits_into_narrow_links),
    ];
    let fails = |check: Check| panic::catch_unwind(AssertUnwindSafe(|| check(&office))).is_err();
    let failed: Vec<_> = checks.iter().filter(|(_, check)| fails(*check)).map(|it| it.0).collect();
    let log = daemon.stop().unwrap();
    assert!(failed.is_empty(), "failed: {failed:?}\n{log}");
}

/// Masquerade, plain IPv6 and NPTv6: who connects, and to what.
fn ways_out(office: &Office) -> [(&Host, &'static str); 3] {
    [(&office.client, REMOTE), (&office.client, REMOTE6), (&office.private, REMOTE6)]
}

/// A port forward, the same by hairpin, plain IPv6 and NPTv6.
fn ways_in(office: &Office) -> [(&Host, &'static str); 4] {
    let (remote, client) = (&office.remote, &office.client);
    [(remote, PUBLIC), (client, PUBLIC), (remote, SERVER6), (remote, PRIVATE_OUTSIDE)]
}

fn downloads_cross_under_the_outside_address(office: &Office) {
    let sources = [PUBLIC, "2001:db8:1::20", PRIVATE_OUTSIDE];
    for ((client, address), source) in ways_out(office).into_iter().zip(sources) {
        // Enough that, with two workers, some replies arrive at the other one.
        for _ in 0..8 {
            assert_eq!(source_seen(client, address, 7000), source);
        }
        assert_downloads(client, &bracketed(address), 2_000_000);
    }
}

fn a_pool_address_answers_arp(office: &Office) {
    office.provider.run("ip neighbour flush dev main").unwrap();
    assert_eq!(source_seen(&office.client, REMOTE, 7001), "203.0.113.9");
    let entry = office.provider.run("ip neighbour show 203.0.113.9").unwrap();
    assert!(entry.contains("02:00:00:00:0a:02"), "{entry}");
}

fn the_server_is_reached_from_outside_and_by_hairpin(office: &Office) {
    for (client, address) in ways_in(office) {
        let port = if address == PUBLIC { 8080 } else { 80 };
        assert_downloads(client, &format!("{}:{port}", bracketed(address)), 500_000);
    }
    assert_eq!(source_seen(&office.remote, PUBLIC, 7000), REMOTE);
    // Its own address would have the server answer it directly.
    assert_ne!(source_seen(&office.client, PUBLIC, 7000), "10.0.0.20");
}

fn large_pings_are_answered(office: &Office) {
    let (client, remote) = (&office.client, &office.remote);
    let firewall = [(client, "10.0.0.1"), (client, "2001:db8:1::1"), (remote, PUBLIC)];
    for (host, address) in ways_out(office).into_iter().chain(firewall) {
        ping(host, &format!("-s 5000 {address}"));
    }
    ping(client, "-s 5000 -M dont 198.51.100.130");
}

fn traceroute_names_every_hop(office: &Office) {
    let routers = [
        ["10.0.0.1", "203.0.113.1"],
        ["2001:db8:1::1", "2001:db8:a::1"],
        ["fd00:1::1", "2001:db8:a::1"],
    ];
    for ((client, address), [first, second]) in ways_out(office).into_iter().zip(routers) {
        for method in ["", "--icmp", "--tcp"] {
            let line = format!("traceroute -n -q 1 -N 1 -m 3 -w 20 {method} {address}");
            let output = client.run(&line).unwrap();
            let hops = output.lines().skip(1).filter_map(|hop| hop.split_whitespace().nth(1));
            assert!(hops.eq([first, second, address]), "{line}: {output}");
        }
    }
}

fn iperf3_runs_both_ways(office: &Office) {
    // A server for each run, since one may not be ready again at once.
    let mut ports = 5201..;
    for (client, address) in ways_out(office) {
        for direction in ["", "--reverse"] {
            let port = ports.next().unwrap();
            let _server = Service::iperf3(&office.remote, port).unwrap();
            let options = format!("--json --interval 0.1 --parallel 4 --bytes 4M {direction}");
            let line = format!("timeout 60 iperf3 --client {address} --port {port} {options}");
            let report: serde_json::Value = client.run(&line).unwrap().parse().unwrap();
            let received = report["end"]["sum_received"]["bytes"].as_u64();
            assert!(received > Some(0) && report["error"].is_null(), "{line}: {report}");
        }
    }
}

const FILE: usize = 200_000;

fn ftp_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("file"), download(FILE)).unwrap();
    folder
}

fn assert_ftp_works(client: &Host, address: &str) {
    let modes = [
        ("EPRT", "--ftp-port -"),
        ("EPSV", "--ftp-pasv"),
        ("PORT", "--ftp-port - --disable-eprt"),
        ("PASV", "--disable-epsv --no-ftp-skip-pasv-ip"),
    ];
    for (command, options) in &modes[..if ip(address).is_ipv6() { 2 } else { 4 }] {
        // The second transfer is on the same control connection, whose numbers have shifted.
        let url = format!("ftp://{}/file", bracketed(address));
        let mut curl = client.curl(30, &url);
        let output = curl.args([&url, "--verbose"]).args(options.split(' ')).output().unwrap();
        let dialogue = String::from_utf8_lossy(&output.stderr);
        assert!(output.stdout == download(FILE).repeat(2), "{command} to {address}:\n{dialogue}");
        // curl falls back to another mode when one is refused.
        let used = modes.iter().filter(|(mode, _)| dialogue.contains(&format!("> {mode}")));
        assert!(used.map(|(mode, _)| mode).eq([command]), "{command} to {address}:\n{dialogue}");
        // It also connects to the right place when the reply names the wrong one.
        let named = format!("({},", address.replace('.', ","));
        assert!(*command != "PASV" || dialogue.contains(&named), "{dialogue}");
    }
}

fn ftp_works_to_the_outside(office: &Office) {
    let folder = ftp_folder();
    let _server = Service::ftp(&office.remote, folder.path()).unwrap();
    ways_out(office).into_iter().for_each(|(client, address)| assert_ftp_works(client, address));

    // Without a firewall this would be refused at once.
    let unannounced = (ip(REMOTE), 40_000).into();
    let connect = || TcpStream::connect_timeout(&unannounced, Duration::from_millis(300));
    assert_eq!(office.client.enter(connect).unwrap_err().kind(), ErrorKind::TimedOut);
}

fn ftp_works_to_the_inside(office: &Office) {
    let folder = ftp_folder();
    let serve = |host| Service::ftp(host, folder.path()).unwrap();
    let _servers = [&office.server, &office.private].map(serve);
    ways_in(office).into_iter().for_each(|(client, address)| assert_ftp_works(client, address));
}

/// Into the firewall's own narrow link, and into one beyond the provider.
fn the_path_mtu_is_discovered(office: &Office) {
    let narrow = [("198.51.100.130", 1280), ("192.0.2.81", 1300)].map(|it| (&office.client, it));
    let narrow6 = [("2001:db8:b::80", 1280), ("2001:db8:f::81", 1300)];
    let narrow6 = [&office.client, &office.private].map(|host| narrow6.map(|it| (host, it)));
    for (client, (address, mtu)) in narrow.into_iter().chain(narrow6.into_iter().flatten()) {
        assert_too_big_quotes_what_was_sent(client, address, mtu);
        let route = || client.run(&format!("ip route get {address}")).unwrap();
        let what = format!("the client has learned the MTU to {address}");
        wait_until(&what, || route().contains(&format!("mtu {mtu}"))).unwrap();
        ping(client, &format!("-s 1400 {address}"));
    }
}

fn tcp_fits_into_narrow_links(office: &Office) {
    // The server merges its segments, and does not say how long they were.
    assert_downloads(&office.branch, &bracketed(SERVER6), 500_000);

    // Only the provider's error, translated, can tell the server of this path.
    office.remote.run("ip route add 203.0.113.2 via 192.0.2.1 src 192.0.2.81").unwrap();
    office.provider.run("ip route change 192.0.2.81 dev far mtu lock 1000").unwrap();
    office.server.run("ip link set eth0 gso_max_segs 1").unwrap();
    assert_downloads(&office.remote, "203.0.113.2:8080", 500_000);
    assert!(office.server.run("ip route get 192.0.2.81").unwrap().contains("mtu 1000"));
}

fn assert_too_big_quotes_what_was_sent(client: &Host, address: &str, mtu: u16) {
    let is_ipv6 = ip(address).is_ipv6();
    let (any, header, hop_limit, too_big) =
        if is_ipv6 { ("::", 40, 7, [58, 2, 0]) } else { ("0.0.0.0", 20, 8, [1, 3, 4]) };
    let mut tap = Tap::open(client, c"eth0").unwrap();
    let socket = client.enter(|| UdpSocket::bind((any, 0))).unwrap();
    let payload = download(1400);
    socket.send_to(&payload, (address, 9)).unwrap();

    let (mut sent, mut error) = (Vec::new(), Vec::new());
    let protocol = if is_ipv6 { 6 } else { 9 };
    wait_until(&format!("{address} is too big"), || {
        while let Some(frame) = tap.receive() {
            let packet = &frame[14..];
            if packet.ends_with(&payload) {
                sent = packet.to_vec();
            } else if packet.len() > 2 * header + 8
                && [packet[protocol], packet[header], packet[header + 1]] == too_big
            {
                error = packet[header..].to_vec();
            }
        }
        !error.is_empty()
    })
    .unwrap();
    assert_eq!(error[6..8], mtu.to_be_bytes());

    // Up to the UDP checksum, which the tap sees unfinished.
    let [mut sent, mut quoted] = [&sent[..], &error[8..]].map(|it| it[..header + 6].to_vec());
    assert!(is_ipv6 || checksum::of(&quoted[..header]) == 0, "the quoted checksum is wrong");
    // A router further on quotes a packet that has lost a hop.
    if mtu != 1280 {
        for packet in [&mut sent, &mut quoted] {
            packet[hop_limit] = 0;
            if !is_ipv6 {
                packet[10..12].fill(0);
            }
        }
    }
    assert_eq!(quoted, sent, "to {address}");
}
