//! What the workers have done, and what they have dropped. Counts run from the daemon's start.

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Workers {
    /// When they were read. A busy worker's figures are up to 10 ms older.
    pub uptime_milliseconds: u64,
    /// Tracked now, by all together.
    pub flows: u64,
    pub max_flows: usize,
    pub workers: Vec<Worker>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Worker {
    /// Null if the configuration names none.
    pub core: Option<usize>,
    /// The share of the last few milliseconds that its own work took.
    pub load_percent: u64,
    /// Cycles in polls that found work, and cycles in all.
    pub busy_cycles: u64,
    pub cycles: u64,
    /// Packets that wait for it now, other than at its ports.
    pub queue_depth: u64,
    /// Owned now. Zero with an event device.
    pub buckets: u64,
    /// Buckets taken from other workers.
    pub steals: u64,
    pub rx_packets: u64,
    pub rx_bytes: u64,
    /// Packets passed to other workers.
    pub handed_off: u64,
    pub flows_opened: u64,
    pub alerts: u64,
    /// Cheapest first. Each packet is counted in one cell.
    pub cycles_per_packet: Vec<HistogramCell>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HistogramCell {
    /// Null in the last cell, which has no bound.
    pub up_to: Option<u64>,
    pub packets: u64,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DropQuery {
    /// Only this reason
    #[arg(long, value_name = "NAME")]
    pub reason: Option<String>,
    /// Also the reasons that have dropped nothing
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Drops {
    pub received: u64,
    /// For all reasons, whatever the filter.
    pub dropped: u64,
    /// Most packets first.
    pub reasons: Vec<Reason>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    pub reason: String,
    pub packets: u64,
    pub meaning: String,
}
