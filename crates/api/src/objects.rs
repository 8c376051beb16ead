//! Users, lists and domains: what policy names, and what changes without a reload.

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

/// The user with their groups, and the posture, are each replaced only if they are given.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bind {
    pub address: String,
    pub user: Option<String>,
    /// Only with a user.
    #[serde(default)]
    pub groups: Vec<String>,
    /// Tags of the device, such as `compliant`.
    pub posture: Option<Vec<String>>,
    /// How long it lasts: up to 30 days.
    pub seconds: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema, Args)]
#[serde(deny_unknown_fields)]
pub struct Unbind {
    /// The address whose user and posture are to be forgotten
    pub address: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    pub address: String,
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub user_seconds_left: Option<u64>,
    pub posture: Vec<String>,
    pub posture_seconds_left: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UserQuery {
    /// Only those in this address or network
    #[arg(long)]
    pub address: Option<String>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// List no more than this
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Users {
    /// Listed or not.
    pub matched: u64,
    /// By address.
    pub bindings: Vec<Binding>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Lists {
    pub lists: Vec<List>,
    pub domains: Vec<Domain>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct List {
    pub name: String,
    /// After those that overlap have been joined.
    pub address_ranges: usize,
    /// Domains, hosts, URLs and files' digests.
    pub names: usize,
    /// Lines that were none of those.
    pub skipped_lines: usize,
    /// Since its source was last read with success. Null if this daemon has yet to do that.
    pub fetched_seconds: Option<u64>,
    /// Why the latest attempt failed, if it did. The last good contents are then in force.
    pub failure: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Domain {
    pub name: String,
    /// Those whose time is not up.
    pub addresses: usize,
}
