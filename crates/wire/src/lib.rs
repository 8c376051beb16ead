//! The vocabulary that every other crate shares: what a packet is and what can happen to it.

mod direction;
mod time;

pub use direction::Direction;
pub use time::Time;
