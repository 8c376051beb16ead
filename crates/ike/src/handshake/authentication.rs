//! Proving who we are, and checking who the peer is (RFC 7296, 2.15).

use aws_lc_rs::constant_time::verify_slices_are_equal;
use ngfwd_crypto::{Identity, Secret};

use super::Handshake;
use crate::context::Context;
use crate::keys::prf;
use crate::message::{Kind, Payloads, Writer};
use crate::{Authentication, PeerSettings};

const SHARED_KEY: u8 = 2;

/// Who the peer has proved to be.
pub(crate) struct Proof {
    pub(crate) identity: Identity,
    /// Kept to be judged again when revocation lists change. Empty with a pre-shared key.
    chain: Vec<Vec<u8>>,
}

impl Proof {
    pub(crate) fn still_holds(&self, cx: &Context<'_>) -> Result<(), String> {
        let Authentication::Certificates { trust, .. } = &cx.settings.authentication else {
            return Ok(());
        };
        trust.verify(&self.chain, &self.identity, cx.shared.wall_clock()).map(drop)
    }
}

/// From the body of an ID payload.
pub(crate) fn identity(body: Option<&[u8]>) -> Result<Identity, String> {
    match body {
        Some([kind, _, _, _, data @ ..]) => Identity::from_payload(*kind, data),
        _ => Err("the peer gave no identity".into()),
    }
}

fn body(identity: &Identity) -> Vec<u8> {
    [&[identity.kind(), 0, 0, 0], identity.data()].concat()
}

impl Handshake {
    /// Writes the payloads from our ID to AUTH.
    pub(super) fn prove(&self, settings: &PeerSettings, out: &mut Writer) -> Result<(), String> {
        let is_initiator = self.sa.is_initiator;
        let kind = if is_initiator { Kind::INITIATOR_ID } else { Kind::RESPONDER_ID };
        let (method, data) = match &settings.authentication {
            Authentication::Psk(key) => {
                let id = body(&settings.local_id);
                out.payload(kind, &[&id]);
                (SHARED_KEY, self.mac(key, &self.signed(is_initiator, &id)).expose().to_vec())
            }
            Authentication::Certificates { credentials, trust } => {
                let id = body(&credentials.vouch_for(&settings.local_id)?);
                out.payload(kind, &[&id]);
                for certificate in credentials.chain() {
                    out.certificate(certificate);
                }
                if is_initiator {
                    out.certificate_request(&trust.request());
                }
                let signature =
                    credentials.sign(&self.signed(is_initiator, &id), &self.peer_hashes)?;
                (signature.method, signature.data)
            }
        };
        if is_initiator && let Some(remote) = &settings.remote_id {
            out.payload(Kind::RESPONDER_ID, &[&body(remote)]);
        }
        out.payload(Kind::AUTH, &[&[method, 0, 0, 0], &data]);
        Ok(())
    }

    pub(super) fn verify(
        &self,
        payloads: &Payloads<'_>,
        cx: &Context<'_>,
    ) -> Result<Proof, String> {
        let is_initiator = !self.sa.is_initiator;
        let id = if is_initiator { payloads.initiator_id } else { payloads.responder_id };
        let identity = identity(id)?;
        if let Some(expected) = cx.settings.remote_id.as_ref().filter(|it| **it != identity) {
            return Err(format!("the peer's identity is {identity}, but we expect {expected}"));
        }
        let (method, data) = payloads.auth.ok_or("the peer wants EAP, which is not supported")?;
        let signed = self.signed(is_initiator, id.unwrap_or_default());
        match (&cx.settings.authentication, method) {
            (Authentication::Psk(key), SHARED_KEY) => {
                verify_slices_are_equal(self.mac(key, &signed).expose(), data)
                    .map_err(|_| format!("the pre-shared key of {identity} differs from ours"))?;
                Ok(Proof { identity, chain: Vec::new() })
            }
            (Authentication::Psk(_), _) => {
                Err(format!("{identity} uses a certificate, but we expect a pre-shared key"))
            }
            (Authentication::Certificates { .. }, SHARED_KEY) => {
                Err(format!("{identity} uses a pre-shared key, but we expect a certificate"))
            }
            (Authentication::Certificates { trust, .. }, _) => {
                let key =
                    trust.verify(&payloads.certificates, &identity, cx.shared.wall_clock())?;
                key.verify(&signed, method, data)?;
                let chain = payloads.certificates.iter().map(|der| der.to_vec()).collect();
                Ok(Proof { identity, chain })
            }
        }
    }

    /// The octets that one end signs.
    fn signed(&self, by_initiator: bool, id: &[u8]) -> Vec<u8> {
        let (own, other) = match by_initiator {
            true => (&self.initiator, &self.responder),
            false => (&self.responder, &self.initiator),
        };
        let keys = &self.sa.keys;
        let id = prf(keys.prf, keys.of(by_initiator).identity.expose(), &[id]);
        [&own.message[..], &other.nonce, id.expose()].concat()
    }

    fn mac(&self, key: &Secret, signed: &[u8]) -> Secret {
        let padded = prf(self.sa.keys.prf, key.expose(), &[b"Key Pad for IKEv2"]);
        prf(self.sa.keys.prf, padded.expose(), &[signed])
    }
}
