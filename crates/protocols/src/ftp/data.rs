//! FTP's data connection: one transaction, whose bytes are a file.

use ngfwd_wire::Direction;

use super::LISTING;
use crate::dialogue::split_at_byte;
use crate::file::File;
use crate::parser::{Context, Parser, Step};
use crate::{Buffer, Field, Pools, Tx};

#[derive(Default)]
pub(crate) struct FtpData {
    /// The command and the file's name. Empty when data came before its command.
    note: Buffer,
    tx: Option<Tx>,
    /// The command has been given in this direction.
    opened: [bool; 2],
    files: [File; 2],
}

impl FtpData {
    fn open(&mut self, cx: &mut Context<'_>) -> Option<Tx> {
        if *self.note == *LISTING {
            return None;
        }
        let tx = *self.tx.get_or_insert_with(|| cx.sink.begin());
        if !std::mem::replace(&mut self.opened[cx.direction.index()], true) && !self.note.is_empty()
        {
            cx.sink.field(tx, Field::FtpDataCommand, split_at_byte(&self.note, b' ').0);
        }
        Some(tx)
    }

    fn file(&mut self, cx: &mut Context<'_>) -> Option<&mut File> {
        let tx = self.open(cx)?;
        let file = &mut self.files[cx.direction.index()];
        if !file.is_open() {
            let name = split_at_byte(&self.note, b' ').1;
            file.begin(tx, Some(name).filter(|name| !name.is_empty()), cx);
        }
        Some(file)
    }
}

impl Parser for FtpData {
    fn announced(&mut self, note: &[u8], pools: &mut Pools) {
        self.note.extend(note, &mut pools.buffers);
    }

    fn feed(&mut self, data: &[u8], cx: &mut Context<'_>) -> Step {
        if let Some(file) = self.file(cx) {
            file.write(data, cx);
        }
        Step::Continue
    }

    fn gap(&mut self, _len: u64, cx: &mut Context<'_>) -> Step {
        if let Some(file) = self.file(cx) {
            file.gap();
        }
        Step::Continue
    }

    fn close(&mut self, whole: bool, cx: &mut Context<'_>) {
        if let Some(tx) = self.open(cx) {
            self.files[cx.direction.index()].end(whole, cx);
            cx.sink.end_message(tx);
        }
    }

    fn between_messages(&self, direction: Direction) -> bool {
        !self.files[direction.index()].is_open()
    }

    fn reset(&mut self, pools: &mut Pools) {
        self.note.release(&mut pools.buffers);
        self.files.iter_mut().for_each(|file| file.reset(pools));
        *self = Self::default();
    }
}
