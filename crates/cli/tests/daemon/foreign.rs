//! The daemon and a host on which another implementation runs, with no way out.
//!
//! ```text
//! host ── [lan0] firewall [wan0] ── [near] router [far] ── [eth0] peer
//! ```

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ngfwd_lab::{Daemon, Host, Server, wait_until};
use tempfile::TempDir;

use crate::assert_downloads;
use crate::gateway::bracketed;
use crate::support::{BINARY, configs};

/// Each pair is IPv4, then IPv6.
pub(crate) const FIREWALL: [&str; 2] = ["203.0.113.2", "2001:db8:a::2"];
pub(crate) const PEER: [&str; 2] = ["198.51.100.7", "2001:db8:b::7"];
pub(crate) const HOST: [&str; 2] = ["10.0.0.2", "fd00::2"];
/// The peer's own, which only a tunnel reaches.
pub(crate) const BEHIND_PEER: [&str; 2] = ["10.8.0.2", "fd08::2"];

const LINKS: &str = "
[ports.lan]
interface = 'lan0'
addresses = ['10.0.0.1/24', 'fd00::1/64']
[ports.wan]
interface = 'wan0'
addresses = ['203.0.113.2/24', '2001:db8:a::2/64']
[[routes]]
to = ['0.0.0.0/0', '::/0']
via = ['203.0.113.1', '2001:db8:a::1']
[[policy]]
action = 'allow'
";

pub(crate) struct Foreign {
    pub(crate) host: Host,
    pub(crate) router: Host,
    pub(crate) peer: Host,
    firewall: Host,
    server: Server,
    folder: TempDir,
}

impl Foreign {
    pub(crate) fn new() -> Self {
        let [host, firewall, router, peer] =
            [(); 4].map(|()| Host::new().expect("run `cargo xtask test`, which asks for root"));
        for name in ["ipv4/ip_forward", "ipv6/conf/all/forwarding"] {
            router.tune(name, "1").unwrap();
        }
        firewall.cable("lan0", &host, "eth0").unwrap();
        firewall.cable("wan0", &router, "near").unwrap();
        router.cable("far", &peer, "eth0").unwrap();
        for (host, interface, addresses, gateways) in [
            (&host, "eth0", "10.0.0.2/24 fd00::2/64", "10.0.0.1 fd00::1"),
            (&router, "near", "203.0.113.1/24 2001:db8:a::1/64", ""),
            (&router, "far", "198.51.100.1/24 2001:db8:b::1/64", ""),
            (&peer, "eth0", "198.51.100.7/24 2001:db8:b::7/64", "198.51.100.1 2001:db8:b::1"),
            (&peer, "lo", "10.8.0.2/32 fd08::2/128", ""),
        ] {
            host.configure(interface, addresses, gateways).unwrap();
        }
        Server::start(&peer).unwrap();
        let (server, folder) = (Server::start(&host).unwrap(), TempDir::new().unwrap());
        Self { host, router, peer, firewall, server, folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write_secret(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o600)).unwrap();
    }

    /// With the starter rules, and a route to what is behind the peer by the tunnel `main`.
    pub(crate) fn config(&self, tunnel: &str) -> String {
        let route = "[[routes]]\nto = ['10.8.0.0/24', 'fd08::/64']\ntunnel = 'main'";
        format!("{LINKS}{route}\n[ips]\nrules = {:?}\n{tunnel}\n", configs().join("rules"))
    }

    pub(crate) fn start(&self, config: &str) -> Daemon {
        Daemon::start(&self.firewall, Path::new(BINARY), self.folder.path(), config).unwrap()
    }

    pub(crate) fn start_with_hosts(&self, config: &str, hosts: &Path) -> Daemon {
        crate::sites::start_with_hosts(&self.firewall, self.folder.path(), config, hosts)
    }

    /// `config` has all but ports, the default route and policy.
    pub(crate) fn start_bare(&self, config: &str) -> Daemon {
        self.start(&format!("{LINKS}{config}"))
    }

    /// Downloads work both ways in both families, and a rule stops a request from the tunnel.
    pub(crate) fn assert_carries_and_inspects(&self, daemon: &Daemon) {
        for (near, far) in HOST.into_iter().zip(BEHIND_PEER) {
            assert_downloads(&self.host, &bracketed(far), 300_000);
            assert_downloads(&self.peer, &bracketed(near), 300_000);
        }
        let mut curl =
            self.peer.curl(60, &format!("http://{}/etc/passwd", HOST[0])).spawn().unwrap();
        let has_fired =
            || daemon.ask(&format!("why {}", BEHIND_PEER[0])).unwrap().contains("1000001");
        wait_until("the rule fires", has_fired).unwrap();
        curl.kill().and_then(|()| curl.wait()).unwrap();
        assert!(!self.server.received().contains("passwd"));
    }
}
