//! Shares work between cores: state lives in buckets, each with one owner, and work travels to it.
//!
//! The [`Exchange`] moves a bucket without reordering its work, and the [`Balancer`] decides which
//! to move. Neither has a clock or a thread of its own.

mod balancer;
mod buckets;
mod depot;
mod exchange;
mod handoff;
mod ledger;
mod offers;
mod steering;
mod sync;
mod temper;

pub use balancer::Balancer;
pub use buckets::{Buckets, first_owner};
pub use depot::{Depot, Scheduler};
pub use exchange::{Exchange, Mover, Room};
pub use steering::Steering;
pub use temper::Temper;
