//! Routes and neighbours.

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

#[derive(Debug, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NetworkQuery {
    /// Only those for this address, or for any in this network
    #[arg(long)]
    pub address: Option<String>,
    /// Only those on the firewall's port of this name
    #[arg(long, value_name = "NAME")]
    pub via: Option<String>,
    /// List no more than this
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Routes {
    /// Listed or not.
    pub matched: u64,
    /// In the order in which they are tried: IPv4 first, by longest prefix, then by lowest metric.
    pub routes: Vec<Route>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub to: String,
    /// `connected`, `static`, `learned` (from Linux), `tunnel` or `drop`.
    pub kind: String,
    pub gateway: Option<String>,
    /// The firewall's port.
    pub via: Option<String>,
    /// Null if it is connected.
    pub metric: Option<u32>,
    /// `up`, `no_link` (also of a tunnel that is down) or `no_answer` (to its gateway's probes).
    pub state: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Neighbors {
    /// Listed or not.
    pub matched: u64,
    /// Those that are resolved, by address.
    pub neighbors: Vec<Neighbor>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Neighbor {
    pub address: String,
    pub mac: String,
    /// The firewall's port.
    pub via: String,
    /// `learned`, `gateway` or `static`.
    pub kind: String,
}
