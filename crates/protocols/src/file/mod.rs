//! Files, whichever protocol carries them: name, data, type, size, digests, scripts and members.
//! Each is worked out only if it is wanted, and as the bytes arrive.

mod digests;
mod javascript;
mod magic;
mod scripts;
#[cfg(test)]
mod tests;
mod zip;

use self::digests::Digests;
use self::scripts::Scripts;
use self::zip::Archive;
pub(crate) use self::zip::Reader as ZipReader;
use crate::parser::Context;
use crate::text::Text;
use crate::{Buffer, Field, Pools, Tx};

/// The file that one direction is carrying, if any. One pointer while there is none.
#[derive(Default)]
pub(crate) struct File(Option<Box<OpenFile>>);

pub(crate) struct OpenFile {
    tx: Tx,
    size: u64,
    wants_data: bool,
    wants_size: bool,
    wants_type: bool,
    /// The first bytes, until there are enough to tell the type.
    head: Buffer,
    digests: Digests,
    scripts: Option<Scripts>,
    archive: Option<Archive>,
}

impl File {
    pub(crate) fn prefetch(&self) {
        self.0.as_deref().into_iter().for_each(ngfwd_wire::prefetch_all);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// Starts a file; one that is still open ends as truncated.
    pub(crate) fn begin(&mut self, tx: Tx, name: Option<&[u8]>, cx: &mut Context<'_>) {
        self.end(false, cx);
        let new = OpenFile {
            tx,
            size: 0,
            wants_data: cx.sink.wants(Field::FileData),
            wants_size: cx.sink.wants(Field::FileSize),
            wants_type: cx.sink.wants(Field::FileMagic),
            head: Buffer::default(),
            digests: Digests::wanted(cx.sink),
            scripts: cx.sink.wants(Field::JsData).then(Scripts::default),
            archive: cx.wants_any(zip::FIELDS).then(|| Archive::new(tx)),
        };
        self.0 = Some(cx.pools.files.boxed(new));
        if let Some(name) = name {
            cx.sink.field(tx, Field::FileName, name);
            if name.last_chunk::<3>().is_some_and(|end| end.eq_ignore_ascii_case(b".js")) {
                self.declare_script();
            }
        }
    }

    /// Says, before its first byte, that the whole file is JavaScript.
    pub(crate) fn declare_script(&mut self) {
        self.0.iter_mut().flat_map(|file| &mut file.scripts).for_each(Scripts::declare_script);
    }

    /// Takes the next bytes. False when nothing more of the file is wanted: the caller may then
    /// stop decoding, and reports what it passes over to `Sink::skipped`.
    pub(crate) fn write(&mut self, data: &[u8], cx: &mut Context<'_>) -> bool {
        let Some(file) = &mut self.0 else { return false };
        file.size += data.len() as u64;
        file.digests.update(data, cx.sink);
        if file.wants_type {
            file.sniff(data, cx);
        }
        if file.wants_data {
            file.wants_data = cx.sink.stream(file.tx, Field::FileData, data);
        }
        if file.scripts.as_mut().is_some_and(|scripts| !scripts.write(file.tx, data, cx)) {
            file.scripts = None;
        }
        if let Some(mut archive) = file.archive.take_if(|archive| !archive.write(data, cx)) {
            archive.reset(cx.pools);
        }
        let reading = file.digests.any() || file.scripts.is_some() || file.archive.is_some();
        reading || file.wants_data || file.wants_size || file.wants_type
    }

    /// Some bytes will never be seen, so the file gets no exact size and no digests.
    pub(crate) fn gap(&mut self) {
        if let Some(file) = &mut self.0 {
            file.wants_size = false;
            file.wants_type &= file.size != 0;
            file.digests = Digests::default();
        }
    }

    /// Ends the file, if one is open. `whole` when its last byte was written.
    pub(crate) fn end(&mut self, whole: bool, cx: &mut Context<'_>) {
        let Some(file) = &mut self.0 else { return };
        let tx = file.tx;
        if file.wants_type {
            cx.give_text(tx, Field::FileMagic, |out| magic::describe(&file.head, out));
        }
        if let Some(scripts) = &mut file.scripts {
            scripts.end(tx, cx);
        }
        if whole {
            if file.wants_size {
                cx.give_number(tx, Field::FileSize, file.size);
            }
            file.digests.finish(tx, Field::FileSha256, cx);
        }
        if !(whole && file.wants_size) {
            cx.give_text(tx, Field::FileSize, |out| {
                out.decimal(file.size);
                out.push(b'+');
            });
        }
        cx.sink.end_file(tx);
        self.reset(cx.pools);
    }

    /// Forgets the file and gives back what it borrowed.
    pub(crate) fn reset(&mut self, pools: &mut Pools) {
        if let Some(mut file) = self.0.take() {
            file.head.release(&mut pools.buffers);
            file.archive.iter_mut().for_each(|archive| archive.reset(pools));
            pools.files.give(file);
        }
    }
}

impl OpenFile {
    fn sniff(&mut self, data: &[u8], cx: &mut Context<'_>) {
        let room = magic::HEAD_BYTES - self.head.len();
        self.head.extend(&data[..data.len().min(room)], &mut cx.pools.buffers);
        if data.len() >= room {
            cx.give_text(self.tx, Field::FileMagic, |out| magic::describe(&self.head, out));
            self.head.release(&mut cx.pools.buffers);
            self.wants_type = false;
        }
    }
}
