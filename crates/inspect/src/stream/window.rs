use ngfwd_protocols::{Buffer, BufferPool};

use crate::matching::View;

/// Further on, the processor sees for itself that the writes are in sequence.
const MAX_PREFETCH: usize = 512;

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

    pub(crate) fn prefetch_end(&self, len: usize) {
        let room = self.bytes.capacity() - self.bytes.len();
        ngfwd_wire::prefetch_bytes(self.bytes.as_ptr_range().end, len.min(room).min(MAX_PREFETCH));
    }

    /// From `offset`, or as near to it as is still kept.
    pub(crate) fn view(&self, offset: u64, complete: bool) -> View<'_> {
        let origin = offset.clamp(self.origin, self.end());
        View { bytes: &self.bytes[(origin - self.origin) as usize..], origin, complete }
    }

    /// Appends `data`, forgetting the bytes before `keep` if it needs their space. That leaves at
    /// least as much room as stays, so a byte is moved about once, whatever the stream's length.
    #[inline]
    pub(crate) fn append(&mut self, data: &[u8], keep: u64, pool: &mut BufferPool) {
        let capacity = self.bytes.capacity();
        if self.bytes.len() + data.len() > capacity {
            let kept = self.end().saturating_sub(keep.max(self.origin)) as usize;
            let room = data.len() + if capacity == 0 { 0 } else { kept };
            self.discard(keep, room.max(capacity.saturating_sub(kept)), pool);
        }
        self.bytes.extend(data, pool);
    }

    /// Forgets the bytes before `keep` if the storage is `factor` times what the rest needs.
    #[inline]
    pub(crate) fn shrink(&mut self, keep: u64, factor: usize, pool: &mut BufferPool) {
        let kept = self.end().saturating_sub(keep) as usize;
        if keep > self.origin && kept * factor <= self.bytes.capacity() {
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
