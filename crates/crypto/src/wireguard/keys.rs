//! Keys as `wg genkey`, `wg pubkey` and `wg genpsk` write them: 32 bytes in Base64.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use boringtun::x25519;
use zeroize::Zeroizing;

/// It never quotes the text, which may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("the key is empty")]
    Empty,
    #[error("a key is 44 characters of Base64 and nothing else, as `wg` writes it")]
    Spelling,
    #[error("no private key has this public key")]
    Weak,
}

/// A private key or a preshared one. It is never printed, and is wiped when dropped.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretKey(pub(super) Zeroizing<[u8; 32]>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub(super) [u8; 32]);

impl SecretKey {
    pub fn public(&self) -> PublicKey {
        PublicKey(x25519::PublicKey::from(&self.scalar()).to_bytes())
    }

    pub(super) fn scalar(&self) -> x25519::StaticSecret {
        (*self.0).into()
    }
}

impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut key = Zeroizing::new([0; 32]);
        match STANDARD.decode_slice(text, &mut *key) {
            Ok(0) => Err(KeyError::Empty),
            Ok(32) => Ok(Self(key)),
            _ => Err(KeyError::Spelling),
        }
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let bytes = *text.parse::<SecretKey>()?.0;
        // A point of small order gives zero whatever the private key, so anyone could pose as it.
        let shared = x25519::StaticSecret::from([1; 32]).diffie_hellman(&bytes.into());
        if shared.was_contributory() { Ok(Self(bytes)) } else { Err(KeyError::Weak) }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&STANDARD.encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}
