//! Everything that the workers must not wait for: signals, events, links and statistics.

mod clock;
mod controller;
mod eve;
mod ports;

pub use clock::Clock;
pub use controller::{Controller, Duties, Outcome};
pub use eve::{EveFormat, EveLog};
