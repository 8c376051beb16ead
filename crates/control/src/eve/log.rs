//! The daemon's event file. A write can block for ever, so it has a thread that nobody waits for.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use ngfwd_dataplane::Event;
use tracing::{info, warn};

use super::EveFormat;
use crate::Outcome;

/// Text that may wait for the disk: about 80,000 events.
const BACKLOG: usize = 32 << 20;
/// How long a stopping daemon waits for the backlog.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub(crate) struct EveLog {
    format: EveFormat,
    batches: mpsc::Sender<Vec<u8>>,
    progress: Arc<Progress>,
    /// Disconnects when the writer ends.
    ended: mpsc::Receiver<()>,
    submitted: u64,
    has_overflowed: bool,
}

#[derive(Default)]
struct Progress {
    backlog: AtomicUsize,
    lines_written: AtomicU64,
}

impl EveLog {
    /// Appends to the file, creating it and its folder if need be.
    pub(crate) fn open(path: &Path, format: EveFormat) -> io::Result<Self> {
        path.parent().map(fs::create_dir_all).transpose()?;
        // Opening a named pipe for reading too does not wait for its reader, and outlasts it.
        let is_pipe = fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
        let file =
            File::options().read(is_pipe).append(true).create(true).mode(0o640).open(path)?;
        Self::start(file, format)
    }

    fn start(file: File, format: EveFormat) -> io::Result<Self> {
        let progress = Arc::<Progress>::default();
        let is_regular = file.metadata()?.is_file();
        let writer = Writer { file, is_regular, progress: progress.clone() };
        let ((batches, queue), (alive, ended)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().name("ngfwd-eve".into()).spawn(move || {
            let _alive = alive;
            writer.run(queue);
        })?;
        Ok(Self { format, batches, progress, ended, submitted: 0, has_overflowed: false })
    }

    pub(crate) fn submit(&mut self, events: impl Iterator<Item = Event>, skew: i64) {
        self.format.skew = skew;
        let room = BACKLOG.saturating_sub(self.progress.backlog.load(Relaxed));
        let mut batch = Vec::new();
        for event in events {
            self.submitted += 1;
            if batch.len() < room {
                self.format.append(&event, &mut batch);
            } else if !std::mem::replace(&mut self.has_overflowed, true) {
                warn!("the event log cannot keep up; events are being lost, and counted");
            }
        }
        if !batch.is_empty() {
            self.progress.backlog.fetch_add(batch.len(), Relaxed);
            // Without a writer these lines count as unwritten, like any others.
            let _ = self.batches.send(batch);
        }
    }

    pub(crate) fn close(self) -> Outcome {
        drop(self.batches);
        let _ = self.ended.recv_timeout(LAST_CHANCE);
        let events_written = self.progress.lines_written.load(Relaxed);
        Outcome { events_written, events_unwritten: self.submitted - events_written }
    }
}

struct Writer {
    file: File,
    is_regular: bool,
    progress: Arc<Progress>,
}

impl Writer {
    fn run(mut self, batches: mpsc::Receiver<Vec<u8>>) {
        let mut was_failing = false;
        for batch in batches {
            let result = self.write_batch(&batch);
            self.progress.backlog.fetch_sub(batch.len(), Relaxed);
            match &result {
                Err(error) if !was_failing => {
                    warn!("cannot write events: {error}; they are being lost, and counted")
                }
                Ok(()) if was_failing => info!("events are being written again"),
                _ => {}
            }
            was_failing = result.is_err();
        }
    }

    fn write_batch(&mut self, mut batch: &[u8]) -> io::Result<()> {
        // A pipe takes up to `PIPE_BUF` bytes whole or not at all, so exit cannot tear a line.
        let most = if self.is_regular { 64 << 10 } else { libc::PIPE_BUF };
        while !batch.is_empty() {
            let line_ends = batch.iter().zip(1..).filter(|&(&byte, _)| byte == b'\n');
            let (mut lines, mut length) = (0, 0);
            for (_, end) in line_ends {
                if lines > 0 && end > most {
                    break;
                }
                (lines, length) = (lines + 1, end);
            }
            let (piece, rest) = batch.split_at(length);
            self.write_whole(piece)?;
            self.progress.lines_written.fetch_add(lines, Relaxed);
            batch = rest;
        }
        Ok(())
    }

    /// A disk that fills takes part of a write, which is then taken back.
    fn write_whole(&mut self, mut piece: &[u8]) -> io::Result<()> {
        let length = piece.len();
        while !piece.is_empty() {
            match self.file.write(piece) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => piece = &piece[count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    if self.is_regular {
                        let torn = (length - piece.len()) as u64;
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
    use std::io::Read;
    use std::iter::repeat_n;
    use std::os::fd::OwnedFd;

    use super::super::format::tests::flow_event;
    use super::*;

    #[test]
    fn events_are_appended_with_the_wall_clocks_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/eve.json");
        for skew in [0, 1_000_000_000] {
            let mut log = EveLog::open(&path, EveFormat::default()).unwrap();
            log.submit(repeat_n(flow_event(), 300), skew);
            let outcome = log.close();
            assert_eq!((outcome.events_written, outcome.events_unwritten), (300, 0));
        }
        let text = fs::read_to_string(path).unwrap();
        let dates: Vec<&str> = text.lines().map(|line| &line[14..24]).collect();
        assert_eq!(dates, [["2024-02-29"; 300], ["2024-03-01"; 300]].concat());
    }

    #[test]
    fn a_stalled_reader_costs_counted_events_and_bounded_memory() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut log = EveLog::start(OwnedFd::from(writer).into(), EveFormat::default()).unwrap();
        log.submit(repeat_n(flow_event(), 1000), 0);
        log.progress.backlog.fetch_add(BACKLOG, Relaxed);
        log.submit(repeat_n(flow_event(), 500), 0);
        assert!(log.has_overflowed);
        let outcome = log.close();
        assert!(outcome.events_written < 1000);
        assert_eq!(outcome.events_written + outcome.events_unwritten, 1500);

        let mut held = vec![0; 1 << 20];
        let count = reader.read(&mut held).unwrap();
        assert!(held[..count].ends_with(b"}}\n"));
    }
}
