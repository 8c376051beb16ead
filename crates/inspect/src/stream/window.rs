use ngfwd_protocols::{Buffer, BufferPool};

use crate::matching::View;

/// The most recent bytes of a stream.
#[derive(Debug, Default)]
pub(crate) struct Window {
    bytes: Buffer,
    /// The offset of the first of them.
    origin: u64,
}

impl Window {
    pub(crate) fn origin(&self) -> u64 {
        self.origin
    }

    pub(crate) fn end(&self) -> u64 {
        self.origin + self.bytes.len() as u64
    }

    /// From `offset`, or as near to it as is still kept.
    pub(crate) fn view(&self, offset: u64, complete: bool) -> View<'_> {
        let origin = offset.clamp(self.origin, self.end());
        View { bytes: &self.bytes[(origin - self.origin) as usize..], origin, complete }
    }

    /// Appends `data`, forgetting the bytes before `keep` if it needs their space. That leaves
    /// room for half as much as stays, so each byte is moved a bounded number of times.
    pub(crate) fn append(&mut self, data: &[u8], keep: u64, pool: &mut BufferPool) {
        if self.bytes.len() + data.len() > self.bytes.capacity() {
            let kept = self.end().saturating_sub(keep.max(self.origin)) as usize;
            self.discard(keep, data.len().max(kept / 2), pool);
        }
        self.bytes.extend(data, pool);
    }

    /// Forgets the bytes before `keep` if that frees at least half of the storage.
    pub(crate) fn shrink(&mut self, keep: u64, pool: &mut BufferPool) {
        let kept = self.end().saturating_sub(keep) as usize;
        if keep > self.origin && kept <= self.bytes.capacity() / 2 {
            self.discard(keep, 0, pool);
        }
    }

    /// Forgets everything; the next byte appended has `offset`.
    pub(crate) fn restart(&mut self, offset: u64, pool: &mut BufferPool) {
        self.bytes.release(pool);
        self.origin = offset;
    }

    fn discard(&mut self, keep: u64, room: usize, pool: &mut BufferPool) {
        let keep = keep.clamp(self.origin, self.end());
        self.bytes.discard((keep - self.origin) as usize, room, pool);
        self.origin = keep;
    }
}
