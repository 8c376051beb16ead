//! `[ha]`, twins, and what is laid over a configuration.

use std::fs;

use ngfwd_config::{Config, Learned, Overlay};
use tempfile::TempDir;

use crate::{load, refused, value};

fn ha(folder: &TempDir, mode: &str) -> String {
    let own = rcgen::generate_simple_self_signed(["172.16.0.2".into()]).unwrap();
    let [certificate, key] = ["own.pem", "own.key"].map(|name| folder.path().join(name));
    fs::write(&certificate, own.cert.pem()).unwrap();
    fs::write(&key, own.signing_key.serialize_pem()).unwrap();
    format!(
        "[ha]\nmode = {mode:?}\nlisten = '172.16.0.2:7400'\nca = {certificate:?}\nkey = {key:?}
         certificate = {certificate:?}\npeers = ['172.16.0.3:7400', '172.16.0.2:7400', '172.16.0.1:7400']"
    )
}

fn lan(config: &Config) -> Vec<String> {
    config.ports[1].routed().unwrap().addresses.iter().map(ToString::to_string).collect()
}

#[test]
fn a_node_finds_its_place_in_a_list_that_all_share() {
    let folder = TempDir::new().unwrap();
    let text = ha(&folder, "cluster");
    assert_eq!(load(&text).ha.unwrap().place(), Some((1, 3)));
    refused(&text.replace("0.3:7400", "0.1:7401"), "two nodes cannot both be at 172.16.0.1");
    refused(&text.replace("172.16.0.3", "[fd00::3]"), "of the family");
    let elsewhere = text.replace("listen = '172.16.0.2", "listen = '172.16.0.9");
    refused(&elsewhere.replace("\npeers", "#!\npeers"), "no subjectAltName IP:172.16.0.9");
}

#[test]
fn a_twin_needs_a_name_of_its_own_that_linux_takes() {
    refused("host = 'sixteen-letters-x'", "up to 15");
    refused("host = 'tap%d'", "up to 15");
    refused("host = 'fw'\n[ports.third]\ninterface = 'eth3'\nhost = 'fw'", "another port's twin");
}

#[test]
fn only_the_active_node_has_the_shared_addresses_and_neither_loses_them() {
    let folder = TempDir::new().unwrap();
    let shared = |mode| format!("shared = '10.0.0.254/24'\n{}", ha(&folder, mode));
    let error = crate::with_ports(&shared("cluster")).unwrap_err().to_string();
    assert!(error.contains(r#"need [ha] mode = "standby""#), "{error}");
    let (base, mut overlay) = (load(&shared("standby")), Overlay::default());
    assert_eq!(lan(&base), ["10.0.0.254/24", "10.0.0.1/24"]);
    assert_eq!(lan(&overlay.onto(&base).unwrap()), ["10.0.0.1/24"]);
    assert!(overlay.addresses(&base).contains(&value("10.0.0.254")));
    overlay.is_promoted = true;
    assert_eq!(overlay.onto(&base), None);
}

#[test]
fn learned_routes_share_gateways_and_drop_beyond_the_most_that_there_can_be() {
    let base = load("[[routes]]\nto = '0.0.0.0/0'\nvia = '203.0.113.1'");
    let route = |it: u32| {
        (
            (it, vec![(0, [203, 0, 113 + (it >> 8) as u8, it as u8].into())]),
            vec![value("20.0.0.0/8")],
        )
    };
    let addresses = [(1, value("10.0.0.1/16")), (1, value("10.0.5.1/24"))].into();
    let learned = Learned { addresses, routes: (1..=300).map(route).collect() };
    let config = Overlay { learned, is_promoted: false }.onto(&base).unwrap();
    assert_eq!(lan(&config), ["10.0.0.1/24", "10.0.5.1/24"]);
    assert_eq!((config.gateways.len(), &config.routes[1].via), (256, &config.routes[0].via));
    assert_eq!(config.routes.iter().filter(|it| it.drops()).count(), 44);
}
