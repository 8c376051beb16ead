//! Packet capture.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Capture {
    /// In tcpdump's syntax. Left out, every packet.
    pub filter: String,
    /// Only packets that are dropped.
    pub dropped: bool,
    /// End after this many packets.
    pub count: Option<u64>,
    /// End after this long.
    pub seconds: Option<f64>,
}
