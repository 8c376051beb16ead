//! The nodes of one firewall.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Ha {
    /// `standby` or `cluster`; null without `[ha]`.
    pub mode: Option<String>,
    /// `active` or `standby`.
    pub role: String,
    /// Whoever would take over from an active node has all of its sessions, and can use them.
    pub safe_to_fail_over: bool,
    pub peers: Vec<HaPeer>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HaPeer {
    pub address: String,
    /// Null while it is not heard.
    pub role: Option<String>,
    /// Why sessions would be lost between the two. Null if none would.
    pub obstacle: Option<String>,
    /// Records since the start. A flow has several.
    pub sessions_sent: u64,
    pub sessions_received: u64,
}
