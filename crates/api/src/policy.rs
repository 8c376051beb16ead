//! The policy in force.

use std::collections::BTreeMap;

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

#[derive(Debug, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PolicyQuery {
    /// Only the rule of this name
    #[arg(long)]
    pub name: Option<String>,
    /// Only rules that can match a flow from or to this zone
    #[arg(long)]
    pub zone: Option<String>,
    /// Only rules that can match a flow from this address or network
    #[arg(long, value_name = "ADDRESS")]
    pub source: Option<String>,
    /// Only rules that can match a flow to this address or network
    #[arg(long, value_name = "ADDRESS")]
    pub destination: Option<String>,
    /// Only rules that can match this IP protocol, by name or number
    #[arg(long)]
    pub protocol: Option<String>,
    /// Only rules that can match a flow to this TCP or UDP port
    #[arg(long, value_name = "NUMBER")]
    pub port: Option<u16>,
    /// Only rules without hits
    #[arg(long)]
    #[serde(default)]
    pub unused: bool,
    /// List no more than this
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Policy {
    /// The file whose lines are given, as it was when it was applied.
    pub config: String,
    /// Listed or not.
    pub matched: u64,
    /// In the order in which they are tried.
    pub rules: Vec<PolicyRule>,
    /// New flows that no rule matched, and that were dropped.
    pub default_hits: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyRule {
    pub name: String,
    pub line: usize,
    #[serde(flatten)]
    pub selector: Selector,
    /// Its other keys, as they are written. A `source` or `destination` that names a domain or a list
    /// is here, and null above.
    pub conditions: BTreeMap<String, Vec<String>>,
    /// `allow`, `drop` or `reject`.
    pub action: String,
    pub inspect: bool,
    pub uplink: Option<String>,
    /// New flows that it has decided. A reload keeps the count of a rule that keeps its name.
    pub hits: u64,
}

/// Null matches anything.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Selector {
    pub from: Option<Members>,
    pub to: Option<Members>,
    pub source: Option<Members>,
    pub destination: Option<Members>,
    pub service: Option<Members>,
}

/// Named sets are expanded.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Members {
    /// Up to eight.
    pub first: Vec<String>,
    pub count: usize,
}
