//! What the daemon and its clients say to each other. Doc comments here are the OpenAPI text.
//! A filter is also its command's flags, so the two cannot differ.
//!
//! Within `/v1`, fields are only ever added. Times are RFC 3339, in UTC.

pub mod blocks;
pub mod capture;
pub mod change;
mod escape;
pub mod flows;
pub mod ha;
mod limit;
pub mod network;
pub mod objects;
pub mod policy;
pub mod ports;
pub mod rules;
pub mod status;
pub mod tls;
pub mod trace;
pub mod tunnels;
pub mod why;
pub mod workers;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use escape::escape;
pub use limit::Limit;

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
}
