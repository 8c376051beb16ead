//! client [eth0] ── [lan0] firewall [wan0] ── [eth0] server, with no way out.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use anyhow::Result;

use crate::{Host, Impairment, Wan, wait_until};

pub const CLIENT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
pub const SERVER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 80);
pub const CLIENT6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10);
pub const SERVER6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x80);

/// Every interface keeps Linux's default offloads.
pub struct Network {
    pub client: Host,
    pub firewall: Host,
    pub server: Host,
    _wans: Vec<Wan>,
}

impl Network {
    pub fn new() -> Result<Self> {
        Self::impaired([None; 2])
    }

    /// On the client's side, and on the server's.
    pub fn impaired(links: [Option<Impairment>; 2]) -> Result<Self> {
        let (client, firewall, server) = (Host::new()?, Host::new()?, Host::new()?);
        let sides = [(&client, "lan0", CLIENT, CLIENT6), (&server, "wan0", SERVER, SERVER6)];
        let mut wans = Vec::new();
        for ((host, port, address, address6), link) in sides.into_iter().zip(links) {
            match link {
                Some(link) => wans.push(Wan::between([(&firewall, port), (host, "eth0")], link)?),
                None => firewall.cable(port, host, "eth0")?,
            }
            host.configure("eth0", &format!("{address}/24 {address6}/64"), "")?;
        }
        for (host, ..) in sides {
            wait_until("the link is up", || host.has_link())?;
        }
        Ok(Self { client, firewall, server, _wans: wans })
    }
}

impl Host {
    pub fn has_link(&self) -> bool {
        self.run("ip link show eth0").is_ok_and(|link| link.contains("state UP"))
    }
}

/// The client may connect out, except to telnet; nothing may connect in.
/// Events go to `eve.json` beside the file.
pub fn config(rules: &Path) -> String {
    format!(
        r#"version = 1

[ports.lan]
interface = "lan0"
zone = "inside"
wire = "wan"

[ports.wan]
interface = "wan0"
zone = "outside"

[[policy]]
name = "no-telnet"
service = "tcp/23"
action = "reject"

[[policy]]
name = "outbound"
from = "inside"
to = "outside"
action = "allow"

[ips]
rules = {rules:?}
variables = {{ HOME_NET = ["{CLIENT}", "{CLIENT6}"] }}

[log]
eve = "eve.json"
"#
    )
}
