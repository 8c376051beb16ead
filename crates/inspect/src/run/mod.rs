//! Inspection of live flows.
//!
//! `inspector` takes a packet and `tcp` puts it in its stream. A `pass` then hands the new bytes
//! to the parser and receives its fields. For each buffer that grew, `gather` finds the rules that
//! could match, the `judge` tries them, and `waiting` keeps those that need more data.
//! `verdict` turns the matches into alerts and an action.
//!
//! A `scout` can borrow the parser and run it ahead on another core, where a `recorder` writes
//! the `notes` that a pass is later given instead. After a reload, `migration` takes a flow from
//! one engine to the next.

mod candidates;
mod conditions;
mod core;
mod faults;
mod flow;
mod gather;
mod growth;
mod inspector;
mod journal;
mod judge;
mod migration;
mod notes;
mod pairs;
mod pass;
mod probing;
mod reader;
mod recall;
mod recorder;
mod scan;
mod scout;
mod tape;
mod tcp;
mod transaction;
mod verdict;
mod waiting;
mod workspace;

pub use flow::FlowState;
pub use inspector::Inspector;
pub use scout::Scout;
