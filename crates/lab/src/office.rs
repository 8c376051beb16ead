//! A routed network with no way out.
//!
//! ```text
//! client ──┐                  ┌─ [wan0] ─── [main] ───┐
//! private ─┼─ [lan0] firewall ┼─ [wan1] ─── [backup] ─┴ provider ── remote
//! server ──┘                  └─ [narrow0] ─ branch
//! ```

use anyhow::Result;

use crate::Host;

/// The firewall's interfaces have no address: those that the hosts take for gateways are ngfwd's.
pub struct Office {
    pub client: Host,
    /// Has only a unique local IPv6 address.
    pub private: Host,
    pub server: Host,
    pub firewall: Host,
    pub provider: Host,
    /// The provider's path to its addresses that end in 81 has an MTU of 1,300.
    pub remote: Host,
    /// On a link with an MTU of 1,280.
    pub branch: Host,
    _switch: Host,
}

impl Office {
    pub fn new() -> Result<Self> {
        let (firewall, switch) = (Host::new()?, Host::new()?);
        switch.run("ip link add switch up type bridge mcast_snooping 0")?;
        let plug = |port: &str, host: &Host, interface: &str| {
            switch.cable(port, host, interface)?;
            switch.run(&format!("ip link set {port} master switch"))
        };
        let inside = |port, addresses, gateways| -> Result<Host> {
            let host = Host::new()?;
            plug(port, &host, "eth0")?;
            host.configure("eth0", addresses, gateways)?;
            Ok(host)
        };
        plug("firewall", &firewall, "lan0")?;
        let client = inside("client", "10.0.0.20/24 2001:db8:1::20/64", "10.0.0.1 2001:db8:1::1")?;
        let server = inside("server", "10.0.0.10/24 2001:db8:1::10/64", "10.0.0.1 2001:db8:1::1")?;
        let private = inside("private", "fd00:1::30/64", "fd00:1::1")?;

        let (provider, remote, branch) = (Host::new()?, Host::new()?, Host::new()?);
        for (name, value) in [
            ("ipv4/ip_forward", "1"),
            ("ipv6/conf/all/forwarding", "1"),
            ("ipv4/conf/all/rp_filter", "0"),
            ("ipv4/conf/default/rp_filter", "0"),
        ] {
            provider.tune(name, value)?;
        }
        for host in [&provider, &remote] {
            host.tune("ipv4/icmp_ratelimit", "0")?;
            host.tune("ipv6/icmp/ratelimit", "0")?;
        }
        firewall.cable("wan0", &provider, "main")?;
        firewall.cable("wan1", &provider, "backup")?;
        provider.cable("far", &remote, "eth0")?;
        provider.configure("main", "203.0.113.1/24 2001:db8:a::1/64", "")?;
        provider.configure("backup", "198.51.100.1/25", "")?;
        provider.configure("far", "192.0.2.1/24 2001:db8:f::1/64", "")?;
        for route in [
            "2001:db8:1::/48 via 2001:db8:a::2",
            "2001:db8:2::/48 via 2001:db8:a::2",
            "192.0.2.81 dev far mtu lock 1300",
            "2001:db8:f::81 dev far mtu lock 1300",
            // Where forged sources are.
            "blackhole 198.18.0.0/15",
        ] {
            provider.run(&format!("ip route add {route}"))?;
        }
        // The last IPv6 address is the one that it prefers as a source.
        let addresses = "192.0.2.80/24 192.0.2.81/24 2001:db8:f::81/64 2001:db8:f::80/64";
        remote.configure("eth0", addresses, "192.0.2.1 2001:db8:f::1")?;

        firewall.cable("narrow0", &branch, "eth0")?;
        branch.run("ip link set eth0 mtu 1280")?;
        branch.configure("eth0", "198.51.100.130/25 2001:db8:b::80/64", "2001:db8:b::1")?;
        Ok(Self { client, private, server, firewall, provider, remote, branch, _switch: switch })
    }
}
