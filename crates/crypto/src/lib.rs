//! What protects a tunnel's packets. Every primitive comes from a library.

mod dh;
mod engine;
mod ipsec;
mod keying;
mod offload;
mod pki;
mod proposal;
mod selector;
mod suite;
pub mod wireguard;

pub use dh::Ephemeral;
pub use engine::{AeadKey, BareCipher, BulkCipher, Engine, EngineChoice, Engines};
pub use ipsec::{FlowTag, Icv, Opened, Opener, Operation, Refusal, Sealer, Sealing, Window};
pub use keying::{Keying, Secret};
pub use offload::{
    Accelerator, Completion, CryptoDevice, MOST_IN_FLIGHT, Session, TagSteering, TaggedSa, Task,
};
pub use pki::{
    Credentials, Identity, PeerKey, SIGNATURE_HASHES, Signature, Trust, read_certificates,
    read_private_key, read_revocation_lists,
};
pub use proposal::{Proposal, Purpose, proposals};
pub use selector::TrafficSelector;
pub use suite::{Cipher, Group, Integrity, KeySize, Suite};
