//! Tagged UDP frames at a steady rate, both ways at once (RFC 2544).

mod flows;
mod search;
mod size;
mod trial;

pub(crate) use flows::Flows;
pub(crate) use search::{Search, search};
pub use size::FrameSize;
pub(crate) use trial::{Offer, Outcome};
