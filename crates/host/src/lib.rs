//! Whether a machine is fit to run a configuration, and what to change if it is not.
//!
//! [`Host::read`] gathers facts and judges none. [`examine`] judges them and reads nothing.

mod checks;
mod cpu_set;
mod facts;
mod plan;
mod report;

pub use checks::examine;
pub use facts::{Host, ethtool};
pub use plan::{Memory, Plan};
pub use report::{Finding, Report, Status, Verdict};
