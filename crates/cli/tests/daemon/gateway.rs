//! The daemon as the gateway of an [`Office`].

use std::io::{self, Write};
use std::net::{IpAddr, Ipv6Addr, TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use ngfwd_lab::{Daemon, Host, Office, Server};
use tempfile::TempDir;

use crate::support::{BINARY, configs};

pub(crate) const REMOTE: &str = "192.0.2.80";
pub(crate) const PUBLIC: &str = "203.0.113.2";
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Sets how many workers a config has.
pub(crate) type Workers = fn(String) -> String;

/// A module of two tests, which call the function of the same name.
macro_rules! with_one_and_two_workers {
    ($test:ident) => {
        mod $test {
            #[test]
            fn one_worker() {
                super::$test(crate::with_one_worker);
            }

            #[test]
            fn two_workers() {
                super::$test(crate::with_two_workers);
            }
        }
    };
}
pub(crate) use with_one_and_two_workers;

/// A daemon that inspects with the starter rules, and its folder.
pub(crate) fn start(host: &Host, config: &str) -> (Daemon, TempDir) {
    let folder = TempDir::new().unwrap();
    let config = format!("{config}\n[ips]\nrules = {:?}\n", configs().join("rules"));
    (Daemon::start(host, Path::new(BINARY), folder.path(), &config).unwrap(), folder)
}

/// With a web server on each host that is a server to another.
pub(crate) fn office(edit: impl FnOnce(String) -> String) -> (Office, Daemon, TempDir) {
    let office = Office::new().expect("run `cargo xtask test`, which asks for root");
    for host in [&office.server, &office.private, &office.remote, &office.branch] {
        Server::start(host).unwrap();
    }
    for (host, port) in [(&office.server, 7000), (&office.remote, 7000), (&office.remote, 7001)] {
        tell_clients_their_address(host, port);
    }
    let (daemon, folder) = start(&office.firewall, &edit(include_str!("office.toml").into()));
    (office, daemon, folder)
}

pub(crate) fn ip(address: &str) -> IpAddr {
    address.parse().unwrap()
}

/// As a URL has it.
pub(crate) fn bracketed(address: &str) -> String {
    if ip(address).is_ipv6() { format!("[{address}]") } else { address.into() }
}

pub(crate) fn connect(client: &Host, address: &str, port: u16) -> TcpStream {
    let stream = client.enter(|| TcpStream::connect_timeout(&(ip(address), port).into(), PATIENCE));
    let stream = stream.unwrap_or_else(|error| panic!("{address} port {port}: {error}"));
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Whom the server on `port` takes `client` to be.
pub(crate) fn source_seen(client: &Host, address: &str, port: u16) -> String {
    io::read_to_string(connect(client, address, port)).unwrap()
}

fn tell_clients_their_address(host: &Host, port: u16) {
    let listener = host.enter(|| TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))).unwrap();
    thread::spawn(move || {
        while let Ok((mut stream, peer)) = listener.accept() {
            write!(stream, "{}", peer.ip().to_canonical()).unwrap();
        }
    });
}

pub(crate) fn ping(host: &Host, arguments: &str) {
    host.run(&format!("ping -n -c 1 -w {} {arguments}", PATIENCE.as_secs())).unwrap();
}
