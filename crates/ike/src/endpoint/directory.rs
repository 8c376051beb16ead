//! Finding the peers that a stranger could be, without looking at all of them.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ngfwd_crypto::Identity;

use crate::handshake::Welcome;
use crate::{Path, PeerId, PeerSettings, Remote};

/// Of peers that nothing but their keys tells apart, only this many are tried.
const MOST_CANDIDATES: usize = 8;

#[derive(Default)]
pub(super) struct Directory {
    /// By local address, and remote address or any.
    gates: HashMap<(IpAddr, Option<IpAddr>), Gate>,
}

#[derive(Default)]
struct Gate {
    /// Each with the number of peers that have it. Many peers share a few.
    welcomes: Vec<(Welcome, usize)>,
    by_remote_id: HashMap<Option<Identity>, BTreeSet<PeerId>>,
}

/// `None` for a name that has no address yet.
fn key(settings: &PeerSettings, address: Option<IpAddr>) -> Option<(IpAddr, Option<IpAddr>)> {
    (address.is_some() || settings.remote == Remote::Any).then_some((settings.local, address))
}

impl Directory {
    pub(super) fn insert(&mut self, id: PeerId, settings: &PeerSettings, address: Option<IpAddr>) {
        let Some(key) = key(settings, address) else { return };
        let (gate, welcome) = (self.gates.entry(key).or_default(), Welcome::of(settings));
        match gate.welcomes.iter_mut().find(|(known, _)| *known == welcome) {
            Some((_, count)) => *count += 1,
            None => gate.welcomes.push((welcome, 1)),
        }
        gate.by_remote_id.entry(settings.remote_id.clone()).or_default().insert(id);
    }

    /// With what it was inserted with.
    pub(super) fn remove(&mut self, id: PeerId, settings: &PeerSettings, address: Option<IpAddr>) {
        let Some(key) = key(settings, address) else { return };
        let (Some(gate), welcome) = (self.gates.get_mut(&key), Welcome::of(settings)) else {
            return;
        };
        gate.welcomes.retain_mut(|(known, count)| {
            *count -= usize::from(*known == welcome);
            *count > 0
        });
        if let Some(ids) = gate.by_remote_id.get_mut(&settings.remote_id) {
            ids.remove(&id);
            if ids.is_empty() {
                gate.by_remote_id.remove(&settings.remote_id);
            }
        }
        if gate.welcomes.is_empty() {
            self.gates.remove(&key);
        }
    }

    /// The more specific comes first.
    fn gates(&self, path: &Path) -> impl Iterator<Item = &Gate> {
        let local = path.local.ip();
        [Some(path.remote.ip()), None]
            .into_iter()
            .filter_map(move |it| self.gates.get(&(local, it)))
    }

    pub(super) fn knows(&self, path: &Path) -> bool {
        self.gates(path).next().is_some()
    }

    /// For the peers that have this very address, and then for those that may have any.
    pub(super) fn welcomes(&self, path: &Path) -> impl Iterator<Item = Welcome> {
        self.gates(path).map(|gate| {
            let mut widest = Welcome::default();
            gate.welcomes.iter().for_each(|(welcome, _)| widest.widen(welcome));
            widest
        })
    }

    /// Those that may have this identity, the best match first.
    pub(super) fn candidates(&self, path: &Path, identity: Identity) -> Vec<PeerId> {
        let keys = [Some(identity), None];
        let sets = self
            .gates(path)
            .flat_map(|gate| keys.iter().filter_map(|it| gate.by_remote_id.get(it)));
        sets.flatten().copied().take(MOST_CANDIDATES).collect()
    }

    /// Those that a failure on this path may concern, unless they are too many to tell.
    pub(super) fn suspects(&self, path: &Path) -> Vec<PeerId> {
        let ids = self.gates(path).take(1).flat_map(|gate| gate.by_remote_id.values().flatten());
        let ids: Vec<_> = ids.copied().take(MOST_CANDIDATES + 1).collect();
        if ids.len() > MOST_CANDIDATES { Vec::new() } else { ids }
    }
}
