//! Reloading, confirming and rolling back.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Reload {
    /// Without it, the daemon reads the file that it was started with.
    pub config: Option<ConfigFile>,
    /// Roll back unless a confirmation comes within this time, which is at most a day.
    pub confirm_seconds: Option<u32>,
    /// Keep the running configuration, and only read its rule files again.
    pub rules_only: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    /// Absolute. It need not exist: it names the text in messages, and relative paths start at its
    /// folder.
    pub path: String,
    /// TOML.
    pub text: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Rollback {
    /// Without it, the one that was running before this one.
    pub revision: Option<u32>,
}

/// A change that is now in force on every worker, and for every live flow.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// Null if no history is kept.
    pub revision: Option<u32>,
    pub changes: Vec<Difference>,
    pub rules: RuleChanges,
    /// Keys that have changed, and keep their old values until a restart.
    pub needs_restart: Vec<String>,
    pub unconfirmed: Option<Unconfirmed>,
    pub warnings: Vec<String>,
}

/// Values are for people: long ones are cut short, and those that may be secret are hidden.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Such as `flows.timeouts.icmp` or `policy.web.action`.
    pub key: String,
    /// Null if something was added.
    pub before: Option<String>,
    /// Null if something was removed.
    pub after: Option<String>,
}

/// Rules are named by `gid:sid`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RuleChanges {
    pub loaded: usize,
    pub rejected: usize,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// In their text, tuning, variables or datasets.
    pub changed: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Unconfirmed {
    pub seconds_left: u64,
    /// The revision that comes back when they are up.
    pub falls_back_to: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Confirmed {
    pub revision: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Oldest first.
    pub revisions: Vec<Revision>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub number: u32,
    /// When it was first applied.
    pub time: String,
    /// The file that it came from.
    pub config: String,
    /// Where a rollback from it leads.
    pub parent: Option<u32>,
    pub running: bool,
}
