//! What the caller says about a peer.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_crypto::{Credentials, Identity, Proposal, Secret, TrafficSelector, Trust};

/// The caller's name for a peer.
pub type PeerId = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerSettings {
    pub local: IpAddr,
    pub remote: Remote,
    /// Otherwise it only responds, as it always does to [`Remote::Any`].
    pub initiates: bool,
    pub local_id: Identity,
    /// `None` accepts whoever authenticates.
    pub remote_id: Option<Identity>,
    pub authentication: Authentication,
    /// In order of preference, each with a PRF and a group.
    pub ike_proposals: Vec<Proposal>,
    /// For ESP or AH. The groups are for rekeys; the first child takes its keys from the IKE SA.
    pub child_proposals: Vec<Proposal>,
    pub is_transport: bool,
    /// Transport mode takes only the protocol and ports from them: its addresses are the path's.
    pub selectors: Selectors,
    /// Hard limits. A rekey starts at a random point from 80% to 90% of each.
    pub ike_lifetime: Duration,
    pub child_lifetime: Duration,
    /// The peer is asked whether it lives after this much silence.
    pub dpd_interval: Option<Duration>,
    /// Put ESP in UDP even if no NAT is found.
    pub forces_udp: bool,
    /// Offer flow tags in IVs.
    pub tags_flows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remote {
    Address(IpAddr),
    /// A name, whose address [`Endpoint::resolved`](crate::Endpoint::resolved) supplies.
    Named,
    /// Whoever authenticates.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Authentication {
    Psk(Secret),
    Certificates { credentials: Arc<Credentials>, trust: Arc<Trust> },
}

impl Authentication {
    pub(crate) fn in_words(&self) -> &'static str {
        match self {
            Self::Psk(_) => "a pre-shared key",
            Self::Certificates { .. } => "a certificate",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selectors {
    pub local: Vec<TrafficSelector>,
    pub remote: Vec<TrafficSelector>,
}

impl PeerSettings {
    /// Whether SAs that were agreed under `old` may stay. The rest applies from the next exchange.
    pub(crate) fn continues(&self, old: &Self) -> bool {
        let is_same_secret = match (&self.authentication, &old.authentication) {
            (Authentication::Psk(new), Authentication::Psk(old)) => new == old,
            (Authentication::Certificates { .. }, Authentication::Certificates { .. }) => true,
            _ => false,
        };
        is_same_secret
            && (self.local, self.remote) == (old.local, old.remote)
            && (&self.local_id, &self.remote_id) == (&old.local_id, &old.remote_id)
            && self.ike_proposals == old.ike_proposals
            && self.child_proposals == old.child_proposals
            && self.selectors == old.selectors
            && self.is_transport == old.is_transport
            && (self.forces_udp, self.tags_flows) == (old.forces_udp, old.tags_flows)
    }
}
