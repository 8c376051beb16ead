//! Key material.

use std::fmt;

use zeroize::Zeroizing;

use crate::Suite;

/// Bytes that are never printed, and are wiped when dropped.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Zeroizing<Vec<u8>>);

impl Secret {
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Secret {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Zeroizing::new(bytes))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

/// One direction of an SA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keying {
    pub spi: u32,
    pub suite: Suite,
    /// Sequence numbers have 64 bits.
    pub is_extended: bool,
    /// The cipher's key, its salt, then the integrity key.
    pub key: Secret,
}

/// The parts of the key. One that the suite lacks, or that the key is too short for, is empty.
impl Keying {
    /// Without its salt.
    pub fn cipher_key(&self) -> &[u8] {
        self.key.expose().get(..self.salt_range().start).unwrap_or_default()
    }

    pub fn integrity_key(&self) -> &[u8] {
        self.key.expose().get(self.salt_range().end..).unwrap_or_default()
    }

    /// That which must never serve two SAs: the cipher's, or AH's only one.
    pub fn main_key(&self) -> &[u8] {
        if self.suite.cipher.is_some() { self.cipher_key() } else { self.integrity_key() }
    }

    pub(crate) fn salt(&self) -> &[u8] {
        self.key.expose().get(self.salt_range()).unwrap_or_default()
    }

    fn salt_range(&self) -> std::ops::Range<usize> {
        self.suite.cipher.map_or(0..0, |it| it.key_len() - it.salt_len()..it.key_len())
    }
}
