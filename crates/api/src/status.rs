//! The daemon as a whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::Unconfirmed;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// Of the program.
    pub version: String,
    pub uptime_seconds: u64,
    pub workers: usize,
    /// The file that the running configuration came from.
    pub config: String,
    /// A rollback has put an earlier revision in the place of what the file says now.
    pub file_ignored: bool,
    /// Null if no history is kept.
    pub revision: Option<u32>,
    pub unconfirmed: Option<Unconfirmed>,
    /// Keys that have changed, and keep their old values until a restart.
    pub needs_restart: Vec<String>,
    pub rules_loaded: usize,
}
