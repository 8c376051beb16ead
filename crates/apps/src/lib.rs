//! Says which application a flow is, from its first few packets.
//!
//! A [`Catalog`] holds the definitions. Each worker's [`Identifier`] gathers a flow's [`Evidence`]
//! until it can give a [`Finding`]. Nothing here knows of policy.

mod app;
mod catalog;
mod clues;
mod definition;
mod evidence;
mod identifier;
mod list;
pub mod model;
mod names;
mod patterns;
mod scorer;
mod sightings;
mod signature;
mod witness;

pub use app::{App, How};
pub use catalog::{Catalog, Entry};
pub use clues::{Visit, Wanted};
pub use definition::Definition;
pub use evidence::{Evidence, Sample, Waiting};
pub use identifier::{Finding, Identifier, Progress};
pub use list::List;
pub use names::{domains_of, is_domain};
pub use scorer::{Inference, LONGEST_INPUT, Score, Scorer, Subject};
pub use sightings::Sightings;
pub use witness::Witness;
