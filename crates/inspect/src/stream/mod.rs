//! TCP reassembly.

mod held;
mod reassembly;
mod window;

pub(crate) use reassembly::{Arrival, Reassembly, Refusal, Storage};
pub(crate) use window::Window;
