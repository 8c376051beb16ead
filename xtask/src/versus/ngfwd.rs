//! Our side.

use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Figures;
use super::alerts::Alerts;
use super::usage::{self, Usage};

const RUNS: usize = 3;
const ETHERNET: u32 = 1;

pub(super) struct Ngfwd<'a> {
    pub(super) binary: &'a Path,
    pub(super) rules: Option<&'a Path>,
    /// Also its cache of compiled rules, which must be empty at first.
    pub(super) scratch: &'a Path,
}

impl Ngfwd<'_> {
    /// Also returns the bytes given to Hyperscan, and those of the inspected buffers.
    pub(super) fn run(&self, capture: &Path) -> Result<(Figures, [u64; 2])> {
        let empty = self.file("empty.pcap");
        fs::write(&empty, ngfwd_lab::pcap(ETHERNET, &[]))?;
        let first_start = self.finish(self.start(&empty)?)?.seconds;
        let resident_bytes = self.resident_bytes()?;
        let (start, whole) = (self.median(&empty)?, self.median(capture)?);

        let summary = fs::read_to_string(self.file("summary"))?;
        let eve = BufReader::new(File::open(self.file("ngfwd.json"))?);
        let figures = Figures {
            rules: number_before(&summary, "loaded,"),
            seconds: whole.seconds - start.seconds,
            first_start,
            cached_start: Some(start.seconds),
            resident_bytes,
            peak_bytes: whole.peak_bytes,
            alerts: Alerts::read(eve).context("cannot read ngfwd's events")?,
        };
        let counters = ["inspect.scanned_bytes", "inspect.buffer_bytes"];
        Ok((figures, counters.map(|name| number_before(&summary, name))))
    }

    fn median(&self, capture: &Path) -> Result<Usage> {
        let runs = (0..RUNS).map(|_| self.finish(self.start(capture)?));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(runs.swap_remove(RUNS / 2))
    }

    /// Pipes in more than it reads before loading its rules, in frames that make no flow.
    fn resident_bytes(&self) -> Result<Option<f64>> {
        let mut child = self.start(Path::new("-"))?;
        let frames = ngfwd_lab::pcap(ETHERNET, &vec![vec![0; 1500]; 2000]);
        let written = child.stdin.as_mut().context("ngfwd has no input")?.write_all(&frames);
        let bytes = usage::resident_bytes(&child);
        self.finish(child)?;
        written?;
        Ok(bytes)
    }

    fn start(&self, capture: &Path) -> Result<Child> {
        let mut command = Command::new(self.binary);
        command.arg("replay").arg(capture).args(["--workers", "1", "--events", "alert"]);
        command.arg("--eve").arg(self.file("ngfwd.json"));
        if let Some(rules) = self.rules {
            command.arg("--rules").arg(rules);
        }
        command.env("CACHE_DIRECTORY", self.scratch).stdin(Stdio::piped());
        command.stdout(File::create(self.file("summary"))?);
        command.stderr(File::create(self.file("errors"))?);
        command.spawn().with_context(|| format!("cannot run {}", self.binary.display()))
    }

    fn finish(&self, mut child: Child) -> Result<Usage> {
        drop(child.stdin.take());
        let usage = usage::wait(child)?;
        let errors = fs::read_to_string(self.file("errors"))?;
        let last = errors.lines().last().unwrap_or_default();
        ensure!(usage.status.success(), "ngfwd failed ({}): {last}", usage.status);
        Ok(usage)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }
}

/// The summary leaves out counters that are zero.
fn number_before(summary: &str, label: &str) -> u64 {
    let words = Vec::from_iter(summary.split_whitespace());
    let labelled = words.windows(2).filter(|pair| pair[1] == label);
    labelled.filter_map(|pair| pair[0].replace(',', "").parse().ok()).next().unwrap_or(0)
}
