//! TCP reassembly.

mod forecast;
mod held;
mod reassembly;
mod window;

pub(crate) use forecast::Forecast;
pub(crate) use reassembly::{Arrival, Reassembly, Refusal, Storage};
pub(crate) use window::Window;
