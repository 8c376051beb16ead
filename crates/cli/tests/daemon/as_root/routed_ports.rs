//! A Linux interface as a routed port.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use ngfwd_lab::{Daemon, Host, Server};
use tempfile::TempDir;

use crate::assert_downloads;
use crate::gateway::{self, Workers, ip, ping, with_one_and_two_workers};
use crate::support::BINARY;

const CONFIG: &str = r#"
    ports.a = { interface = "a0", addresses = ["10.0.1.1/24", "2001:db8:1::1/64"] }
    ports.b = { interface = "b0", addresses = ["10.0.2.1/24", "2001:db8:2::1/64"] }
    policy = { from = "a", to = "b", action = "allow" }
"#;

/// A client, the firewall and a server.
fn hosts() -> [Host; 3] {
    let [client, firewall, server] = [(); 3].map(|()| Host::new().unwrap());
    for (host, port, net) in [(&client, "a0", 1), (&server, "b0", 2)] {
        firewall.cable(port, host, "eth0").unwrap();
        let [own, gateways] = [
            format!("10.0.{net}.2/24 2001:db8:{net}::2/64"),
            format!("10.0.{net}.1 2001:db8:{net}::1"),
        ];
        host.configure("eth0", &own, &gateways).unwrap();
    }
    Server::start(&server).unwrap();
    [client, firewall, server]
}

with_one_and_two_workers!(jumbo_frames_are_routed);

fn jumbo_frames_are_routed(workers: Workers) {
    let [client, firewall, server] = hosts();
    // One port has its MTU from the interface, and the other from the file.
    for (host, interface) in [(&client, "eth0"), (&server, "eth0"), (&firewall, "a0")] {
        host.run(&format!("ip link set {interface} mtu 9000")).unwrap();
    }
    let config = workers(CONFIG.replace(r#""b0","#, r#""b0", mtu = 9000,"#));
    let _running = gateway::start(&firewall, &config);
    ping(&client, "-M do -s 8972 10.0.2.2");
    ping(&client, "-M do -s 8952 2001:db8:2::2");
    assert_downloads(&client, "10.0.2.2", 1_000_000);
}

#[test]
fn linux_neither_forwards_nor_answers_until_the_daemon_has_gone() {
    let [client, firewall, server] = hosts();
    firewall.tune("ipv4/ip_forward", "1").unwrap();
    firewall.tune("ipv6/conf/all/forwarding", "1").unwrap();
    firewall.configure("a0", "10.0.1.1/24 2001:db8:1::1/64", "").unwrap();
    firewall.configure("b0", "10.0.2.1/24 2001:db8:2::1/64", "").unwrap();
    // Denied by policy, and closed: only Linux would let a reset come back.
    let outcomes = |wait: Duration| {
        ["10.0.1.2", "2001:db8:1::2", "10.0.2.1", "2001:db8:2::1"].map(|address| {
            let connect = || TcpStream::connect_timeout(&(ip(address), 9).into(), wait);
            server.enter(connect).unwrap_err().kind()
        })
    };
    assert_eq!(outcomes(gateway::PATIENCE), [ErrorKind::ConnectionRefused; 4]);

    let (daemon, _folder) = gateway::start(&firewall, CONFIG);
    assert_downloads(&client, "10.0.2.2", 100_000);
    assert_downloads(&client, "[2001:db8:2::2]", 100_000);
    assert_eq!(outcomes(Duration::from_millis(300)), [ErrorKind::TimedOut; 4]);
    let listener = client.enter(|| std::net::UdpSocket::bind("10.0.1.2:9")).unwrap();
    listener.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    let sender = firewall.enter(|| std::net::UdpSocket::bind("10.0.1.1:0")).unwrap();
    sender.send_to(b"from Linux", "10.0.1.2:9").unwrap();
    assert_eq!(listener.recv(&mut [0; 16]).unwrap_err().kind(), ErrorKind::WouldBlock);

    // Killed, with no chance to tidy up.
    drop(daemon);
    assert_eq!(outcomes(gateway::PATIENCE), [ErrorKind::ConnectionRefused; 4]);
}

#[test]
fn what_only_the_device_can_tell_is_checked_at_start() {
    let ([_client, firewall, _server], folder) = (hosts(), TempDir::new().unwrap());
    let cases = [
        (r#"parent = "a", vlan = 5, mtu = 1501"#, r#"MTU 1501, but its parent "a" has 1500"#),
        (r#"vdev = "net_ring0""#, r#"port "c": the device has no MAC address"#),
    ];
    for (keys, message) in cases {
        let config = format!("{CONFIG}ports.c = {{ {keys}, addresses = \"10.0.3.1/24\" }}");
        let started = Daemon::start(&firewall, Path::new(BINARY), folder.path(), &config);
        let error = started.err().expect("it started").to_string();
        assert!(error.contains(message), "{error}");
    }
}
