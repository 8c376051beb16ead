//! What protects a tunnel's packets. Every primitive comes from a library.

mod dh;
mod keying;
mod pki;
mod selector;
mod suite;

pub use dh::Ephemeral;
pub use keying::{Keying, Secret};
pub use pki::{Credentials, Identity, PeerKey, SIGNATURE_HASHES, Signature, Trust};
pub use selector::TrafficSelector;
pub use suite::{Cipher, Group, Integrity, KeySize, Suite};
