use crate::parser::Parser;
use crate::{BufferPool, Protocol};

/// Finished objects that wait for the next flow, so that it need not allocate.
#[derive(Debug)]
pub struct Spares<T: ?Sized, const MAX: usize = 4096>(Vec<Box<T>>);

impl<T: ?Sized, const MAX: usize> Default for Spares<T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: ?Sized, const MAX: usize> Spares<T, MAX> {
    pub fn take(&mut self) -> Option<Box<T>> {
        self.0.pop()
    }

    /// `spare` must already be reset.
    pub fn give(&mut self, spare: Box<T>) {
        if self.0.len() < MAX {
            self.0.push(spare);
        }
    }
}

/// What one worker's parsers borrow from.
#[derive(Default)]
pub struct Pools {
    pub buffers: BufferPool,
    pub(crate) parsers: [Spares<dyn Parser>; Protocol::ALL.len()],
}
