//! Inspection of live flows.
//!
//! `inspector` takes a packet and `tcp` puts it in its stream. A `pass` then hands the new bytes
//! to the parser and receives its fields. For each buffer that grew, `gather` finds the rules that
//! could match, the `judge` tries them, and `waiting` keeps those that need more data.
//! `verdict` turns the matches into alerts and an action.

mod candidates;
mod conditions;
mod flow;
mod gather;
mod growth;
mod inspector;
mod journal;
mod judge;
mod pairs;
mod pass;
mod probing;
mod scan;
mod tcp;
mod transaction;
mod verdict;
mod waiting;
mod workspace;

pub use flow::FlowState;
pub use inspector::Inspector;
