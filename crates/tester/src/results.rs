//! What `results.json` holds. Users keep these to compare with, so fields are only ever added, and
//! each has a default. Rates are per second, of both directions together.

use serde::{Deserialize, Serialize};

use crate::Carrier;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub format: u32,
    pub device: String,
    /// RFC 3339.
    pub started: String,
    /// Every test that was asked for has run.
    pub is_complete: bool,
    /// The hardware, software, configuration and trials: a name and a value each.
    pub facts: Vec<[String; 2]>,
    /// From the RFCs, and tests that could not be run.
    pub departures: Vec<String>,
    /// What was proven before any measuring.
    pub proofs: Vec<String>,
    /// What the device did wrong. With any, its figures count for nothing.
    pub failures: Vec<String>,
    pub throughput: Vec<Throughput>,
    pub latency: Vec<Latency>,
    pub goodput: Vec<Goodput>,
    pub transfers: Vec<Transfer>,
    /// One transaction of 1 KB on each connection, so in TLS one handshake too.
    pub connection_rates: Vec<Transfer>,
    pub concurrency: Vec<Concurrency>,
    pub scaling: Vec<Transfer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frames {
    /// In bytes with the frame check sequence, or `IMIX`.
    pub frame_size: String,
    pub nat: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Throughput {
    #[serde(flatten)]
    pub frames: Frames,
    pub packets: f64,
    pub ip_bits: f64,
    /// In packets, as are the next two.
    pub line_rate: f64,
    /// At any load, whatever was lost.
    pub most_forwarded: f64,
    pub tester_in_loopback: f64,
    /// The device may well do more.
    pub limited_by_tester: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    #[serde(flatten)]
    pub frames: Frames,
    /// Of the throughput.
    pub load_percent: u32,
    #[serde(flatten)]
    pub spread: Spread,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goodput {
    #[serde(flatten)]
    pub frames: Frames,
    /// Of a load that is the throughput in all.
    pub legal_percent: u32,
    /// Of legal traffic that got through.
    pub packets: f64,
    pub ip_bits: f64,
    pub legal_loss: f64,
    pub illegal_sent: u64,
    pub illegal_forwarded: u64,
    pub limited_by_tester: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    pub carrier: Carrier,
    pub rules: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfer {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// Such as `16 KB`, or `mix`.
    pub objects: String,
    /// Where the test is of scaling.
    pub workers: Option<usize>,
    /// With TCP's and TLS's overhead, but not a tunnel's.
    pub ip_bits: f64,
    pub content_bits: f64,
    pub transactions: f64,
    pub connections: f64,
    /// Counts, over the trial.
    pub failed_connections: u64,
    pub planted: u64,
    pub planted_forwarded: u64,
    /// In bits of content.
    pub tester_in_loopback: f64,
    pub limited_by_tester: bool,
    /// These four are at half of that rate.
    pub set_up: Option<Spread>,
    pub tear_down: Option<Spread>,
    pub first_byte: Option<Spread>,
    pub last_byte: Option<Spread>,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Concurrency {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// Those that were open at once, and then still worked.
    pub connections: u64,
    /// The device held all that the tester opened.
    pub limited_by_tester: bool,
    /// How much the device's resident memory grew, where that can be known.
    pub bytes_per_connection: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spread {
    pub min_us: f64,
    pub mean_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
}

/// Of the whole host, the tester included, where it tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub package_watts: Option<f64>,
    pub memory_bytes_per_second: Option<f64>,
}
