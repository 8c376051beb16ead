//! The algorithms that can be agreed on.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeySize {
    Bits128 = 16,
    Bits192 = 24,
    Bits256 = 32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cipher {
    /// With a 16-byte tag.
    AesGcm(KeySize),
    ChaCha20Poly1305,
    AesCbc(KeySize),
    AesCtr(KeySize),
}

impl Cipher {
    pub fn is_aead(self) -> bool {
        matches!(self, Self::AesGcm(_) | Self::ChaCha20Poly1305)
    }

    /// With its salt.
    pub fn key_len(self) -> usize {
        match self {
            Self::AesGcm(size) | Self::AesCtr(size) => size as usize + 4,
            Self::ChaCha20Poly1305 => 32 + 4,
            Self::AesCbc(size) => size as usize,
        }
    }

    pub fn salt_len(self) -> usize {
        if matches!(self, Self::AesCbc(_)) { 0 } else { 4 }
    }
}

/// An HMAC, cut to half its length (SHA-1: to 96 bits). IKE uses it uncut as its PRF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Integrity {
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

impl Integrity {
    pub fn key_len(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }

    pub fn icv_len(self) -> usize {
        if self == Self::Sha1 { 12 } else { self.key_len() / 2 }
    }
}

/// A Diffie-Hellman group, under its number in IKE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Modp2048 = 14,
    P256 = 19,
    P384 = 20,
    X25519 = 31,
}

/// What one SA does to its packets: AH if it has no cipher, or else ESP.
/// It has `integrity` unless its cipher is an AEAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Suite {
    pub cipher: Option<Cipher>,
    pub integrity: Option<Integrity>,
}

impl Suite {
    pub fn key_len(self) -> usize {
        self.cipher.map_or(0, Cipher::key_len) + self.integrity.map_or(0, Integrity::key_len)
    }
}
