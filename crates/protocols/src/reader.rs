//! Reads binary messages from the front. Whatever would run past the end gives `None`.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(crate) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// A big-endian length of `width` bytes, at most four.
    pub(crate) fn length(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte)))
    }

    /// As many bytes as the [`length`](Self::length) before them says.
    pub(crate) fn prefixed(&mut self, width: usize) -> Option<Self> {
        let len = self.length(width)?;
        self.take(len).map(Self)
    }

    /// All that is left, as big-endian 16-bit numbers.
    pub(crate) fn u16s(mut self) -> impl Iterator<Item = u16> + Clone {
        std::iter::from_fn(move || self.u16())
    }
}
