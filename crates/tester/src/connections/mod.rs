//! Whole TCP connections, whose clients and servers both play their part of a script (RFC 9411).

mod crowd;
mod end;
mod mix;
mod script;
mod stream;
mod tally;

pub(crate) use crowd::{Crowd, Load};
pub use mix::Mix;
pub use script::PLANTED;
pub(crate) use script::{Script, Site};
pub use stream::Credentials;
pub(crate) use tally::Tally;
