//! Where the parts of an ESP packet lie.

use super::Operation;
use crate::{Cipher, Integrity, Keying, Suite};

/// The SPI and the sequence number.
pub(super) const HEADER_LEN: usize = 8;
/// The padding's length and the next header.
pub(super) const TRAILER_LEN: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Aead,
    Ctr,
    Cbc,
    Ah,
}

impl Suite {
    /// The most that ESP or AH adds to a payload, without IP or UDP headers.
    pub fn overhead(self) -> usize {
        match self.kind() {
            Kind::Ah => super::ah::len(self.icv_len(), true),
            kind => kind.front() + kind.alignment() - 1 + TRAILER_LEN + self.icv_len(),
        }
    }

    /// AH has no IV to carry a flow tag.
    pub fn can_tag(self) -> bool {
        self.cipher.is_some()
    }

    pub fn icv_len(self) -> usize {
        self.integrity.map_or(16, Integrity::icv_len)
    }

    fn kind(self) -> Kind {
        match self.cipher {
            Some(Cipher::AesGcm(_) | Cipher::ChaCha20Poly1305) => Kind::Aead,
            Some(Cipher::AesCtr(_)) => Kind::Ctr,
            Some(Cipher::AesCbc(_)) => Kind::Cbc,
            None => Kind::Ah,
        }
    }
}

impl Kind {
    #[inline]
    pub(super) fn front(self) -> usize {
        HEADER_LEN + if self == Self::Cbc { 16 } else { 8 }
    }

    #[inline]
    fn alignment(self) -> usize {
        if self == Self::Cbc { 16 } else { 4 }
    }

    #[inline]
    pub(super) fn padding(self, payload_len: usize) -> usize {
        payload_len.wrapping_add(TRAILER_LEN).wrapping_neg() & (self.alignment() - 1)
    }
}

/// What both ends of an SA need for every packet, beside the keys.
pub(super) struct Layout {
    pub(super) spi: [u8; 4],
    salt: [u8; 4],
    pub(super) kind: Kind,
    pub(super) is_extended: bool,
    icv_len: u8,
}

impl Layout {
    pub(super) fn new(keying: &Keying) -> Self {
        Self {
            spi: keying.spi.to_be_bytes(),
            salt: keying.salt().try_into().unwrap_or_default(),
            kind: keying.suite.kind(),
            is_extended: keying.is_extended,
            icv_len: keying.suite.icv_len() as u8,
        }
    }

    #[inline]
    pub(super) fn icv_len(&self) -> usize {
        self.icv_len.into()
    }

    /// The part of a sequence number that is authenticated but not sent.
    #[inline]
    pub(super) fn high(&self, sequence: u64) -> Option<[u8; 4]> {
        self.is_extended.then_some(((sequence >> 32) as u32).to_be_bytes())
    }

    /// For a packet whose header and IV are in place. None if its length is impossible.
    #[inline(always)]
    pub(super) fn operation(&self, esp: &mut [u8], sequence: u64) -> Option<Operation> {
        let (front, icv_at) = (self.kind.front(), esp.len().checked_sub(self.icv_len())?);
        let cipher_len = icv_at.checked_sub(front).filter(|&len| len >= TRAILER_LEN)?;
        let header: [u8; 16] = *esp.first_chunk()?;
        let mut operation = Operation {
            cipher: front..icv_at,
            authenticated: 0..0,
            icv: icv_at..esp.len(),
            iv: [0; 16],
            aad: [0; 12],
            aad_len: 0,
            displaced: None,
        };
        operation.iv[..4].copy_from_slice(&self.salt);
        operation.iv[4..12].copy_from_slice(&header[HEADER_LEN..]);
        match self.kind {
            Kind::Aead => {
                operation.aad[..8].copy_from_slice(&header[..8]);
                operation.aad_len = 8;
                if let Some(high) = self.high(sequence) {
                    operation.aad[4..8].copy_from_slice(&high);
                    operation.aad[8..].copy_from_slice(&header[4..8]);
                    operation.aad_len = 12;
                }
                return Some(operation);
            }
            // The block counter starts at one (RFC 3686, 4).
            Kind::Ctr => operation.iv[15] = 1,
            Kind::Cbc if cipher_len % 16 == 0 => operation.iv = *esp[HEADER_LEN..].first_chunk()?,
            Kind::Cbc | Kind::Ah => return None,
        }
        operation.authenticated = 0..icv_at;
        if let Some(high) = self.high(sequence) {
            operation.displaced = Some(std::mem::replace(esp[icv_at..].first_chunk_mut()?, high));
            operation.authenticated.end += high.len();
        }
        Some(operation)
    }
}
