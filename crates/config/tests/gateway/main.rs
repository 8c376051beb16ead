//! The keys of routed mode.

mod floods;
mod nat;
mod nodes;
mod ports;
mod routes;
mod tunnels;
mod wireguard;

use std::fs;
use std::path::Path;

use ngfwd_config::{Config, Error};

/// Ends within `[ports.lan]`, so that a test can add keys to it.
const PORTS: &str = r#"[ports.wan]
interface = "eth1"
addresses = ["203.0.113.2/24", "2001:db8:0:1::2/64"]
[ports.lan]
interface = "eth2"
addresses = "10.0.0.1/24"
"#;
const WIRE: &str = "[ports.a]\nvdev = 'net_null0'\nwire = 'b'\n[ports.b]\nvdev = 'net_null1'\n";

fn with_ports(rest: &str) -> Result<Config, Error> {
    Config::parse(&format!("{PORTS}{rest}"), Path::new("fw.toml"))
}

fn load(rest: &str) -> Config {
    with_ports(rest).unwrap_or_else(|error| panic!("{error}"))
}

fn value<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// `text` is refused with `message`, on the line that ends in `#!`, or else on its last.
#[track_caller]
fn refused(text: &str, message: &str) {
    let marked = text.lines().position(|line| line.ends_with("#!"));
    let line = PORTS.lines().count() + marked.map_or(text.lines().count(), |index| index + 1);
    let Err(Error::Invalid(found)) = with_ports(text) else { panic!("accepted: {text}") };
    assert!(found.message.contains(message) && found.line == line, "{text}\n{found}");
}

#[track_caller]
fn warned(text: &str, message: &str) {
    let warnings = load(text).warnings;
    assert!(matches!(&warnings[..], [only] if only.message.contains(message)), "{warnings:?}");
}

#[test]
fn the_office_gateway_loads_without_warnings_however_it_is_saved() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../configs/office-gateway.toml");
    let config = Config::load(&path).unwrap();
    assert_eq!(config.warnings, []);
    let guests = config.policy.iter().find(|rule| rule.name == "guests").unwrap();
    assert_eq!(config.ports[guests.uplink.unwrap()].name, "dsl");

    let saved = format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', " \t\r\n"));
    assert_eq!(Config::parse(&saved, &path).unwrap(), config);
}
