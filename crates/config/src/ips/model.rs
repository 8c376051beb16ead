//! `[ips]`, checked.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::AddressRange;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ips {
    /// That of `profile`, or else of the table, if there is one.
    pub line: Option<usize>,
    /// Files, folders of `*.rules`, or archives.
    pub rules: Vec<PathBuf>,
    /// The names of `[lists]`, in which rules may look digests up.
    pub lists: Vec<String>,
    /// What `rules update` fetches.
    pub sources: Vec<RuleSource>,
    pub variables: BTreeMap<String, String>,
    /// A rejected rule, or a line of tuning that cannot be honoured, is an error.
    pub strict: bool,
    /// Overrides recognition.
    pub dialect: Option<Dialect>,
    /// Raise alerts and drop nothing.
    pub alert_only: bool,
    pub profile: Option<Profile>,
    pub choices: Vec<(Verb, Selection)>,
    pub choice_files: Vec<(Verb, PathBuf)>,
    pub modify_files: Vec<PathBuf>,
    pub threshold_files: Vec<PathBuf>,
    pub exceptions: Vec<Exception>,
    /// In bytes. `None` keeps the engine's default.
    pub stream_depth: Option<u64>,
    pub body_depth: Option<u64>,
    pub memory: Option<u64>,
    /// Whether traffic is dropped at each limit. One that is left out keeps the engine's default.
    pub drops_at: Vec<(Limit, bool)>,
}

impl Ips {
    pub fn tuning_files(&self) -> impl Iterator<Item = &PathBuf> {
        let choice_files = self.choice_files.iter().map(|(_, path)| path);
        choice_files.chain(&self.modify_files).chain(&self.threshold_files)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleSource {
    /// Safe as a file name.
    pub name: String,
    pub origin: Origin,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    /// May hold a secret anywhere, so it must never be shown.
    Url(String),
    File(PathBuf),
}

impl fmt::Debug for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(_) => out.write_str("Url(..)"),
            Self::File(path) => path.fmt(out),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Suricata,
    Snort2,
    Snort3,
}

impl Dialect {
    pub const NAMES: [(&'static str, Self); 3] =
        [("suricata", Self::Suricata), ("snort2", Self::Snort2), ("snort3", Self::Snort3)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Connectivity,
    Balanced,
    Security,
    MaxDetect,
}

impl Profile {
    pub const NAMES: [(&'static str, Self); 4] = [
        ("connectivity", Self::Connectivity),
        ("balanced", Self::Balanced),
        ("security", Self::Security),
        ("max-detect", Self::MaxDetect),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Enable,
    Disable,
    Drop,
    Reject,
    Alert,
}

/// Selectors of rules. The engine reads them, and blames this line for a mistake.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub text: String,
    pub file: PathBuf,
    pub line: usize,
}

/// At least one end is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Exception {
    pub rules: Vec<Selection>,
    pub source: Option<Vec<AddressRange>>,
    pub destination: Option<Vec<AddressRange>>,
    /// It also covers traffic with the two ends exchanged.
    pub either_way: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory,
    Work,
    Backtracking,
    Malformed,
    Oversized,
    Decompression,
    StreamDepth,
    BodyDepth,
}
