//! Follows FTP's control connections, so that the data connections that they announce can pass.

mod dialogue;
mod pinholes;

pub(crate) use dialogue::{Dialogue, Heard};
pub(crate) use pinholes::{Pinhole, Pinholes};
