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
