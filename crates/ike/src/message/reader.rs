//! Big-endian fields off the front of a slice.

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Payloads, proposals, transforms and selectors all start with two bytes of their own and a
    /// length that counts from the first. Returns those bytes, and what follows the length.
    pub(crate) fn record(&mut self) -> Option<([u8; 2], Reader<'a>)> {
        let start = self.array()?;
        let length = usize::from(self.u16()?).checked_sub(4)?;
        Some((start, Reader(self.bytes(length)?)))
    }
}
