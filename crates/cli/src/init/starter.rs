//! The text of a first configuration. What the user gave goes into strings, never into comments.

use std::fmt::Display;

use super::Routing;
use crate::terminal;

pub(super) fn text(inside: &str, outside: &str, routing: &Routing) -> String {
    let (inside, outside) = (device(inside), device(outside));
    if routing.gateway.is_empty() {
        wire(&inside, &outside)
    } else {
        gateway(&inside, &outside, routing)
    }
}

fn wire(inside: &str, outside: &str) -> String {
    format!(
        r#"# ngfwd as a wire: what enters by one port leaves by the other, if policy allows.
# Linux must have no address on these devices, and keep them out of bridges.
{START}
[ports.inside]                       # a port's name is also its zone
{inside}
wire = "outside"

[ports.outside]
{outside}
{OUTBOUND}
# A DHCP answer is not addressed to where the question came from, so it is not a reply.
[[policy]]
name = "dhcp-answers"
from = "outside"
service = ["udp/68", "udp/546"]
action = "allow"

[ips]
# Rules take the private IPv4 networks for yours, unless you name others.
# variables = {{ HOME_NET = ["192.0.2.0/24", "2001:db8::/48"] }}
{END}"#
    )
}

fn gateway(inside: &str, outside: &str, routing: &Routing) -> String {
    let Routing { inside_address, outside_address, gateway } = routing;
    let (inside_addresses, outside_addresses) = (list(inside_address), list(outside_address));
    let home = list(inside_address.iter().map(|own| own.trunc()));
    let routes = String::from_iter(gateway.iter().map(|via| {
        let all = if via.is_ipv4() { "0.0.0.0/0" } else { "::/0" };
        format!("\n[[routes]]\nto = \"{all}\"\nvia = \"{via}\"\nport = \"outside\"\n")
    }));
    let nat = if inside_address.iter().any(|own| own.addr().is_ipv4()) { NAT } else { "" };
    format!(
        r#"# ngfwd as a gateway. It closes these devices to Linux, so log in through another.
# It serves no DHCP and sends no router advertisements.
{START}
[ports.inside]                       # a port's name is also its zone
{inside}
addresses = {inside_addresses}

[ports.outside]
{outside}
addresses = {outside_addresses}
{routes}{nat}{OUTBOUND}
[ips]
variables = {{ HOME_NET = {home} }}
{END}"#
    )
}

const START: &str = "version = 1

# One worker runs on the last CPU, unless you name a CPU for each.
# [dataplane]
# cores = [2, 3]
";

const NAT: &str = r#"
# IPv4 leaves with the outside address. IPv6 is routed as it is.
[[nat]]
name = "masquerade"
to = "outside"
masquerade = true
"#;

const OUTBOUND: &str = r#"
# First match wins, and nothing else passes. Replies need no rule.
[[policy]]
name = "outbound"
from = "inside"
to = "outside"
action = "allow"
"#;

const END: &str = r#"
# Nothing is inspected until there are rules. For a published set, uncomment these lines and run
# `ngfwd rules update`.
# profile = "balanced"
# sources.et-open = "https://rules.emergingthreats.net/open/suricata-7.0.3/emerging.rules.tar.gz"

[log]
eve = "/var/log/ngfwd/eve.json"
"#;

/// No name of a Linux interface has a colon.
fn device(name: &str) -> String {
    format!("{} = {}", if name.contains(':') { "pci" } else { "interface" }, string(name))
}

/// Every escape that these two write means the same in TOML.
fn string(text: &str) -> String {
    terminal::escape(&serde_json::Value::from(text).to_string())
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items = items.into_iter().map(|item| string(&item.to_string()));
    format!("[{}]", Vec::from_iter(items).join(", "))
}
