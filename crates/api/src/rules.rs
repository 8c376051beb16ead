//! The IPS rules in force.

use clap::Args;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Limit;

#[derive(Debug, Serialize, Deserialize, IntoParams, Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RuleQuery {
    /// Only rules with this sid
    #[arg(long)]
    pub sid: Option<u32>,
    /// Only rules with this text, in any case, in their message, category, file or reason
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
    /// Only loaded rules with this action: alert, drop, reject or pass
    #[arg(long)]
    pub action: Option<String>,
    /// Only rules that have matched
    #[arg(long)]
    #[serde(default)]
    pub matching: bool,
    /// Only rules that were rejected
    #[arg(long, conflicts_with_all = ["matching", "action"])]
    #[serde(default)]
    pub rejected: bool,
    /// List no more than this, of loaded and of rejected rules
    #[arg(long, default_value_t)]
    #[serde(default)]
    #[param(inline)]
    pub limit: Limit,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rules {
    /// Of all rules, whatever the filter.
    pub totals: RuleTotals,
    /// Loaded rules that the filter picks, listed or not.
    pub matched: u64,
    /// Those with the most matches first.
    pub rules: Vec<Rule>,
    /// Rejected rules that the filter picks, listed or not.
    pub rejected_matched: u64,
    pub rejected: Vec<RejectedRule>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RuleTotals {
    pub loaded: usize,
    pub rejected: usize,
    /// Loaded rules with any match.
    pub matching: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rule {
    pub gid: u32,
    pub sid: u32,
    pub rev: u32,
    /// After tuning: `alert`, `drop`, `reject` or `pass`.
    pub action: String,
    pub message: String,
    pub category: String,
    pub severity: u8,
    pub file: String,
    pub line: usize,
    /// Times that it alerted or acted, logged or not. A reload keeps the count.
    pub matches: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RejectedRule {
    pub sid: Option<u32>,
    pub file: String,
    pub line: usize,
    pub reason: String,
}
