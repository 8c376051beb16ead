//! A file's digests, each computed only when something asks for it.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::{Field, Sink, Tx};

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

    pub(super) fn any(&self) -> bool {
        self.md5.is_some() || self.sha1.is_some() || self.sha256.is_some()
    }

    pub(super) fn update(&mut self, data: &[u8]) {
        self.md5.iter_mut().for_each(|digest| digest.update(data));
        self.sha1.iter_mut().for_each(|digest| digest.update(data));
        self.sha256.iter_mut().for_each(|digest| digest.update(data));
    }

    pub(super) fn finish(&mut self, tx: Tx, sink: &mut dyn Sink) {
        give(self.md5.take(), tx, Field::FileMd5, sink);
        give(self.sha1.take(), tx, Field::FileSha1, sink);
        give(self.sha256.take(), tx, Field::FileSha256, sink);
    }
}

fn give(digest: Option<impl Digest>, tx: Tx, field: Field, sink: &mut dyn Sink) {
    let Some(digest) = digest.map(Digest::finalize) else { return };
    let mut text = [0; 64];
    let text = &mut text[..digest.len() * 2];
    if hex::encode_to_slice(digest, text).is_ok() {
        sink.field(tx, field, text);
    }
}
