//! WireGuard, on boringtun's `noise` module, which does the handshake and holds the keys.
//!
//! That module panics on a short buffer, and copies packets to the heap while it has no session.
//! Nothing here lets it come to either. It times rekeying by the system's clock, whatever time
//! it is given here.

mod gate;
mod keys;
mod load;
mod message;
mod session;

pub use gate::{Admitted, Gate};
pub use keys::{KeyError, PublicKey, SecretKey};
pub use load::Load;
pub use message::{DATA_OVERHEAD, Kind, LONGEST_HANDSHAKE, PeerIndex, Refusal, padded_len};
pub use session::{Received, Session};

#[cfg(test)]
mod tests;
