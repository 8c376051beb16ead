//! The firewalls of a [`Site`].

use std::fs;
use std::path::{Path, PathBuf};

use ngfwd_lab::{Authority, Daemon, KeyKind, Process, SERVER, Site, Trickle, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::BINARY;

pub(crate) const STATIC_ROUTES: &str = "
routes = [{ to = '10.0.0.0/24', via = '10.1.0.254' }, { to = '0.0.0.0/0', via = '203.0.113.254' }]\n";
pub(crate) const MASQUERADE: &str = "nat = [{ name = 'out', to = 'outside', masquerade = true }]\n";
pub(crate) const OUTBOUND: &str = "
[[policy]]
name = 'out'
from = 'inside'
to = 'outside'
action = 'allow'
[ips]
rules = 'local.rules'\n";
pub(crate) const BGP: &str = "
[[policy]]
name = 'bgp'
to = 'local'
service = 'tcp/179'
action = 'allow'\n";
const RULE: &str =
    r#"drop tcp any any -> any any (msg:"planted"; content:"forbidden words"; sid:1;)"#;

pub(crate) struct Nodes {
    pub(crate) site: Site,
    pub(crate) authority: Authority,
    pub(crate) folder: TempDir,
}

impl Nodes {
    /// They are numbered from 1.
    pub(crate) fn new(count: usize) -> Self {
        let (site, folder) = (Site::new(count).unwrap(), TempDir::new().unwrap());
        let authority =
            Authority::new(&folder.path().join("ca"), "/CN=Nodes", KeyKind::P256).unwrap();
        let nodes = Self { site, authority, folder };
        for node in 1..=count {
            fs::create_dir(nodes.folder_of(node)).unwrap();
            fs::write(nodes.folder_of(node).join("local.rules"), RULE).unwrap();
            let names = format!("IP:172.16.0.1{node}");
            nodes
                .authority
                .issue(&format!("node{node}"), &format!("/CN={node}"), &names, KeyKind::P256)
                .unwrap();
        }
        nodes
    }

    pub(crate) fn folder_of(&self, node: usize) -> PathBuf {
        self.folder.path().join(format!("node{node}"))
    }

    /// `lan` and `wan` are more keys for those ports.
    pub(crate) fn ports(node: usize, [lan, wan]: [&str; 2]) -> String {
        format!(
            "ports.lan = {{ interface = 'lan0', zone = 'inside', addresses = '10.1.0.1{node}/24', {lan} }}
             ports.wan = {{ interface = 'wan0', zone = 'outside', addresses = '203.0.113.1{node}/24', {wan} }}\n"
        )
    }

    pub(crate) fn ha(&self, node: usize, mode: &str) -> String {
        let all =
            Vec::from_iter((1..=self.site.nodes.len()).map(|it| format!("172.16.0.1{it}:7400")));
        format!(
            "[ha]\nmode = {mode:?}\nlisten = {:?}\npeers = {all:?}\nca = '../ca/ca.pem'
             certificate = '../ca/node{node}.pem'\nkey = '../ca/node{node}.key'\n",
            all[node - 1]
        )
    }

    pub(crate) fn start(&self, node: usize, config: &str) -> Daemon {
        Daemon::start(&self.site.nodes[node - 1], Path::new(BINARY), &self.folder_of(node), config)
            .unwrap()
    }

    pub(crate) fn send_by(&self, gateway: &str) {
        self.site.inside.run(&format!("ip route replace default via {gateway}")).unwrap();
    }

    pub(crate) fn download(&self) -> Trickle {
        Trickle::start(&self.site.client, &self.site.server, SERVER.into()).unwrap()
    }

    /// FRR on a node, with the project's own example.
    pub(crate) fn frr(&self, node: usize) -> [Process; 2] {
        let config = include_str!("../../../../packaging/frr/frr.conf");
        let config = config.replace("203.0.113.11", &format!("203.0.113.1{node}"));
        Process::frr(&self.site.nodes[node - 1], &self.folder_of(node).join("frr"), &config)
            .unwrap()
    }

    /// FRR on a router, which announces its host's network, and any route in its kernel.
    pub(crate) fn router(&self, is_outside: bool, hold_seconds: u32) -> [Process; 2] {
        let (host, number, near, far) = match is_outside {
            true => (&self.site.outside, 65002, "203.0.113", "192.0.2"),
            false => (&self.site.inside, 65001, "10.1.0", "10.0.0"),
        };
        let config = format!(
            "router bgp {number}
             bgp router-id {near}.254
             no bgp ebgp-requires-policy
             timers bgp 1 {hold_seconds}
             neighbor nodes peer-group
             neighbor nodes remote-as 65000
             bgp listen range {near}.0/24 peer-group nodes
             address-family ipv4 unicast
             network {far}.0/24
             redistribute kernel\n"
        );
        Process::frr(host, &self.folder.path().join(format!("as{number}")), &config).unwrap()
    }
}

pub(crate) fn show(daemon: &Daemon, subject: &str) -> Value {
    serde_json::from_str(&daemon.ask(&format!("show {subject} --json")).unwrap()).unwrap()
}

pub(crate) fn wait_until_safe(daemons: &[&Daemon]) {
    let is_safe = |daemon: &&Daemon| show(daemon, "ha")["safe_to_fail_over"] == true;
    wait_until("it is safe to fail over", || daemons.iter().all(is_safe)).unwrap();
}
