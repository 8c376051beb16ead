//! Shares work between cores: state lives in buckets, each with one owner, and work travels to it.

mod buckets;
mod handoff;

pub use buckets::{Buckets, first_owner};
pub use handoff::Handoff;
