//! Rules, stream reassembly, protocol parsers and matching.

mod api;
mod outline;

pub use api::{Alert, Cause, Input, Notify, Report, Signature, Skip, Verdict};
pub use outline::{Engine, Error, FlowState, Inspector, Rejected, RuleOptions, RuleSet, Settings};
