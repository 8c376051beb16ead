//! Live flows: listing and killing them.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;
use crate::policy::Selector;

/// A flow must meet every condition that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FlowFilter {
    /// Either end has this address or is in this network, before or after NAT
    #[arg(long)]
    pub address: Option<String>,
    /// The same for the client only
    #[arg(long, value_name = "ADDRESS")]
    pub source: Option<String>,
    /// The same for the server only
    #[arg(long, value_name = "ADDRESS")]
    pub destination: Option<String>,
    /// Either end has this TCP or UDP port, before or after NAT
    #[arg(long, value_name = "NUMBER")]
    pub port: Option<u16>,
    /// An IP protocol's name, such as tcp or icmp, or its number
    #[arg(long)]
    pub protocol: Option<String>,
    /// It comes from or goes to this zone
    #[arg(long)]
    pub zone: Option<String>,
    /// It enters or leaves by the firewall's port of this name
    #[arg(long, value_name = "NAME")]
    pub via: Option<String>,
    /// The policy rule of this name decided it
    #[arg(long, value_name = "NAME")]
    pub policy: Option<String>,
    /// Inspection has recognised this protocol, such as http or tls
    #[arg(long, value_name = "NAME")]
    pub app_proto: Option<String>,
    /// It is this application, as `ngfwd apps` names them
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// This user is at its client's address
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// It is in this state
    #[arg(long)]
    #[param(inline)]
    pub state: Option<FlowState>,
    /// It had a packet within this many seconds
    #[arg(long, value_name = "SECONDS")]
    pub active_within: Option<u32>,
    /// It has this id, which is the flow_id of its events
    #[arg(long)]
    pub id: Option<u64>,
}

/// Which of the flows that a filter picks are listed.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams, Args)]
#[into_params(parameter_in = Query)]
pub struct FlowPage {
    /// Which flows come first
    #[arg(long, value_enum, default_value_t, value_name = "ORDER")]
    #[serde(default)]
    #[param(inline)]
    pub sort: FlowOrder,
    /// List no more than this
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum FlowOrder {
    #[default]
    Bytes,
    Newest,
    Oldest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum FlowState {
    New,
    Established,
    Closing,
    Closed,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Flows {
    /// Listed or not.
    pub matched: u64,
    pub flows: Vec<Flow>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    /// The `flow_id` of its events.
    pub id: u64,
    /// As a configuration writes it: `tcp`, `icmpv6` or `ip/115`.
    pub protocol: String,
    pub client: End,
    pub server: End,
    /// Outermost first.
    pub vlans: Vec<u16>,
    pub state: FlowState,
    pub app_proto: Option<String>,
    /// Null unless it has been identified.
    pub app: Option<String>,
    /// Who is at the client's address.
    pub user: Option<String>,
    pub policy: Option<String>,
    /// `inspect`, `bypass` (inspection has seen enough), `trust` (policy says not to inspect),
    /// `block` (inspection has dropped it) or `deny` (a later policy or a block refuses it).
    pub treatment: String,
    /// The firewall reads inside its TLS.
    #[serde(default)]
    pub decrypted: bool,
    pub alerted: bool,
    pub age_seconds: u64,
    pub idle_seconds: u64,
    /// Unless another packet comes.
    pub seconds_left: u64,
    pub worker: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct End {
    #[serde(flatten)]
    pub real: Endpoint,
    /// As the other end knows it, if NAT makes that differ.
    pub translated: Option<Endpoint>,
    pub zone: String,
    /// The firewall's port on this side.
    pub via: String,
    /// What it has sent, in whole frames.
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Endpoint {
    pub address: String,
    /// Null but for TCP and UDP.
    pub port: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Nat {
    /// All of them, in the configuration's order.
    pub rules: Vec<NatRule>,
    /// Only those that are translated.
    #[serde(flatten)]
    pub flows: Flows,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NatRule {
    pub name: String,
    pub line: usize,
    #[serde(flatten)]
    pub selector: Selector,
    /// For people.
    pub action: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema, Args)]
#[serde(deny_unknown_fields, default)]
pub struct Kill {
    #[command(flatten)]
    pub filter: FlowFilter,
    /// Kill every flow, in place of a filter
    #[arg(long)]
    pub all: bool,
}
