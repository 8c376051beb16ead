//! Several firewalls side by side, with no way out. Node N has addresses that end in 10 + N.
//!
//! ```text
//!  10.0.0.20          10.1.0.0/24             203.0.113.0/24           192.0.2.80
//!  client ── inside (.254) ──┬─ [lan0] node [wan0] ─┬── (.254) outside ── server
//!                            └─ [lan0] node [wan0] ─┘      and 172.16.0.0/24 on each [sync0]
//! ```

use anyhow::Result;

use crate::Host;

/// The nodes' `lan0` and `wan0` have no address, and the routers no route but their own networks.
pub struct Site {
    pub client: Host,
    pub inside: Host,
    pub nodes: Vec<Host>,
    pub outside: Host,
    pub server: Host,
    _switch: Host,
}

impl Site {
    pub fn new(count: usize) -> Result<Self> {
        let switch = Host::new()?;
        for bridge in ["lan", "wan", "sync"] {
            switch.run(&format!("ip link add {bridge} up type bridge mcast_snooping 0"))?;
        }
        let plug = |bridge: &str, number: usize, host: &Host| {
            switch.cable(&format!("{bridge}{number}"), host, &format!("{bridge}0"))?;
            switch.run(&format!("ip link set {bridge}{number} master {bridge}"))
        };
        let side = |bridge: &str, near: &str, far: &str, last: u8| -> Result<_> {
            let (router, host) = (Host::new()?, Host::new()?);
            router.tune("ipv4/ip_forward", "1")?;
            router.tune("ipv4/fib_multipath_hash_policy", "1")?;
            plug(bridge, 254, &router)?;
            router.configure(&format!("{bridge}0"), &format!("{near}.254/24"), "")?;
            router.cable("far", &host, "eth0")?;
            router.configure("far", &format!("{far}.1/24"), "")?;
            host.configure("eth0", &format!("{far}.{last}/24"), &format!("{far}.1"))?;
            Ok((router, host))
        };
        let (inside, client) = side("lan", "10.1.0", "10.0.0", 20)?;
        let (outside, server) = side("wan", "203.0.113", "192.0.2", 80)?;
        let node = |number| -> Result<Host> {
            let node = Host::new()?;
            ["lan", "wan", "sync"]
                .iter()
                .try_for_each(|bridge| plug(bridge, number, &node).map(drop))?;
            node.configure("sync0", &format!("172.16.0.{}/24", 10 + number), "")?;
            Ok(node)
        };
        let nodes = (1..=count).map(node).collect::<Result<_>>()?;
        Ok(Self { client, inside, nodes, outside, server, _switch: switch })
    }
}
