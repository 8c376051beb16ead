//! Addresses that are shut out for a time, whatever policy says.

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BlockRequest {
    /// Addresses or networks. One that is already blocked gets the new time and note.
    pub addresses: Vec<String>,
    /// From a second to 30 days.
    pub seconds: u64,
    /// For whoever finds the block. Up to 200 bytes.
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UnblockRequest {
    /// Each as it was blocked.
    pub addresses: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Unblocked {
    pub addresses: Vec<String>,
    /// Wider blocks that still cover any of them.
    pub still_covered_by: Vec<Block>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BlockQuery {
    /// Only blocks that cover this address, or any in this network
    #[arg(long)]
    pub address: Option<String>,
    /// List no more than this
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Blocks {
    /// Listed or not.
    pub matched: u64,
    /// By address.
    pub blocks: Vec<Block>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Block {
    /// Or a network.
    pub address: String,
    pub seconds_left: u64,
    pub note: Option<String>,
}
