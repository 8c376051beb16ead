//! Narrowing traffic selectors (RFC 7296, 2.9), and putting them into words.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use ngfwd_crypto::TrafficSelector;

use crate::words::list;
use crate::{Path, PeerSettings, Selectors};

/// All that a payload can hold.
const MOST: usize = 255;

impl Selectors {
    /// What the settings allow on this path.
    pub(crate) fn allowed(settings: &PeerSettings, path: &Path) -> Self {
        let selectors = settings.selectors.clone();
        if settings.is_transport { selectors.between_ends(path) } else { selectors }
    }

    /// The same protocols and ports, for the path's addresses. Behind a NAT the two ends know
    /// those differently, and each uses its own (RFC 7296, 2.23.1).
    pub(crate) fn between_ends(self, path: &Path) -> Self {
        let at = |mut selectors: Vec<TrafficSelector>, address: IpAddr| {
            if selectors.is_empty() {
                selectors.push(IpNet::from(address).into());
            }
            selectors.iter_mut().for_each(|selector| selector.addresses = address..=address);
            selectors
        };
        Self { local: at(self.local, path.local.ip()), remote: at(self.remote, path.remote.ip()) }
    }

    /// What both allow, unless that is nothing.
    pub(crate) fn shared_with(&self, other: &Self) -> Option<Self> {
        let (local, remote) =
            (narrow(&self.local, &other.local), narrow(&self.remote, &other.remote));
        (!local.is_empty() && !remote.is_empty()).then_some(Self { local, remote })
    }

    pub(crate) fn in_words(&self) -> String {
        let side = |selectors: &[TrafficSelector]| list(selectors.iter().map(spell));
        format!("{} here and {} there", side(&self.local), side(&self.remote))
    }
}

fn narrow(ours: &[TrafficSelector], theirs: &[TrafficSelector]) -> Vec<TrafficSelector> {
    let covers = |wide: &TrafficSelector, narrow: &TrafficSelector| {
        intersect(wide, narrow).as_ref() == Some(narrow)
    };
    let mut kept: Vec<TrafficSelector> = Vec::new();
    let all =
        ours.iter().flat_map(|ours| theirs.iter().filter_map(|theirs| intersect(ours, theirs)));
    for selector in all.take(4 * MOST) {
        if kept.len() < MOST && !kept.iter().any(|wide| covers(wide, &selector)) {
            kept.retain(|narrow| !covers(&selector, narrow));
            kept.push(selector);
        }
    }
    kept
}

fn intersect(one: &TrafficSelector, other: &TrafficSelector) -> Option<TrafficSelector> {
    let protocol = match (one.protocol, other.protocol) {
        (0, protocol) | (protocol, 0) => protocol,
        (one, other) => (one == other).then_some(one)?,
    };
    // Every IPv4 address sorts before every IPv6 address, so two families never overlap.
    let addresses = overlap(&one.addresses, &other.addresses)?;
    Some(TrafficSelector { addresses, protocol, ports: overlap(&one.ports, &other.ports)? })
}

fn overlap<T: Ord + Copy>(
    one: &RangeInclusive<T>,
    other: &RangeInclusive<T>,
) -> Option<RangeInclusive<T>> {
    Some(*one.start().max(other.start())..=*one.end().min(other.end()))
        .filter(|range| !range.is_empty())
}

fn spell(selector: &TrafficSelector) -> String {
    let (first, last) = (*selector.addresses.start(), *selector.addresses.end());
    let is_exact = |network: &IpNet| network.network() == first && network.broadcast() == last;
    let network = (0..=128).filter_map(|length| IpNet::new(first, length).ok()).find(is_exact);
    let addresses =
        network.map_or_else(|| format!("{first}-{last}"), |network| network.to_string());
    match (selector.protocol, selector.ports.clone().into_inner()) {
        (0, (0, u16::MAX)) => addresses,
        (protocol, (0, u16::MAX)) => format!("{addresses}[{protocol}]"),
        (protocol, (first, last)) => format!("{addresses}[{protocol}/{first}-{last}]"),
    }
}
