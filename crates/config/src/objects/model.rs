//! What a checked configuration says about applications, and about things that change while it runs.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_apps::model::Model;
use ngfwd_apps::{App, Catalog, List, Scorer};
use ngfwd_crypto::Secret;

use crate::{AddressRange, Origin, Set};

#[derive(Clone, Debug, PartialEq)]
pub struct Identify {
    pub catalog: Arc<Catalog>,
    pub model: Option<Arc<Model>>,
    /// The DNS servers whose answers are believed.
    pub resolvers: Vec<IpAddr>,
}

impl Default for Identify {
    fn default() -> Self {
        Self { catalog: Catalog::built_in(), model: None, resolvers: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    pub name: String,
    pub origin: Origin,
    pub refresh: Duration,
    /// If there are any, the source is an MMDB file.
    pub countries: Vec<String>,
    /// Where the last good download is kept.
    pub copy: Option<PathBuf>,
    /// As the configuration was read. `None` if it has yet to be downloaded.
    pub contents: Option<Arc<List>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScoreModel {
    pub name: String,
    pub path: PathBuf,
    /// In ONNX. Whoever runs the configuration must [equip](Scorer::equip) the scorer with it.
    pub contents: Arc<[u8]>,
    pub scorer: Arc<Scorer>,
}

/// A score that is at least so high.
#[derive(Clone, Debug, PartialEq)]
pub struct Threshold {
    pub scorer: Arc<Scorer>,
    pub percent: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Radius {
    pub listen: SocketAddr,
    pub secret: Secret,
    /// How long a binding lasts without an update.
    pub timeout: Duration,
}

/// What a policy rule asks beyond its selector. A list that is empty asks nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conditions {
    /// Sorted.
    pub apps: Vec<App>,
    /// Places in the configuration's lists.
    pub urls: Vec<usize>,
    /// Any one will do.
    pub scores: Vec<Threshold>,
    /// The source and the destination, where the selector cannot say.
    pub ends: [Option<Hosts>; 2],
    /// In lower case.
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub posture: Vec<String>,
    /// Each key with its values, for showing.
    pub written: Vec<(String, Vec<String>)>,
}

impl Conditions {
    /// Whether a flow's first packet is too early to tell.
    pub fn needs_content(&self) -> bool {
        !self.apps.is_empty() || self.reads_urls()
    }

    /// Whether each request of a flow may be judged otherwise.
    pub fn reads_urls(&self) -> bool {
        !self.urls.is_empty() || !self.scores.is_empty()
    }
}

/// An address may be in any of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosts {
    pub fixed: Set<AddressRange>,
    /// Places in the configuration's domains and lists.
    pub domains: Vec<usize>,
    pub lists: Vec<usize>,
}
