use crate::coding::Codecs;
use crate::dcerpc::Dcerpc;
use crate::file::{OpenFile, ZipReader};
use crate::headers::Headers;
use crate::http::body::OpenBody;
use crate::mime::OpenMime;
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

impl<T, const MAX: usize> Spares<T, MAX> {
    /// Puts `value` in a spare's storage, if there is one.
    pub fn boxed(&mut self, value: T) -> Box<T> {
        match self.take() {
            Some(mut spare) => {
                *spare = value;
                spare
            }
            None => Box::new(value),
        }
    }
}

/// What one worker's parsers borrow from.
#[derive(Default)]
pub struct Pools {
    pub buffers: BufferPool,
    /// Where a field's value is built.
    pub(crate) text: Vec<u8>,
    pub(crate) parsers: [Spares<dyn Parser>; Protocol::ALL.len()],
    pub(crate) pipes: Spares<Dcerpc>,
    pub(crate) files: Spares<OpenFile>,
    pub(crate) archives: Spares<ZipReader>,
    pub(crate) bodies: Spares<OpenBody>,
    pub(crate) mimes: Spares<OpenMime>,
    pub(crate) headers: Spares<Headers>,
    pub(crate) codecs: Codecs,
}
