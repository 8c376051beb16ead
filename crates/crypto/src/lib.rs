//! What protects a tunnel's packets. Every primitive comes from a library.

mod keying;
mod selector;
mod suite;

pub use keying::{Keying, Secret};
pub use selector::TrafficSelector;
pub use suite::{Cipher, Group, Integrity, KeySize, Suite};
