//! Where a routed packet goes next.
#![allow(dead_code)]

mod health;
mod interface;

pub use health::Health;
pub(crate) use interface::Interface;
