//! What is left for an engine or a device to do to an ESP packet that has been framed.

use std::ops::Range;

use arrayvec::ArrayVec;

/// An integrity check value.
pub type Icv = ArrayVec<u8, 32>;

/// Ranges count from the SPI. To seal, encrypt and then write the ICV; to open, check the ICV and
/// then decrypt.
#[derive(Clone, PartialEq, Eq)]
pub struct Operation {
    /// Encrypted or decrypted in place.
    pub cipher: Range<usize>,
    /// What an HMAC covers; empty for an AEAD. With extended sequence numbers it takes in the first
    /// four bytes of `icv`, where the number's high half has been put.
    pub authenticated: Range<usize>,
    /// Where the ICV is to be written, or arrived.
    pub icv: Range<usize>,
    /// An AEAD's nonce (the first 12 bytes), CTR's first counter block, or CBC's IV.
    pub iv: [u8; 16],
    pub(super) aad: [u8; 12],
    pub(super) aad_len: u8,
    /// The bytes of the ICV that made way for the high half.
    pub(super) displaced: Option<[u8; 4]>,
}

impl Operation {
    /// An AEAD's associated data: 8 bytes, or 12 with extended sequence numbers. Otherwise empty.
    #[inline]
    pub fn aad(&self) -> &[u8] {
        &self.aad[..usize::from(self.aad_len).min(12)]
    }

    /// The ICV that `esp` arrived with. Where `authenticated` overlaps `icv`, the packet no longer
    /// holds all of it.
    pub fn received_icv(&self, esp: &[u8]) -> Icv {
        let in_place = esp.get(self.icv.clone()).and_then(|icv| Icv::try_from(icv).ok());
        let mut icv = in_place.unwrap_or_default();
        if let (Some(start), Some(displaced)) = (icv.first_chunk_mut(), self.displaced) {
            *start = displaced;
        }
        icv
    }

    #[inline]
    pub(super) fn nonce(&self) -> [u8; 12] {
        let [nonce @ .., _, _, _, _] = self.iv;
        nonce
    }
}
