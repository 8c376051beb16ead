//! What the daemon and its clients say to each other. Doc comments here are the OpenAPI text.
//!
//! Within `/v1`, fields are only ever added. Times are RFC 3339, in UTC.

pub mod capture;
pub mod change;
pub mod ports;
pub mod status;
pub mod trace;
pub mod why;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
}
