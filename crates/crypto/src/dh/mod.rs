//! Diffie-Hellman, with public values as IKE's KE payload carries them.

mod modp;

use std::fmt;

use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey};

use crate::{Group, Secret};
use modp::Modp2048;

/// Starts a point in SEC 1's form. IKE sends the coordinates without it (RFC 5903, section 7).
const UNCOMPRESSED: &[u8] = &[4];

/// One side of one exchange.
pub struct Ephemeral {
    group: Group,
    private: Private,
    public: Vec<u8>,
}

enum Private {
    Modp(Modp2048),
    Curve { key: PrivateKey, prefix: &'static [u8] },
}

impl Ephemeral {
    /// Fails only for want of memory or randomness.
    pub fn new(group: Group) -> Result<Self, String> {
        let curve = |algorithm, prefix| {
            Self::on_curve(group, PrivateKey::generate(algorithm).ok()?, prefix)
        };
        let made = match group {
            Group::Modp2048 => Modp2048::generate().map(|(key, public)| Self {
                group,
                private: Private::Modp(key),
                public,
            }),
            Group::P256 => curve(&agreement::ECDH_P256, UNCOMPRESSED),
            Group::P384 => curve(&agreement::ECDH_P384, UNCOMPRESSED),
            Group::X25519 => curve(&agreement::X25519, &[]),
        };
        made.ok_or_else(|| format!("cannot make a key in Diffie-Hellman group {}", group as u16))
    }

    fn on_curve(group: Group, key: PrivateKey, prefix: &'static [u8]) -> Option<Self> {
        let public = key.compute_public_key().ok()?.as_ref().strip_prefix(prefix)?.to_vec();
        Some(Self { group, private: Private::Curve { key, prefix }, public })
    }

    pub fn group(&self) -> Group {
        self.group
    }

    pub fn public(&self) -> &[u8] {
        &self.public
    }

    /// `g^ir`. The libraries make the checks of RFC 6989 and RFC 8031: a number lies between 1 and
    /// p - 1, a point is on its curve, and X25519 does not give zero.
    pub fn agree(&self, peer: &[u8]) -> Result<Secret, String> {
        let (number, got, wanted) = (self.group as u16, peer.len(), self.public.len());
        if got != wanted {
            return Err(format!(
                "the peer's public value has {got} bytes, but Diffie-Hellman group {number} has {wanted}"
            ));
        }
        let shared = match &self.private {
            Private::Modp(key) => key.agree(peer),
            Private::Curve { key, prefix } => {
                let peer = UnparsedPublicKey::new(key.algorithm(), [prefix, peer].concat());
                agreement::agree(key, peer, (), |shared| Ok(shared.to_vec())).ok()
            }
        };
        shared.map(Secret::from).ok_or_else(|| {
            format!("the peer's public value is not valid in Diffie-Hellman group {number}")
        })
    }
}

impl fmt::Debug for Ephemeral {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Ephemeral").field(&self.group).finish()
    }
}

#[cfg(test)]
mod tests;
