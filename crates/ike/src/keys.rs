//! Deriving keys (RFC 7296, 2.13 to 2.18).

use aws_lc_rs::hmac;
use ngfwd_crypto::{Integrity, Proposal, Secret, Suite};

use crate::message::Spis;

pub(crate) fn hmac_key(hash: Integrity, key: &[u8]) -> hmac::Key {
    let algorithm = match hash {
        Integrity::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        Integrity::Sha256 => hmac::HMAC_SHA256,
        Integrity::Sha384 => hmac::HMAC_SHA384,
        Integrity::Sha512 => hmac::HMAC_SHA512,
    };
    hmac::Key::new(algorithm, key)
}

pub(crate) fn prf(hash: Integrity, key: &[u8], parts: &[&[u8]]) -> Secret {
    let mut context = hmac::Context::with_key(&hmac_key(hash, key));
    parts.iter().for_each(|part| context.update(part));
    context.sign().as_ref().to_vec().into()
}

/// Cuts keys of these lengths from the stream that the RFC calls prf+.
fn expand<const N: usize>(
    hash: Integrity,
    key: &Secret,
    seed: &[&[u8]],
    lengths: [usize; N],
) -> [Secret; N] {
    let rounds = lengths.iter().sum::<usize>().div_ceil(hash.key_len());
    // With its full capacity from the start, it leaves no copies behind.
    let mut stream = Vec::with_capacity(rounds * hash.key_len());
    for round in 1..=rounds {
        let previous = &stream[stream.len().saturating_sub(hash.key_len())..];
        let block = prf(hash, key.expose(), &[&[previous], seed, &[&[round as u8]]].concat());
        stream.extend(block.expose());
    }
    let (stream, mut end) = (Secret::from(stream), 0);
    lengths.map(|length| {
        end += length;
        stream.expose()[end - length..end].to_vec().into()
    })
}

/// What both ends put into an exchange that makes keys.
#[derive(Clone, Copy)]
pub(crate) struct Seed<'a> {
    /// The Diffie-Hellman secret, if there was one.
    pub(crate) shared: &'a [u8],
    pub(crate) initiator_nonce: &'a [u8],
    pub(crate) responder_nonce: &'a [u8],
}

impl Seed<'_> {
    /// Of two SAs that were made at once, the one with the lower of these goes (RFC 7296, 2.8.1).
    pub(crate) fn lowest_nonce(&self) -> Vec<u8> {
        self.initiator_nonce.min(self.responder_nonce).to_vec()
    }

    fn parts(&self) -> [&[u8]; 3] {
        [self.shared, self.initiator_nonce, self.responder_nonce]
    }
}

/// The keys for what one end sends.
pub(crate) struct SenderKeys {
    pub(crate) integrity: Secret,
    pub(crate) cipher: Secret,
    pub(crate) identity: Secret,
}

pub(crate) struct Keys {
    pub(crate) prf: Integrity,
    derivation: Secret,
    initiator: SenderKeys,
    responder: SenderKeys,
}

impl Keys {
    /// `old` are those of the IKE SA that this one replaces. `None` unless the proposal is for IKE.
    pub(crate) fn new(
        proposal: &Proposal,
        spis: Spis,
        seed: Seed<'_>,
        old: Option<&Self>,
    ) -> Option<Self> {
        let hash = proposal.prf?;
        let nonces = [seed.initiator_nonce, seed.responder_nonce].concat();
        let root = match old {
            Some(old) => prf(old.prf, old.derivation.expose(), &seed.parts()),
            None => prf(hash, &nonces, &[seed.shared]),
        };
        let (own, cipher) = (hash.key_len(), proposal.suite.cipher?.key_len());
        let integrity = proposal.suite.integrity.map_or(0, Integrity::key_len);
        let lengths = [own, integrity, integrity, cipher, cipher, own, own];
        let [derivation, ai, ar, ei, er, pi, pr] =
            expand(hash, &root, &[&nonces, &spis.bytes()], lengths);
        Some(Self {
            prf: hash,
            derivation,
            initiator: SenderKeys { integrity: ai, cipher: ei, identity: pi },
            responder: SenderKeys { integrity: ar, cipher: er, identity: pr },
        })
    }

    pub(crate) fn of(&self, is_initiator: bool) -> &SenderKeys {
        if is_initiator { &self.initiator } else { &self.responder }
    }

    /// For what the exchange's initiator sends, and for what its responder sends.
    pub(crate) fn child(&self, suite: Suite, seed: Seed<'_>) -> [Secret; 2] {
        expand(self.prf, &self.derivation, &seed.parts(), [suite.key_len(); 2])
    }
}
