//! Panics in a proxy's turn, which alone asks a port for buffers on behalf of a flow.

use std::sync::Arc;
use std::time::Duration;

use ngfwd_dataplane::{Failure, Snapshot, Team};
use ngfwd_tls::Authority;
use ngfwd_wire::tcp::{ACK, RST};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::minefield::*;
use crate::balance::ticking;
use crate::frames::*;
use crate::lab::START;

fn decrypting() -> (Arc<Snapshot>, Team<Field>) {
    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::create("Lab").unwrap());
    let [certificate, key] = ["ca.pem", "ca.key"].map(|name| folder.path().join(name));
    std::fs::write(&certificate, &authority.certificate).unwrap();
    std::fs::write(&key, authority.key.expose()).unwrap();
    let snapshot = snapshot(&format!(
        r#"[tls]
        ca_certificate = {certificate:?}
        ca_key = {key:?}
        trust = [{certificate:?}]
        [[tls.decrypt]]
        name = "out"
        from = "inside"
        except_domains = ["bank.example"]"#
    ));
    let team = team(&snapshot, ticking::<0>());
    (snapshot, team)
}

/// Returns what the server gets when the client says hello.
fn greet(team: &mut Team<Field>, client: &mut Connection, name: &'static str) -> Vec<Vec<u8>> {
    let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let (name, mut hello) = (name.try_into().unwrap(), Vec::new());
    ClientConnection::new(Arc::new(config), name).unwrap().write_tls(&mut hello).unwrap();
    play(team, CLIENT, &[(&client.send(CLIENT, ACK, &hello), None)])
}

#[test]
fn a_panic_in_a_relays_turn_ends_its_flow_and_frees_its_seat() {
    let (snapshot, mut team) = decrypting();
    let [mut victim, mut other] = [2000, 3000].map(|it| connect(&mut team, it));
    port(&mut team, SERVER).fuse.0.set(Some(0));
    assert!(greet(&mut team, &mut victim, "www.example").is_empty());
    let event = team.events.drain().next().unwrap();
    assert!(is_planted(&event));
    assert_eq!((event.tuple, snapshot.decryption().connections()), (victim.tuple, 0));
    for side in [CLIENT, SERVER] {
        assert_eq!(offer(&mut team, side, &[(&victim.send(side, ACK, b"more"), None)]), 0);
    }
    assert!(!greet(&mut team, &mut other, "www.example").is_empty());
    assert_eq!(snapshot.decryption().connections(), 1);
    assert_accounted_after_one_fault(&team);
}

#[test]
fn a_client_does_not_wait_for_a_probe_that_has_panicked() {
    let (_, mut team) = decrypting();
    let mut client = connect(&mut team, 2000);
    port(&mut team, SERVER).fuse.0.set(Some(0));
    assert!(greet(&mut team, &mut client, "bank.example").is_empty());
    let event = team.events.drain().next().unwrap();
    assert!(is_planted(&event) && !event.is_bare());
    assert_ne!(event.tuple, client.tuple, "a probe has a port of its own");
    while team.workers[0].poll(START + Duration::from_secs(1)) {}
    assert!(port(&mut team, CLIENT).outgoing.iter().any(|it| read_segment(it).1 & RST != 0));
    assert_eq!(team.counters.totals().failed_for(Failure::Timeout), 1);
    assert_accounted_after_one_fault(&team);
}
