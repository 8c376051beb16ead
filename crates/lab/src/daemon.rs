//! The real `ngfwd run`.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::Host;
use crate::host::check;

/// Only a hang should reach it, however busy the machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !is_so() {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

pub struct Daemon {
    process: Child,
    log: PathBuf,
}

impl Daemon {
    /// Keeps all of its files in `folder`, and returns once traffic is forwarded.
    pub fn start(host: &Host, binary: &Path, folder: &Path, config: &str) -> Result<Self> {
        let (file, log) = (folder.join("ngfwd.toml"), folder.join("ngfwd.log"));
        fs::write(&file, config)?;
        let output = File::create(&log)?;
        let mut command = host.command(binary);
        command.args(["run", "--config"]).arg(file).env("CACHE_DIRECTORY", folder);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let mut daemon = Self { process: command.spawn().context("cannot start ngfwd")?, log };
        wait_until("ngfwd is ready", || daemon.log().contains("forwarding") || daemon.has_ended())?;
        ensure!(!daemon.has_ended(), "ngfwd did not start:\n{}", daemon.log());
        Ok(daemon)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Returns the whole log, which ends with the summary, if the daemon stops cleanly.
    pub fn stop(self) -> Result<String> {
        self.stop_with(libc::SIGTERM)
    }

    pub fn interrupt(self) -> Result<String> {
        self.stop_with(libc::SIGINT)
    }

    fn stop_with(mut self, signal: c_int) -> Result<String> {
        ensure!(!self.has_ended(), "ngfwd ended by itself:\n{}", self.log());
        // SAFETY: takes no pointers. The child has not been reaped, so the id is still its own.
        check(unsafe { libc::kill(self.process.id().cast_signed(), signal) })?;
        wait_until("ngfwd stops", || self.has_ended())?;
        let status = self.process.wait()?;
        ensure!(status.success(), "ngfwd ended with {status}:\n{}", self.log());
        Ok(self.log())
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("ngfwd's log:\n{}", self.log());
        }
        // Both fail only if the process has already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
