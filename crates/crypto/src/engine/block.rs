//! AES without authentication, which only aws-lc-rs offers.

use aws_lc_rs::cipher::{
    AES_128, AES_192, AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext,
    UnboundCipherKey,
};

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Cbc,
    Ctr,
    /// The block cipher alone.
    Single,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Seal,
    Open,
}

pub(crate) enum BlockKey {
    Encrypting(EncryptingKey),
    Decrypting(DecryptingKey),
}

impl BlockKey {
    pub(crate) fn new(mode: Mode, way: Way, key: &[u8]) -> Option<Self> {
        let aes = match key.len() {
            16 => &AES_128,
            24 => &AES_192,
            _ => &AES_256,
        };
        let key = UnboundCipherKey::new(aes, key).ok()?;
        match (mode, way) {
            (Mode::Cbc, Way::Seal) => EncryptingKey::cbc(key).map(Self::Encrypting),
            (Mode::Cbc, Way::Open) => DecryptingKey::cbc(key).map(Self::Decrypting),
            (Mode::Ctr, _) => EncryptingKey::ctr(key).map(Self::Encrypting),
            (Mode::Single, Way::Seal) => EncryptingKey::ecb(key).map(Self::Encrypting),
            (Mode::Single, Way::Open) => DecryptingKey::ecb(key).map(Self::Decrypting),
        }
        .ok()
    }

    /// Every mode but `Single` takes an IV.
    pub(crate) fn apply(&self, iv: Option<[u8; 16]>, data: &mut [u8]) -> Option<()> {
        match self {
            Self::Encrypting(key) => {
                let iv =
                    iv.map_or(EncryptionContext::None, |it| EncryptionContext::Iv128(it.into()));
                key.less_safe_encrypt(data, iv).ok().map(drop)
            }
            Self::Decrypting(key) => {
                let iv =
                    iv.map_or(DecryptionContext::None, |it| DecryptionContext::Iv128(it.into()));
                key.decrypt(data, iv).ok().map(drop)
            }
        }
    }
}
