//! ESP (RFC 4303) and AH (RFC 4302), in place and without allocating.
//!
//! ESP works on a slice from the SPI to the end of the ICV, and AH on a whole IP packet.

mod ah;
mod keys;
mod layout;
mod opener;
mod operation;
mod sealer;
mod search;
mod tag;
mod window;

pub use opener::{Opened, Opener, Refusal};
pub use operation::{Icv, Operation};
pub use sealer::{Sealer, Sealing};
pub use tag::FlowTag;
pub use window::Window;
