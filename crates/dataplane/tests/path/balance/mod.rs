//! Stealing, yielding and spreading change who does the work and when, and nothing else.

mod elephants;
mod nic;
mod rig;
mod slow;
mod stress;
mod traffic;

pub(crate) use rig::ticking;
