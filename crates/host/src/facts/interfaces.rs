//! Linux's network interfaces.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, io};

use super::tree::{Tree, field, number, text};
use super::{Fact, Unread};

pub(crate) struct Interface {
    pub(crate) is_ethernet: Fact<bool>,
    /// The address of the PCI device behind it.
    pub(crate) pci: Fact<Option<String>>,
    /// How Linux itself uses it, as the end of a sentence.
    pub(crate) use_by_linux: Fact<Option<String>>,
}

pub(super) fn all(root: &Tree) -> Fact<BTreeMap<String, Interface>> {
    const ARPHRD_ETHER: usize = 1;
    let all = root.at("sys/class/net");
    let addressed = addressed(root);
    let read = |name: String| {
        let folder = all.at(&name);
        let interface = Interface {
            is_ethernet: folder.at("type").parse(number).map(|kind| kind == ARPHRD_ETHER),
            pci: folder.target().map(|path| nearest_pci_address(&path?)),
            use_by_linux: use_by_linux(&name, &folder, &addressed),
        };
        (name, interface)
    };
    // The bonding driver keeps a file among them.
    let names = all.entries()?.into_iter().filter(|name| all.at(name).is_folder());
    Ok(names.map(read).collect())
}

/// Of `../../devices/pci0000:00/0000:00:03.0/virtio2/net/eth0`.
fn nearest_pci_address(path: &str) -> Option<String> {
    let is_address = |part: &&str| {
        part.matches(':').count() == 2
            && part.chars().all(|it| it.is_ascii_hexdigit() || ":.".contains(it))
    };
    path.rsplit('/').find(is_address).map(String::from)
}

/// Those with an IPv4 route, as an address brings, or with a global IPv6 address.
fn addressed(root: &Tree) -> Fact<Vec<String>> {
    let routes = root.at("proc/net/route").parse(text)?;
    let addresses = root.at("proc/net/if_inet6").parse_if_there(text)?.unwrap_or_default();
    let ipv4 = routes.lines().skip(1).filter_map(|route| route.split('\t').next());
    let ipv6 = addresses.lines().filter_map(|address| {
        match Vec::from_iter(address.split_ascii_whitespace())[..] {
            [_, _, _, "00", _, name] => Some(name),
            _ => None,
        }
    });
    Ok(ipv4.chain(ipv6).map(String::from).collect())
}

fn use_by_linux(name: &str, folder: &Tree, addressed: &Fact<Vec<String>>) -> Fact<Option<String>> {
    // A bridge, a bond or a VLAN.
    if let Some(upper) = folder.entries()?.iter().find_map(|entry| entry.strip_prefix("upper_")) {
        return Ok(Some(format!("has built {upper:?} on {name:?}")));
    }
    let is_addressed = addressed.as_ref()?.iter().any(|it| it == name);
    Ok(is_addressed.then(|| format!("has an address or a route on {name:?}")))
}

/// What `ethtool --show-features` prints. It needs no privilege.
pub fn ethtool(interface: &str) -> io::Result<String> {
    // Debian keeps it in a folder that only root's PATH has.
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin".into());
    let path = env::join_paths(env::split_paths(&path).chain(["/usr/sbin".into()]));
    let mut command = Command::new("ethtool");
    command.args(["--show-features", interface]).env("PATH", path.map_err(io::Error::other)?);
    let output = command.output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(crate) struct Offloads {
    pub(crate) lro: Switch,
    pub(crate) hardware_gro: Switch,
    pub(crate) vlan_filter: Switch,
}

#[derive(Clone, Copy)]
pub(crate) struct Switch {
    pub(crate) is_on: bool,
    pub(crate) is_fixed: bool,
}

impl Offloads {
    pub(super) fn parse(features: io::Result<String>) -> Fact<Self> {
        let features = features.map_err(|error| Unread(format!("cannot ask ethtool: {error}")))?;
        let switch = |name| {
            let state = field(&features, name);
            let state = state.ok_or_else(|| Unread(format!("ethtool does not list {name}")))?;
            Fact::Ok(Switch { is_on: state.starts_with("on"), is_fixed: state.contains("[fixed]") })
        };
        Ok(Self {
            lro: switch("large-receive-offload")?,
            hardware_gro: switch("rx-gro-hw")?,
            vlan_filter: switch("rx-vlan-filter")?,
        })
    }
}
