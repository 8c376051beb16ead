//! IKE_SA_INIT and IKE_AUTH, which lead to a session (RFC 7296, 1.2).

mod authentication;
mod initiator;
mod nat;
mod opening;
mod responder;

use ngfwd_crypto::{Ephemeral, SIGNATURE_HASHES};

pub(crate) use authentication::{Proof, identity};
pub(crate) use initiator::{Attempt, Progress};
pub(crate) use opening::Opening;
pub(crate) use responder::Welcome;

use crate::Path;
use crate::ike_sa::IkeSa;
use crate::keys::Seed;
use crate::message::{Notice, Offer, Writer};

/// An IKE SA that has keys, with a peer that has proved nothing yet.
pub(crate) struct Handshake {
    pub(crate) sa: IkeSa,
    pub(crate) path: Path,
    pub(crate) is_behind_nat: bool,
    /// The serial number of its start.
    pub(crate) begun: u64,
    initiator: Greeting,
    responder: Greeting,
    /// Those that the peer can verify signatures with (RFC 7427).
    peer_hashes: Vec<u8>,
}

/// One end's IKE_SA_INIT, which its AUTH signs.
struct Greeting {
    message: Vec<u8>,
    nonce: Vec<u8>,
}

impl Handshake {
    /// For the first child.
    pub(crate) fn seed(&self) -> Seed<'_> {
        let (initiator_nonce, responder_nonce) = (&self.initiator.nonce, &self.responder.nonce);
        Seed { shared: &[], initiator_nonce, responder_nonce }
    }
}

/// What both ends say in IKE_SA_INIT.
fn greet(out: &mut Writer, offers: &[Offer], ephemeral: &Ephemeral, nonce: &[u8]) {
    out.offers(offers).key_exchange(ephemeral.group(), ephemeral.public()).nonce(nonce);
    out.notify(Notice::SIGNATURE_HASH_ALGORITHMS, SIGNATURE_HASHES);
}
