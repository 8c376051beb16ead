//! Decryption: its rules, its load, and what has been exempted automatically.

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

#[derive(Debug, Default, Serialize, Deserialize, IntoParams, Args)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TlsQuery {
    /// How many exemptions to list, the newest first
    #[arg(long, value_name = "COUNT", default_value_t)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Tls {
    /// In order. The first that matches decides.
    pub rules: Vec<TlsRule>,
    /// Null without a CA.
    pub ca_expires: Option<String>,
    /// Those that are decrypted now, and probes.
    pub connections: u64,
    pub max_connections: u64,
    pub buffer_bytes: u64,
    pub max_buffer_bytes: u64,
    /// Connections since the start, as are the next three.
    pub decrypted: u64,
    /// Left encrypted for their name, or by an automatic exemption.
    pub exempt: u64,
    /// Left encrypted because they could not be decrypted.
    pub passed: u64,
    /// Ended for what was in them.
    pub cut: u64,
    pub certificates_signed: u64,
    /// Those that have happened.
    pub failures: Vec<TlsFailure>,
    /// How many automatic exemptions hold, listed or not.
    pub exempted: u64,
    pub exemptions: Vec<TlsExemption>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TlsRule {
    pub name: String,
    pub line: usize,
    /// `outbound`, `inbound` or `exempt`.
    pub action: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TlsFailure {
    pub reason: String,
    pub count: u64,
    pub explanation: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TlsExemption {
    /// `client_certificate`, which holds for every client, or `pinning`, which holds for one.
    pub reason: String,
    /// Whose connection failed.
    pub client: String,
    pub server: String,
    /// That the client asked for.
    pub name: Option<String>,
    pub seconds_left: u64,
}
