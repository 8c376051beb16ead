//! `ngfwd kill`, `block` and `unblock`, against live connections.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use ngfwd_lab::{CLIENT, Host, SERVER, SERVER6, wait_until};

use super::showing::{ask, wait_for_drop};
use crate::gateway::{self, PATIENCE, REMOTE, connect};
use crate::{Lab, wait_for_log, with_two_workers};

/// Both ends of a connection that has carried data.
fn pair(client: &Host, server: &Host, address: &str, port: u16) -> [TcpStream; 2] {
    let listener = server.enter(|| TcpListener::bind(("::", port))).unwrap();
    let mut ends = [connect(client, address, port), listener.accept().unwrap().0];
    ends[1].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_carries(&mut ends);
    ends
}

fn assert_carries([client, server]: &mut [TcpStream; 2]) {
    client.write_all(b"x").unwrap();
    server.read_exact(&mut [0]).unwrap();
}

/// What the first sends never arrives, and both are told.
fn assert_is_reset([mut sender, receiver]: [TcpStream; 2]) {
    sender.write_all(b"secret").unwrap();
    for mut end in [receiver, sender] {
        assert_eq!(end.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn a_killed_connection_is_reset_even_where_it_could_be_picked_up_again() {
    for midstream in [false, true] {
        let lab = Lab::new();
        let daemon = lab
            .start_with(|it| format!("{}[flows]\nmidstream = {midstream}\n", with_two_workers(it)));
        let (client, server) = (&lab.network.client, &lab.network.server);
        let [victim, mut other] =
            [5001, 5002].map(|port| pair(client, server, &SERVER.to_string(), port));
        for (line, why) in [("kill", "say which flows"), ("kill --all --port 5001", "not both")] {
            assert!(daemon.ask(line).unwrap_err().to_string().contains(why));
        }
        assert!(daemon.ask("kill --port 5001").unwrap().ends_with("killed 1 flow\n"));
        assert_eq!(ask(&daemon, "show flows --port 5001")["matched"], 0);
        lab.wait_for_event(r#""reason":"killed""#);
        daemon.ask("reload").unwrap();
        assert_is_reset(victim);
        wait_for_drop(&daemon, "flow_killed");

        assert_carries(&mut other);
        assert_eq!(ask(&daemon, "kill --all")["matched"], 1);
        other.reverse();
        assert_is_reset(other);
        lab.assert_downloads(&SERVER.to_string(), 10);
    }
}

#[test]
fn resets_cross_nat_for_an_uninspected_flow() {
    let trusting = |config: String| config.replace("\"allow\"", "\"allow\"\ninspect = false");
    let (office, daemon, _folder) = gateway::office(trusting);
    let [first, mut second] =
        [5201, 5202].map(|port| pair(&office.client, &office.remote, REMOTE, port));
    assert_eq!(ask(&daemon, "kill --source 10.0.0.20")["matched"], 2);
    second.reverse();
    [first, second].into_iter().for_each(assert_is_reset);
}

#[test]
fn a_block_holds_live_and_new_flows_through_a_reload_until_it_is_lifted() {
    let lab = Lab::new();
    let daemon = lab.start_with(with_two_workers);
    let (client, server) = (&lab.network.client, &lab.network.server);
    let [mut sender, mut receiver] = pair(client, server, &SERVER.to_string(), 5001);
    let said = daemon.ask(&format!("block {CLIENT} --for 10m")).unwrap();
    assert_eq!(said, "192.0.2.10 is blocked for 10m00s\n");
    daemon.ask("reload").unwrap();

    sender.write_all(b"x").unwrap();
    wait_for_drop(&daemon, "address_blocked");
    assert!(!client.curl(1, &format!("http://{SERVER}/1")).output().unwrap().status.success());
    lab.assert_downloads(&format!("[{SERVER6}]"), 10);
    receiver.set_nonblocking(true).unwrap();
    assert_eq!(receiver.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(ask(&daemon, "show flows --port 5001")["flows"][0]["treatment"], "deny");
    assert_eq!(ask(&daemon, "show blocks --address 192.0.2.0/24")["matched"], 1);

    daemon.ask(&format!("unblock {CLIENT}")).unwrap();
    wait_until("the byte is sent again", || receiver.read(&mut [0]).is_ok_and(|it| it == 1))
        .unwrap();
    assert_eq!(daemon.ask("show blocks").unwrap(), "no blocks\n");
}

#[test]
fn a_block_ends_by_itself() {
    let lab = Lab::new();
    let daemon = lab.start();
    daemon.ask("block 192.0.2.0/24 --for 1s").unwrap();
    daemon.ask("block 2001:db8::/32 --for 1h").unwrap();
    wait_for_log(&daemon, "no longer blocked: 192.0.2.0/24", 1);
    lab.assert_downloads(&SERVER.to_string(), 10);
    assert_eq!(ask(&daemon, "show blocks")["blocks"][0]["address"], "2001:db8::/32");
}
