//! What would become of a connection, and why.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceRequest {
    /// The name of the port by which the connection enters.
    pub port: String,
    /// `tcp`, `udp`, or `icmp` for a ping in either family.
    pub protocol: String,
    #[schema(value_type = String)]
    pub source: IpAddr,
    /// For TCP and UDP. The default is 49152.
    pub source_port: Option<u16>,
    #[schema(value_type = String)]
    pub destination: IpAddr,
    /// TCP and UDP need one.
    pub destination_port: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    pub verdict: TraceVerdict,
    /// Unless it is allowed: the drop reason, as counters and events spell it.
    pub reason: Option<String>,
    /// As its client sends it.
    pub connection: TracedConnection,
    /// Null unless the first packet is forwarded.
    pub egress: Option<TraceEgress>,
    /// In the order in which they are taken.
    pub steps: Vec<TraceStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TraceVerdict {
    Allow,
    Drop,
    /// By a policy rule or an IPS rule that says so.
    Reject,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TracedConnection {
    /// A name in lower case, or else a number.
    pub protocol: String,
    #[schema(value_type = String)]
    pub source: IpAddr,
    /// Null but for TCP and UDP.
    pub source_port: Option<u16>,
    #[schema(value_type = String)]
    pub destination: IpAddr,
    pub destination_port: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TraceEgress {
    pub port: String,
    /// As its server receives it.
    pub connection: TracedConnection,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TraceStep {
    /// `ingress`, `spoofing`, `block`, `destination_nat`, `route`, `policy`, `uplink`, `limit`,
    /// `source_nat`, `inspection`, `decryption`, `egress`, `reply` or `refusal`. There may be more
    /// one day.
    pub stage: String,
    /// For people. Its wording may change.
    pub text: String,
    #[serde(flatten)]
    pub basis: TraceBasis,
}

/// What a decision rests on. Each field is null where it does not apply.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TraceBasis {
    /// The name of a policy rule, NAT rule or limit, or the message of an IPS rule.
    pub rule: Option<String>,
    pub sid: Option<u32>,
    /// The configuration, or a file of IPS rules.
    pub file: Option<String>,
    pub line: Option<usize>,
}

impl TraceBasis {
    /// As `FILE:LINE`.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }
}

impl TracedConnection {
    /// The source and the destination, each with any port.
    pub fn ends(&self) -> [String; 2] {
        [(self.source, self.source_port), (self.destination, self.destination_port)].map(
            |(address, port)| match port {
                Some(port) => SocketAddr::new(address, port).to_string(),
                None => address.to_string(),
            },
        )
    }
}

impl fmt::Display for TracedConnection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [source, destination] = self.ends();
        write!(out, "{} {source} -> {destination}", self.protocol)
    }
}

impl fmt::Display for TraceVerdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Allow => "allow",
            Self::Drop => "drop",
            Self::Reject => "reject",
        })
    }
}
