//! The sending end of an SA.

use std::mem::offset_of;

use super::keys::Keys;
use super::layout::{HEADER_LEN, Kind, Layout, TRAILER_LEN};
use super::{FlowTag, Operation, ah};
use crate::engine::Way;
use crate::{Engines, Keying, Session, Task};

const PADDING: [u8; 15] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
/// The bits of a counter IV that a tag leaves.
const BESIDE_TAG: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sealing {
    /// IVs carry the inner flow's hash. Ignored unless the suite `can_tag`.
    pub is_tagged: bool,
    /// Added to the sequence number to make the IV's counter.
    pub iv_offset: u64,
}

/// A nonce depends only on the sequence number and the flow, so the caller must never give the same
/// sequence number twice.
#[repr(C)]
pub struct Sealer {
    layout: Layout,
    tag: Option<FlowTag>,
    iv_offset: u64,
    last_sequence: u64,
    session: Option<Session>,
    keys: Keys,
    /// Last, because packets do not need it.
    keying: Keying,
}

impl Sealer {
    /// Panics unless the key has its suite's length.
    pub fn new(keying: &Keying, engines: &Engines, sealing: Sealing) -> Self {
        let keys = Keys::new(keying, engines, Way::Seal);
        let tag = (sealing.is_tagged && keying.suite.can_tag()).then(|| FlowTag::new(keying));
        let last_sequence = match (keying.is_extended, tag) {
            (false, _) => u32::MAX.into(),
            (true, Some(_)) => BESIDE_TAG,
            (true, None) => u64::MAX,
        };
        let (layout, iv_offset) = (Layout::new(keying), sealing.iv_offset);
        let session = engines.session(keying, Task::Seal);
        Self { layout, tag, iv_offset, last_sequence, session, keys, keying: keying.clone() }
    }

    pub fn keying(&self) -> &Keying {
        &self.keying
    }

    #[inline]
    pub fn spi(&self) -> u32 {
        u32::from_be_bytes(self.layout.spi)
    }

    #[inline]
    pub fn is_ah(&self) -> bool {
        self.layout.kind == Kind::Ah
    }

    #[inline]
    pub fn is_tagged(&self) -> bool {
        self.tag.is_some()
    }

    /// If a device is to do what `prepare` leaves.
    #[inline]
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    /// What does the work, for people to read.
    pub fn engine(&self) -> String {
        self.session.as_ref().map_or_else(|| self.keys.engine(), |_| Session::ENGINE.into())
    }

    /// Beyond it, a sequence number or an IV would repeat.
    #[inline]
    pub fn last_sequence(&self) -> u64 {
        self.last_sequence
    }

    /// Asks for what a packet will need, without reading any of it.
    #[inline]
    pub fn prefetch(&self) {
        ngfwd_wire::prefetch_bytes(std::ptr::from_ref(self).cast(), offset_of!(Self, keying));
    }

    /// ESP's bytes before the payload: SPI, sequence number and IV.
    #[inline]
    pub fn front(&self) -> usize {
        self.layout.kind.front()
    }

    /// ESP's bytes after the payload: padding, trailer and ICV.
    #[inline]
    pub fn back(&self, payload_len: usize) -> usize {
        self.layout.kind.padding(payload_len) + TRAILER_LEN + self.layout.icv_len()
    }

    /// `esp` is the payload with `front` bytes before it and `back` after. If that is not so, or
    /// the sequence number is zero or beyond the last, this gives false: do not send the packet.
    #[inline]
    #[must_use]
    pub fn seal(
        &self,
        esp: &mut [u8],
        payload_len: usize,
        next_header: u8,
        sequence: u64,
        flow_hash: u16,
    ) -> bool {
        let Some(operation) = self.prepare(esp, payload_len, next_header, sequence, flow_hash)
        else {
            return false;
        };
        self.keys.seal(esp, &operation).is_some()
    }

    /// All of `seal` but the cipher and the ICV. The payload is still in clear.
    #[inline(always)]
    pub fn prepare(
        &self,
        esp: &mut [u8],
        payload_len: usize,
        next_header: u8,
        sequence: u64,
        flow_hash: u16,
    ) -> Option<Operation> {
        let (front, rest) = esp.split_at_mut_checked(self.front())?;
        let back = rest.get_mut(payload_len..)?;
        if back.len() != self.back(payload_len) || !self.may_use(sequence) {
            return None;
        }
        let padding = self.layout.kind.padding(payload_len);
        // A copy of fixed length needs no call, and what is too much is written over.
        *back.first_chunk_mut()? = [1, 2, 3, 4];
        if padding > 4 {
            back.get_mut(..padding)?.copy_from_slice(&PADDING[..padding]);
        }
        *back.get_mut(padding..)?.first_chunk_mut()? = [padding as u8, next_header];

        let (header, iv) = front.split_first_chunk_mut::<HEADER_LEN>()?;
        *header = (u64::from(self.spi()) << 32 | u64::from(sequence as u32)).to_be_bytes();
        let counter = self.iv_offset.wrapping_add(sequence);
        if let Some(block) = iv.first_chunk_mut() {
            let flow_hash = self.tag.map_or(0, |_| flow_hash);
            *block = (u128::from(flow_hash) << 112 | u128::from(counter)).to_be_bytes();
            self.keys.convert_iv(block)?;
        } else {
            let tagged = |tag: &FlowTag| u64::from(tag.of(flow_hash)) << 48 | counter & BESIDE_TAG;
            *iv.first_chunk_mut()? = self.tag.as_ref().map_or(counter, tagged).to_be_bytes();
        }
        self.layout.operation(esp, sequence)
    }

    /// The length of the AH header.
    #[inline]
    pub fn ah_len(&self, ipv6: bool) -> usize {
        ah::len(self.layout.icv_len(), ipv6)
    }

    /// Fills in the `ah_len` bytes at `ah_at`. The IP header must already have its final length,
    /// and name AH. False, as from `seal`, also for headers that a router would rearrange.
    #[must_use]
    pub fn sign(&self, ip: &mut [u8], ah_at: usize, next_header: u8, sequence: u64) -> bool {
        let Keys::Ah(key) = &self.keys else { return false };
        self.may_use(sequence)
            && ah::sign(&self.layout, key, ip, ah_at, next_header, sequence).is_some()
    }

    #[inline]
    fn may_use(&self, sequence: u64) -> bool {
        sequence.wrapping_sub(1) < self.last_sequence
    }
}
