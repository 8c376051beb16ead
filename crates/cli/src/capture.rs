//! `ngfwd capture`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ngfwd_api::capture::Capture;
use pcap_parser::{Block, OptionCode, nom, parse_block_le};
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::client::{Download, Target};
use crate::terminal::{self, number};

/// `isb_osdrop`.
const MISSED: OptionCode = OptionCode(7);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Which packets, in tcpdump's syntax, such as `host 10.0.0.5 and port 53` [default: all]
    filter: Vec<String>,
    /// Only packets that are dropped
    #[arg(long)]
    dropped: bool,
    /// A new file, or a named pipe [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    write: Option<PathBuf>,
    /// Stop after this many packets
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Stop after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

#[derive(Default)]
struct Progress {
    packets: AtomicU64,
    missed: AtomicU64,
    /// Held while a regular file has part of a block.
    writing: Mutex<()>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let path = arguments.write.clone().filter(|path| path != Path::new("-"));
    ensure!(
        path.is_some() || !io::stdout().is_terminal(),
        "pcapng is not for a terminal: add `--write FILE`, or `| tcpdump -nr -`"
    );
    let request = Capture {
        filter: arguments.filter.join(" "),
        dropped: arguments.dropped,
        count: arguments.count,
        seconds: arguments.duration.as_ref().map(Duration::as_secs_f64),
    };
    // A request that is refused leaves no file.
    let download = arguments.target.client()?.download("/v1/capture", &request)?;
    let output = match &path {
        Some(path) => create(path).with_context(|| format!("cannot create {}", path.display()))?,
        None => io::stdout().as_fd().try_clone_to_owned()?.into(),
    };
    let progress = Arc::<Progress>::default();
    let shared = progress.clone();
    let result = until_signal(move || copy(download, output, &shared));
    // The thread may still run, and must not start a write that the exit would cut short.
    std::mem::forget(progress.writing.lock());
    let [packets, missed] =
        [&progress.packets, &progress.missed].map(|it| number(it.load(Relaxed)));
    terminal::note(&format!("packets: {packets} captured, {missed} missed"));
    result
}

/// Packets are private, and a file that exists may be the only evidence of something.
fn create(path: &Path) -> io::Result<File> {
    let is_stream = fs::metadata(path).is_ok_and(|file| !file.is_file());
    File::options().write(true).create_new(!is_stream).mode(0o600).open(path)
}

/// The job has a thread of its own, since a pipe can block it for ever.
fn until_signal(job: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (report, result) = oneshot::channel();
        terminal::note("capturing");
        thread::spawn(move || report.send(job()));
        tokio::select! {
            result = result => result?,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })
}

/// Writes only whole blocks, so that the file can be read however the capture ends.
fn copy(download: Download, mut output: File, progress: &Progress) -> Result<()> {
    let (is_regular, mut pending) = (output.metadata()?.is_file(), Vec::new());
    for chunk in download {
        pending.extend(chunk?);
        let (length, packets) = whole_blocks(&pending, &progress.missed)?;
        let _writing = is_regular.then(|| progress.writing.lock());
        match output.write_all(&pending[..length]) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            result => result.context("cannot write the capture")?,
        }
        progress.packets.fetch_add(packets, Relaxed);
        pending.drain(..length);
    }
    Ok(())
}

/// Their length, and how many are packets.
fn whole_blocks(bytes: &[u8], missed: &AtomicU64) -> Result<(usize, u64)> {
    let (mut rest, mut packets) = (bytes, 0);
    loop {
        let (after, block) = match parse_block_le(rest) {
            Ok(parsed) => parsed,
            Err(nom::Err::Incomplete(_)) => return Ok((bytes.len() - rest.len(), packets)),
            Err(_) => bail!("cannot understand the daemon; is it another version?"),
        };
        match block {
            Block::EnhancedPacket(_) => packets += 1,
            Block::InterfaceStatistics(statistics) => {
                let counts = statistics.options.iter().filter(|option| option.code == MISSED);
                counts.flat_map(|it| it.as_u64_le()).for_each(|it| missed.store(it, Relaxed));
            }
            _ => {}
        }
        rest = after;
    }
}
