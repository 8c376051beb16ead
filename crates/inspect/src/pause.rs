//! Lets the caller do other work in the middle of a costly packet.

/// The most bytes that are worked through between two pauses, where work can be cut up.
const STRIDE: usize = 8 << 10;

/// The caller's function, if it gave one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pause<'a>(Option<&'a dyn Fn()>);

impl<'a> Pause<'a> {
    pub(crate) fn new(pause: &'a dyn Fn()) -> Self {
        Self(Some(pause))
    }

    /// True if there was a function to call, so that any amount of time may have passed.
    #[inline]
    pub(crate) fn offer(self) -> bool {
        self.0.inspect(|pause| pause()).is_some()
    }

    /// For a search so quick that, on few bytes, a pause would cost as much.
    #[inline]
    pub(crate) fn offer_after(self, bytes: usize) {
        if self.0.is_some() && bytes >= STRIDE / 2 {
            self.offer();
        }
    }

    /// Gives `bytes` to `work`: at once, or in pieces with a pause between them.
    #[inline]
    pub(crate) fn in_pieces<E>(
        self,
        mut bytes: &[u8],
        mut work: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.0.is_some() && bytes.len() > STRIDE {
            let (piece, rest) = bytes.split_at(STRIDE);
            work(piece)?;
            self.offer();
            bytes = rest;
        }
        work(bytes)
    }
}
