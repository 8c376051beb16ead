//! Who a peer is: identities, certificates, revocation lists and IKE's signatures.
//! Files arrive as bytes, and errors are sentences that are safe to print.

mod certificate;
mod credentials;
mod files;
mod identity;
mod name;
mod private_key;
mod refusal;
mod revocation;
mod rsa_sha1;
mod scheme;
mod signature;
mod trust;

pub use credentials::Credentials;
pub use files::{read_certificates, read_private_key, read_revocation_lists};
pub use identity::Identity;
pub use signature::{PeerKey, SIGNATURE_HASHES, Signature};
pub use trust::Trust;
