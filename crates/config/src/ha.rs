//! `[ha]`: the other nodes of this firewall.

use std::net::SocketAddr;
use std::path::Path;

use ngfwd_tls::Peering;

use crate::document::Table;
use crate::error::{Checked, Fault};
use crate::key_files::KeyFiles;
use crate::settings::listening_address;
use crate::{Config, Keys};

const KEYS: &[&str] = &["mode", "listen", "peers", "certificate", "key", "ca"];
const MODES: &[(&str, HaMode)] = &[("standby", HaMode::Standby), ("cluster", HaMode::Cluster)];
const MOST_PEERS: usize = 15;

#[derive(Clone, Debug, PartialEq)]
pub struct Ha {
    pub mode: HaMode,
    pub listen: SocketAddr,
    /// Each has another IP address, of the family of `listen`.
    pub peers: Vec<SocketAddr>,
    pub peering: Peering,
    /// Only an [`Overlay`](crate::Overlay) sets it.
    pub is_standby: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HaMode {
    /// One node at a time is active.
    Standby,
    /// All nodes forward.
    Cluster,
}

impl Ha {
    /// In a cluster: this node's rank by address, and the number of nodes.
    pub fn place(&self) -> Option<(usize, usize)> {
        let rank = self.peers.iter().filter(|peer| peer.ip() < self.listen.ip()).count();
        (self.mode == HaMode::Cluster).then_some((rank, self.peers.len() + 1))
    }
}

impl Config {
    pub fn is_standby(&self) -> bool {
        self.ha.as_ref().is_some_and(|ha| ha.is_standby)
    }
}

/// `config` has its ports and tunnels.
pub(crate) fn read(
    root: &Table<'_>,
    config: &Config,
    folder: &Path,
    warnings: &mut Vec<Fault>,
) -> Checked<Option<Ha>> {
    let ha = root.optional("ha", |whole| {
        let is_static = |it: &crate::Tunnel| it.kind.ipsec().is_some_and(|it| matches!(it.keys, Keys::Static { .. }));
        if let Some(tunnel) = config.tunnels.iter().find(|it| is_static(it)) {
            return Err(whole.key_fault(format!(
                "tunnel {:?} has static keys, with which two nodes would repeat sequence numbers; use IKE",
                config.ports[tunnel.port].name
            )));
        }
        read_table(&whole.table(KEYS, &[])?, folder, warnings)
    })?;
    let sharing =
        config.ports.iter().find(|port| port.routed().is_some_and(|it| !it.shared.is_empty()));
    match sharing.filter(|_| ha.as_ref().is_none_or(|ha| ha.mode != HaMode::Standby)) {
        Some(port) => {
            let place =
                root.required("ports")?.entries()?.into_iter().find(|it| it.key == port.name);
            let why = format!(
                r#"port {:?} has "shared" addresses, which need [ha] mode = "standby""#,
                port.name
            );
            Err(place.unwrap_or(root.required("ports")?).key_fault(why))
        }
        None => Ok(ha),
    }
}

fn read_table(table: &Table<'_>, folder: &Path, warnings: &mut Vec<Fault>) -> Checked<Ha> {
    let mode = table.required("mode")?.word("mode", MODES)?;
    let listen = listening_address(table.required("listen")?)?;
    if listen.ip().is_unspecified() {
        return Err(table
            .required("listen")?
            .fault("give the address by which the peers know this node"));
    }
    let mut peers = Vec::<SocketAddr>::new();
    for item in table.required("peers")?.some_items()? {
        let peer = listening_address(item)?;
        if peer == listen {
            // So that all nodes can have the same list.
            continue;
        } else if peers.iter().chain([&listen]).any(|it| it.ip() == peer.ip()) {
            return Err(item.fault(format!("two nodes cannot both be at {}", peer.ip())));
        } else if peer.is_ipv6() != listen.is_ipv6() {
            return Err(item.fault(r#"a peer's address must be of the family of "listen""#));
        }
        peers.push(peer);
    }
    if !(1..=MOST_PEERS).contains(&peers.len()) {
        return Err(table
            .required("peers")?
            .fault(format!("there must be from 1 to {MOST_PEERS} other nodes")));
    }
    let (mut files, place) = (KeyFiles::new(folder), table.required("certificate")?);
    let (certificate, ca) = (files.public(place)?, files.public(table.required("ca")?)?);
    let key = files.secret(table.required("key")?)?;
    let peering = Peering::load(certificate.expose(), key.expose(), ca.expose(), listen.ip());
    warnings.append(&mut files.warnings);
    Ok(Ha {
        mode,
        listen,
        peers,
        peering: peering.map_err(|why| place.fault(why))?,
        is_standby: false,
    })
}
