//! Files, whichever protocol carries them: name, data, type, size and digests.

mod digests;

use self::digests::Digests;
use crate::parser::Context;
use crate::{Field, Pools, Tx};

/// The file that one direction is carrying, if any. One pointer while there is none.
#[derive(Default)]
pub(crate) struct File(Option<Box<OpenFile>>);

pub(crate) struct OpenFile {
    tx: Tx,
    size: u64,
    wants_data: bool,
    wants_size: bool,
    digests: Digests,
}

impl File {
    pub(crate) fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// Starts a file; one that is still open ends as truncated.
    pub(crate) fn begin(&mut self, tx: Tx, name: Option<&[u8]>, cx: &mut Context<'_>) {
        self.end(false, cx);
        if let Some(name) = name {
            cx.sink.field(tx, Field::FileName, name);
        }
        let new = OpenFile {
            tx,
            size: 0,
            wants_data: cx.sink.wants(Field::FileData),
            wants_size: cx.sink.wants(Field::FileSize),
            digests: Digests::wanted(cx.sink),
        };
        self.0 = Some(cx.pools.files.boxed(new));
    }

    pub(crate) fn declare_script(&mut self) {}

    /// Takes the next bytes. False when nothing more of the file is wanted: the caller may then
    /// stop decoding, and reports what it passes over to `Sink::skipped`.
    pub(crate) fn write(&mut self, data: &[u8], cx: &mut Context<'_>) -> bool {
        let Some(file) = &mut self.0 else { return false };
        file.size += data.len() as u64;
        file.digests.update(data);
        if file.wants_data {
            file.wants_data = cx.sink.stream(file.tx, Field::FileData, data);
        }
        file.wants_data || file.wants_size || file.digests.any()
    }

    /// Some bytes will never be seen, so the file gets no size and no digests.
    pub(crate) fn gap(&mut self) {
        if let Some(file) = &mut self.0 {
            file.wants_size = false;
            file.digests = Digests::default();
        }
    }

    /// Ends the file, if one is open. `whole` when its last byte was written.
    pub(crate) fn end(&mut self, whole: bool, cx: &mut Context<'_>) {
        let Some(file) = &mut self.0 else { return };
        if whole {
            if file.wants_size {
                let mut digits = itoa::Buffer::new();
                cx.sink.field(file.tx, Field::FileSize, digits.format(file.size).as_bytes());
            }
            file.digests.finish(file.tx, cx.sink);
        }
        cx.sink.end_file(file.tx);
        self.reset(cx.pools);
    }

    /// Forgets the file and gives back what it borrowed.
    pub(crate) fn reset(&mut self, pools: &mut Pools) {
        if let Some(file) = self.0.take() {
            pools.files.give(file);
        }
    }
}
