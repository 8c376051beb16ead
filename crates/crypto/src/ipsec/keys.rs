//! An SA's expanded keys, and the operations that they carry out in software.

use ring::hkdf;
use zeroize::Zeroizing;

use super::Operation;
use crate::engine::{AeadKey, Algorithm, BlockKey, MacKey, Mode, Plan, Way};
use crate::{Cipher, Engine, Engines, Keying};

// A box would put a cache miss before every packet's cipher.
#[expect(clippy::large_enum_variant)]
#[repr(u8)]
pub(super) enum Keys {
    Aead(AeadKey),
    Composed { cipher: BlockKey, mac: MacKey, iv: Option<BlockKey> },
    Ah(MacKey),
}

impl Keys {
    pub(super) fn new(keying: &Keying, engines: &Engines, way: Way) -> Self {
        Self::expand(keying, engines, way).expect("a key that fits a whole suite")
    }

    fn expand(keying: &Keying, engines: &Engines, way: Way) -> Option<Self> {
        if keying.key.expose().len() != keying.suite.key_len() {
            return None;
        }
        let key = keying.cipher_key();
        let Some(integrity) = keying.suite.integrity else {
            let cipher = keying.suite.cipher.filter(|it| it.is_aead())?;
            return AeadKey::new(cipher, key, engines.plan(Algorithm::Aead(cipher)))
                .map(Self::Aead);
        };
        let mac = |plan| MacKey::new(integrity, keying.integrity_key(), plan);
        let plan = || engines.plan(Algorithm::Hmac(integrity));
        let (mode, iv) = match keying.suite.cipher {
            // AH has no room after the packet for the high half, so it signs in two pieces.
            None if keying.is_extended => return Some(Self::Ah(mac(Plan::only(Engine::Ring)))),
            None => return Some(Self::Ah(mac(plan()))),
            Some(Cipher::AesCtr(_)) => (Mode::Ctr, None),
            Some(Cipher::AesCbc(_)) => {
                let key = derive(keying, b"ngfwd CBC IV");
                (Mode::Cbc, Some(BlockKey::new(Mode::Single, way, &*key)?))
            }
            Some(Cipher::AesGcm(_) | Cipher::ChaCha20Poly1305) => return None,
        };
        Some(Self::Composed { cipher: BlockKey::new(mode, way, key)?, mac: mac(plan()), iv })
    }

    #[inline(always)]
    pub(super) fn seal(&self, esp: &mut [u8], operation: &Operation) -> Option<()> {
        let data = esp.get_mut(operation.cipher.clone())?;
        match self {
            Self::Aead(key) => {
                let tag = key.seal(operation.nonce(), operation.aad(), data)?;
                *esp.last_chunk_mut()? = tag;
            }
            Self::Composed { cipher, mac, .. } => {
                cipher.apply(Some(operation.iv), data)?;
                let icv = mac.sign(esp.get(operation.authenticated.clone())?, None)?;
                esp.get_mut(operation.icv.clone())?.copy_from_slice(&icv);
            }
            Self::Ah(_) => return None,
        }
        Some(())
    }

    /// None if the packet is not authentic.
    #[inline(always)]
    pub(super) fn open(&self, esp: &mut [u8], operation: &Operation) -> Option<()> {
        match self {
            Self::Aead(key) => {
                let tag = *esp.last_chunk()?;
                let data = esp.get_mut(operation.cipher.clone())?;
                key.open(operation.nonce(), operation.aad(), data, tag).then_some(())
            }
            Self::Composed { cipher, mac, .. } => {
                let icv = operation.received_icv(esp);
                mac.verify(esp.get(operation.authenticated.clone())?, None, &icv).then_some(())?;
                cipher.apply(Some(operation.iv), esp.get_mut(operation.cipher.clone())?)
            }
            Self::Ah(_) => None,
        }
    }

    /// Turns a block that never repeats into a CBC IV that cannot be predicted (NIST SP 800-38A,
    /// appendix C), or at the receiver turns it back.
    pub(super) fn convert_iv(&self, block: &mut [u8; 16]) -> Option<()> {
        let Self::Composed { iv: Some(key), .. } = self else { return None };
        key.apply(None, block)
    }

    pub(super) fn engine(&self) -> String {
        match self {
            Self::Aead(key) => key.plan.to_string(),
            Self::Composed { mac, .. } if mac.plan != Plan::only(Engine::AwsLc) => {
                format!("{}, HMAC by {}", Engine::AwsLc, mac.plan)
            }
            Self::Composed { mac, .. } | Self::Ah(mac) => mac.plan.to_string(),
        }
    }
}

/// A further key that both ends can compute, and that says nothing about the SA's own.
pub(super) fn derive(keying: &Keying, purpose: &[u8]) -> Zeroizing<[u8; 32]> {
    let mut key = Zeroizing::new([0; 32]);
    let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, &[]).extract(keying.key.expose());
    let filled = extracted.expand(&[purpose], hkdf::HKDF_SHA256).and_then(|it| it.fill(&mut *key));
    filled.expect("one block of HKDF-SHA-256 has 32 bytes");
    key
}
