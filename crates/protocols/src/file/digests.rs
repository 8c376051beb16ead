//! A file's digests, each computed only when something asks for it.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::parser::Context;
use crate::text::{LOWER, Text};
use crate::{Field, Sink, Tx};

const BYTES_PER_PAUSE: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Digests {
    md5: Option<Md5>,
    sha1: Option<Sha1>,
    sha256: Option<Sha256>,
}

impl Digests {
    pub(super) fn wanted(sink: &dyn Sink) -> Self {
        Self {
            md5: sink.wants(Field::FileMd5).then(Md5::new),
            sha1: sink.wants(Field::FileSha1).then(Sha1::new),
            sha256: sink.wants(Field::FileSha256).then(Sha256::new),
        }
    }

    pub(super) fn of_member(sink: &dyn Sink) -> Self {
        Self { sha256: sink.wants(Field::ZipMemberSha256).then(Sha256::new), ..Self::default() }
    }

    pub(super) fn any(&self) -> bool {
        self.md5.is_some() || self.sha1.is_some() || self.sha256.is_some()
    }

    pub(super) fn update(&mut self, data: &[u8], sink: &mut dyn Sink) {
        if !self.any() {
            return;
        }
        for piece in data.chunks(BYTES_PER_PAUSE) {
            self.md5.iter_mut().for_each(|digest| digest.update(piece));
            self.sha1.iter_mut().for_each(|digest| digest.update(piece));
            self.sha256.iter_mut().for_each(|digest| digest.update(piece));
            sink.pause();
        }
    }

    /// Gives the digests, that of SHA-256 as the field `sha256`.
    pub(super) fn finish(&mut self, tx: Tx, sha256: Field, cx: &mut Context<'_>) {
        give(self.md5.take(), tx, Field::FileMd5, cx);
        give(self.sha1.take(), tx, Field::FileSha1, cx);
        give(self.sha256.take(), tx, sha256, cx);
    }
}

fn give(digest: Option<impl Digest>, tx: Tx, field: Field, cx: &mut Context<'_>) {
    if let Some(digest) = digest {
        cx.give_text(tx, field, |out| out.hex(&digest.finalize(), LOWER));
    }
}
