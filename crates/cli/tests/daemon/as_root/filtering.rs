//! What is not allowed never arrives, and the events say why.

use std::io::{ErrorKind, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ngfwd_lab::{CLIENT, SERVER, SERVER6, Server, Tap, conversation};

use crate::support::{ATTACK, ATTACK_SID, count, events};
use crate::{Lab, with_balance, with_two_workers};

#[test]
fn an_inbound_connection_is_denied() {
    let lab = Lab::new();
    let _listening = Server::start(&lab.network.client).unwrap();
    let daemon = lab.start();
    lab.assert_downloads(&SERVER.to_string(), 10);
    let connect = || TcpStream::connect_timeout(&(CLIENT, 80).into(), Duration::from_secs(1));
    assert_eq!(lab.network.server.enter(connect).unwrap_err().kind(), ErrorKind::TimedOut);
    lab.wait_for_event("policy_default");
    assert!(count(&daemon.stop().unwrap(), "policy_default") > 0);

    let drops = events(lab.folder.path(), "drop");
    let drop = drops.iter().find(|drop| drop["dest_port"] == 80).unwrap();
    assert_eq!(drop["drop"]["reason"], "policy_default");
    assert_eq!((&drop["in_iface"], &drop["src_ip"]), (&"wan".into(), &SERVER.to_string().into()));
}

#[test]
fn what_arrives_during_start_up_is_not_taken_for_another_ports() {
    let lab = Lab::new();
    let syn = conversation((SERVER, 999).into(), (CLIENT, 80).into(), b"", b"").remove(0);
    let mut outside = Tap::open(&lab.network.server, c"eth0").unwrap();
    let (starting, started) = mpsc::channel::<()>();
    let sender = thread::spawn(move || {
        while started.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
            outside.send(&syn).unwrap();
        }
    });
    let daemon = lab.start();
    lab.wait_for_event("policy_default");
    drop(starting);
    sender.join().unwrap();
    daemon.stop().unwrap();
    let flows = events(lab.folder.path(), "flow");
    assert!(flows.iter().all(|flow| flow["src_port"] != 999 || flow["in_iface"] != "lan"));
}

#[test]
fn a_rejected_connection_is_refused_by_the_firewall() {
    let lab = Lab::new();
    let _listening = lab.network.server.enter(|| std::net::TcpListener::bind("[::]:23")).unwrap();
    let _daemon = lab.start();
    for address in [IpAddr::from(SERVER), SERVER6.into()] {
        let connect = || TcpStream::connect_timeout(&(address, 23).into(), Duration::from_secs(30));
        assert_eq!(
            lab.network.client.enter(connect).unwrap_err().kind(),
            ErrorKind::ConnectionRefused
        );
    }
    lab.wait_for_event(r#""policy":"no-telnet""#);
}

fn assert_attack_is_stopped(address: IpAddr, segment: usize, edit: impl FnOnce(String) -> String) {
    let lab = Lab::new();
    let daemon = lab.start_with(edit);
    let connect = || TcpStream::connect(SocketAddr::new(address, 80));
    let mut stream = lab.network.client.enter(connect).unwrap();
    stream.set_nodelay(true).unwrap();
    for piece in ATTACK.as_bytes().chunks(segment) {
        stream.write_all(piece).unwrap();
        // Time for an acknowledgement, without which Linux would start merging the pieces.
        thread::sleep(Duration::from_millis(5));
    }
    lab.wait_for_event("ips_rule");
    // The retransmission is dropped as well, while other connections go on.
    lab.assert_downloads(&SERVER.to_string(), 10);
    thread::sleep(Duration::from_millis(500));
    assert!(count(&daemon.stop().unwrap(), "flow_blocked") > 0);

    let received = lab.server.received();
    assert!(!received.contains("/etc/passwd HTTP/1.1\r\n"), "the server got {received:?}");
    let alerts = events(lab.folder.path(), "alert");
    let alert = alerts.iter().find(|alert| alert["alert"]["signature_id"] == ATTACK_SID).unwrap();
    assert_eq!(alert["alert"]["action"], "blocked");
}

#[test]
fn a_matching_request_never_reaches_the_server() {
    assert_attack_is_stopped(SERVER.into(), ATTACK.len(), |config| config);
}

#[test]
fn nor_does_it_a_byte_at_a_time() {
    assert_attack_is_stopped(SERVER.into(), 1, |config| config);
}

#[test]
fn nor_over_ipv6_with_two_workers() {
    assert_attack_is_stopped(SERVER6.into(), 7, with_two_workers);
}

#[test]
fn nor_under_any_balance() {
    for balance in ["steal", "static", "eventdev"] {
        assert_attack_is_stopped(SERVER.into(), 7, with_balance(balance));
    }
}

#[test]
fn a_trusted_flow_is_not_inspected() {
    let lab = Lab::new();
    let daemon = lab.start_with(|config| config.replace("\"allow\"", "\"allow\"\ninspect = false"));
    let output =
        lab.network.client.curl(30, &format!("http://{SERVER}/etc/passwd")).output().unwrap();
    assert!(output.status.success() && lab.server.received().contains("/etc/passwd"));
    assert!(count(&daemon.stop().unwrap(), "bytes.trusted") > 0);
}
