//! The event file, which follows its name when it is rotated.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use tracing::warn;

use super::log::Destination;

/// logrotate renames the file and then creates the next, and complains if that is there already.
const WAIT_FOR_SUCCESSOR: Duration = Duration::from_secs(1);

pub(crate) struct EveFile {
    path: PathBuf,
    file: File,
    identity: Metadata,
    /// The file has lost its name, and no other would open.
    is_stranded: bool,
}

impl EveFile {
    /// Appends to the file, creating it and its folder if need be.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        path.parent().map(fs::create_dir_all).transpose()?;
        // Opening a named pipe for reading too does not wait for its reader, and outlasts it.
        let is_pipe = fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
        let file =
            File::options().read(is_pipe).append(true).create(true).mode(0o640).open(path)?;
        Ok(Self { path: path.into(), identity: file.metadata()?, file, is_stranded: false })
    }

    /// Until another opens, a renamed file is better than none.
    fn follow_name(&mut self) -> io::Result<()> {
        let id = |file: &Metadata| (file.dev(), file.ino());
        if fs::metadata(&self.path).is_ok_and(|named| id(&named) == id(&self.identity)) {
            return Ok(());
        }
        let start = Instant::now();
        while !self.is_stranded && !self.path.exists() && start.elapsed() < WAIT_FOR_SUCCESSOR {
            thread::sleep(Duration::from_millis(10));
        }
        match Self::open(&self.path) {
            Ok(next) => *self = next,
            Err(error) => {
                if !std::mem::replace(&mut self.is_stranded, true) {
                    warn!("cannot open the event log {:?} again: {error}", self.path);
                }
                if self.file.metadata()?.nlink() == 0 {
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

impl Destination for EveFile {
    fn piece_length(&self) -> usize {
        // A pipe takes up to `PIPE_BUF` bytes whole or not at all, so exit cannot tear a line.
        if self.identity.is_file() { 64 << 10 } else { libc::PIPE_BUF }
    }

    /// A disk that fills takes part of a write, which is then taken back.
    fn write(&mut self, mut lines: &[u8]) -> io::Result<()> {
        if self.identity.is_file() {
            self.follow_name()?;
        }
        let length = lines.len();
        while !lines.is_empty() {
            match self.file.write(lines) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => lines = &lines[count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    if self.identity.is_file() {
                        let torn = (length - lines.len()) as u64;
                        self.file.set_len(self.file.metadata()?.len().saturating_sub(torn))?;
                    }
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_will_not_open_costs_no_line_until_the_old_file_is_gone_too() {
        let folder = tempfile::tempdir().unwrap();
        let [path, old] = ["eve.json", "eve.json.1"].map(|name| folder.path().join(name));
        let mut log = EveFile::open(&path).unwrap();
        fs::rename(&path, &old).unwrap();
        fs::create_dir(&path).unwrap();
        log.write(b"kept\n").unwrap();
        assert_eq!(fs::read_to_string(&old).unwrap(), "kept\n");
        fs::remove_file(old).unwrap();
        log.write(b"lost\n").unwrap_err();
        fs::remove_dir(&path).unwrap();
        log.write(b"anew\n").unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "anew\n");
    }
}
