//! A host's recent drops and alerts.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Host {
    /// An address or a network. It may be either end, before or after NAT.
    pub address: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// The latest 1,000 at most, with the latest last.
    pub incidents: Vec<Incident>,
    /// Earlier ones that are remembered, and left out.
    pub omitted: usize,
    /// Events of any host that came too fast to be remembered, since the start.
    pub missed: u64,
}

/// A drop or an alert, and its repeats. Those may differ in the client's port, which is the last's.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub first: String,
    pub last: String,
    pub count: u64,
    pub kind: IncidentKind,
    /// The part of the pipeline that decided.
    pub stage: String,
    /// A drop's counter, such as `policy_default`. For an alert, `blocked` or `allowed`.
    pub reason: String,
    /// The reason, in a sentence.
    pub explanation: String,
    /// By which the source's packets enter.
    pub port: String,
    /// `tcp`, `udp`, `icmp`, `icmpv6` or a number.
    pub protocol: String,
    /// The real address, and the port if the protocol has ports.
    pub source: String,
    pub destination: String,
    /// The rule that refused the flow or, if the stage is not `policy`, that allowed it.
    pub policy: Option<DecidingPolicy>,
    /// The IPS rule that matched, or that blocked the flow.
    pub signature: Option<DecidingSignature>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IncidentKind {
    Drop,
    Alert,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DecidingPolicy {
    pub name: String,
    /// `FILE:LINE` in the running configuration. Null if the rule is gone.
    pub location: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DecidingSignature {
    pub gid: u32,
    pub sid: u32,
    pub message: String,
    /// `FILE:LINE` in the running rules. Null if the rule is gone.
    pub location: Option<String>,
}
