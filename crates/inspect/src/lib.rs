//! The intrusion prevention engine.
//!
//! [`RuleSet::load`] reads rules of any dialect, [`Engine::compile`] prepares them for matching,
//! and each worker's [`Inspector`] gives a [`Verdict`] on every packet of an inspected flow.

mod api;
mod counters;
mod engine;
mod error;
mod ffi;
mod load;
mod matching;
pub mod measuring;
mod pause;
mod profile;
mod record;
mod rule;
mod run;
mod settings;
mod shared;
mod stream;

pub use api::{Alert, Cause, Input, Lists, Notify, Report, Signature, Skip, Verdict};
pub use engine::{Engine, Succession};
pub use error::Error;
pub use load::tuning::{Exception, Location, Profile, Selection, Tuning, Verb, Warning};
pub use load::{Actions, Dialect, Listed, Rejected, RuleOptions, RuleSet};
pub use ngfwd_protocols::{Field, Protocol};
pub use profile::{RuleCost, Timings};
pub use record::{Record, RecordKind};
pub use run::{FlowState, Inspector, Scout};
pub use settings::{Limit, Settings};
