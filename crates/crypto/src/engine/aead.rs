//! AES-GCM and ChaCha20-Poly1305.

use aws_lc_rs::aead as aws_lc;
use ring::aead as ring;

use super::{Engine, Plan};
use crate::{Cipher, KeySize};

pub(super) fn in_ring(cipher: Cipher) -> Option<&'static ring::Algorithm> {
    match cipher {
        Cipher::AesGcm(KeySize::Bits128) => Some(&ring::AES_128_GCM),
        Cipher::AesGcm(KeySize::Bits256) => Some(&ring::AES_256_GCM),
        Cipher::ChaCha20Poly1305 => Some(&ring::CHACHA20_POLY1305),
        _ => None,
    }
}

fn in_aws_lc(cipher: Cipher) -> Option<&'static aws_lc::Algorithm> {
    match cipher {
        Cipher::AesGcm(KeySize::Bits128) => Some(&aws_lc::AES_128_GCM),
        Cipher::AesGcm(KeySize::Bits192) => Some(&aws_lc::AES_192_GCM),
        Cipher::AesGcm(KeySize::Bits256) => Some(&aws_lc::AES_256_GCM),
        Cipher::ChaCha20Poly1305 => Some(&aws_lc::CHACHA20_POLY1305),
        _ => None,
    }
}

/// Expanded only for the engines in its plan.
#[repr(C)]
pub struct AeadKey {
    pub(crate) plan: Plan,
    aws_lc: Option<aws_lc::LessSafeKey>,
    ring: Option<ring::LessSafeKey>,
}

impl AeadKey {
    /// None if an engine lacks the cipher, or the key's length is wrong.
    pub(crate) fn new(cipher: Cipher, key: &[u8], plan: Plan) -> Option<Self> {
        let mut this = Self { plan, aws_lc: None, ring: None };
        if plan.uses(Engine::Ring) {
            let key = ring::UnboundKey::new(in_ring(cipher)?, key).ok()?;
            this.ring = Some(ring::LessSafeKey::new(key));
        }
        if plan.uses(Engine::AwsLc) {
            let key = aws_lc::UnboundKey::new(in_aws_lc(cipher)?, key).ok()?;
            this.aws_lc = Some(aws_lc::LessSafeKey::new(key));
        }
        Some(this)
    }

    /// Returns the tag.
    #[inline(always)]
    pub fn seal(&self, nonce: [u8; 12], aad: &[u8], data: &mut [u8]) -> Option<[u8; 16]> {
        match self.plan.engine(data.len()) {
            Engine::Ring => {
                let (nonce, aad) =
                    (ring::Nonce::assume_unique_for_key(nonce), ring::Aad::from(aad));
                let tag = self.ring.as_ref()?.seal_in_place_separate_tag(nonce, aad, data).ok()?;
                tag.as_ref().try_into().ok()
            }
            Engine::AwsLc => {
                let nonce = aws_lc::Nonce::assume_unique_for_key(nonce);
                let key = self.aws_lc.as_ref()?;
                let tag =
                    key.seal_in_place_separate_tag(nonce, aws_lc::Aad::from(aad), data).ok()?;
                tag.as_ref().try_into().ok()
            }
        }
    }

    /// `data` is spoiled if the tag is wrong.
    #[inline(always)]
    pub fn open(&self, nonce: [u8; 12], aad: &[u8], data: &mut [u8], tag: [u8; 16]) -> bool {
        match self.plan.engine(data.len()) {
            Engine::Ring => self.ring.as_ref().is_some_and(|key| {
                let (nonce, aad) =
                    (ring::Nonce::assume_unique_for_key(nonce), ring::Aad::from(aad));
                key.open_in_place_separate_tag(nonce, aad, tag.into(), data, 0..).is_ok()
            }),
            Engine::AwsLc => self.aws_lc.as_ref().is_some_and(|key| {
                let nonce = aws_lc::Nonce::assume_unique_for_key(nonce);
                key.open_in_place_separate_tag(nonce, aws_lc::Aad::from(aad), &tag, data).is_ok()
            }),
        }
    }
}

/// An AEAD from the engine that is faster on long messages.
#[derive(Clone, Copy, Debug)]
pub struct BulkCipher(pub(super) Cipher, pub(super) Engine);

impl BulkCipher {
    /// None if the key's length is wrong.
    pub fn key(self, key: &[u8]) -> Option<AeadKey> {
        AeadKey::new(self.0, key, Plan::only(self.1))
    }
}

/// One engine's AEAD with nothing around it, to be timed. Its key and nonce are zeros.
pub struct BareCipher(AeadKey);

impl BareCipher {
    /// None unless the cipher is an AEAD that this engine has.
    pub fn new(engine: Engine, cipher: Cipher) -> Option<Self> {
        let key = &[0; 32][..cipher.key_len() - cipher.salt_len()];
        AeadKey::new(cipher, key, Plan::only(engine)).map(Self)
    }

    /// With as much associated data as ESP has. Returns the tag.
    #[inline]
    pub fn seal(&self, data: &mut [u8]) -> Option<[u8; 16]> {
        self.0.seal([0; 12], &[0; 8], data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_for_two_engines_gives_the_same_bytes_on_both_sides_of_the_split() {
        let key = |plan| AeadKey::new(Cipher::AesGcm(KeySize::Bits256), &[7; 32], plan).unwrap();
        let split = key(Plan::split(Engine::Ring, Engine::AwsLc, 100));
        let single = key(Plan::only(Engine::Ring));
        assert!(single.aws_lc.is_none());
        for len in [0, 99, 100, 1400] {
            let (mut ours, mut theirs) = (vec![1; len], vec![1; len]);
            let tag = split.seal([2; 12], b"aad", &mut ours).unwrap();
            assert_eq!(single.seal([2; 12], b"aad", &mut theirs), Some(tag));
            assert_eq!(ours, theirs);
            assert!(split.open([2; 12], b"aad", &mut ours, tag));
            assert_eq!(ours, vec![1; len]);
        }
    }
}
