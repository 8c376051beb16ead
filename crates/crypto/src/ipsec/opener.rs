//! The receiving end of an SA.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use super::keys::Keys;
use super::layout::{HEADER_LEN, Kind, Layout};
use super::{FlowTag, Operation, ah};
use crate::engine::Way;
use crate::{Engines, Keying, Session, Task};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opened {
    /// Within the slice that was given.
    pub payload: Range<usize>,
    pub next_header: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Its length, padding or headers are impossible.
    Malformed,
    /// Its ICV is wrong.
    Forged,
}

/// It knows nothing of replays: a `Window` supplies the sequence number, and is told afterwards.
#[repr(C)]
pub struct Opener {
    layout: Layout,
    tag: Option<FlowTag>,
    session: Option<Session>,
    keys: Keys,
    /// From here on, packets do not need it.
    keying: Keying,
    pub(super) searches: AtomicU32,
}

impl Opener {
    /// Panics unless the key has its suite's length.
    pub fn new(keying: &Keying, engines: &Engines, is_tagged: bool) -> Self {
        Self {
            keys: Keys::new(keying, engines, Way::Open),
            session: engines.session(keying, Task::Open),
            layout: Layout::new(keying),
            tag: (is_tagged && keying.suite.can_tag()).then(|| FlowTag::new(keying)),
            keying: keying.clone(),
            searches: AtomicU32::new(0),
        }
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
    pub fn is_extended(&self) -> bool {
        self.layout.is_extended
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

    /// Asks for what a packet will need, without reading any of it.
    #[inline]
    pub fn prefetch(&self) {
        ngfwd_wire::prefetch_bytes(std::ptr::from_ref(self).cast(), offset_of!(Self, keying));
    }

    /// The hash that the sender gave for the inner flow. Nothing vouches for it yet, and from a
    /// peer that does not tag it is noise.
    #[inline]
    pub fn flow_hash(&self, esp: &[u8]) -> Option<u16> {
        let (tag, iv) = (self.tag.as_ref()?, esp.get(HEADER_LEN..)?);
        if self.layout.kind != Kind::Cbc {
            return Some(tag.hash(u16::from_be_bytes(*iv.first_chunk()?)));
        }
        let mut block = *iv.first_chunk()?;
        self.keys.convert_iv(&mut block)?;
        Some(u16::from_be_bytes([block[0], block[1]]))
    }

    /// The tag that a NIC can steer on. CBC has none: its hash is encrypted within the IV.
    pub fn visible_tag(&self) -> Option<FlowTag> {
        self.tag.filter(|_| self.layout.kind != Kind::Cbc)
    }

    /// `sequence` is the whole number whose low half is in the packet. A refused packet is spoiled.
    #[inline]
    pub fn open(&self, esp: &mut [u8], sequence: u64) -> Result<Opened, Refusal> {
        let operation = self.prepare(esp, sequence)?;
        self.keys.open(esp, &operation).ok_or(Refusal::Forged)?;
        self.finish(esp)
    }

    /// The part of `open` before the ICV and the cipher.
    #[inline(always)]
    pub fn prepare(&self, esp: &mut [u8], sequence: u64) -> Result<Operation, Refusal> {
        self.layout.operation(esp, sequence).ok_or(Refusal::Malformed)
    }

    /// The part of `open` after them: only for a packet whose ICV was found right.
    #[inline]
    pub fn finish(&self, esp: &[u8]) -> Result<Opened, Refusal> {
        self.unpad(esp).ok_or(Refusal::Malformed)
    }

    #[inline]
    fn unpad(&self, esp: &[u8]) -> Option<Opened> {
        let front = self.layout.kind.front();
        let clear = esp.get(front..esp.len().checked_sub(self.layout.icv_len())?)?;
        let (padded, &[padding, next_header]) = clear.split_last_chunk()?;
        let (payload, padding) = padded.split_at(padded.len().checked_sub(padding.into())?);
        let counts_up = padding.iter().enumerate().all(|(at, &byte)| usize::from(byte) == at + 1);
        counts_up.then_some(Opened { payload: front..front + payload.len(), next_header })
    }

    /// Checks the AH header at `ah_at` of a whole IP packet, and leaves the packet as it was.
    pub fn verify(&self, ip: &mut [u8], ah_at: usize, sequence: u64) -> Result<Opened, Refusal> {
        let Keys::Ah(key) = &self.keys else { return Err(Refusal::Malformed) };
        ah::verify(&self.layout, key, ip, ah_at, sequence)
    }
}
