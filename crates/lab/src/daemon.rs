//! The real `ngfwd run`.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::Host;
use crate::host::check;

/// Only a hang should reach it, however busy the machine.
const PATIENCE: Duration = Duration::from_secs(60);
const CONFIG: &str = "ngfwd.toml";
const LOG: &str = "ngfwd.log";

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
    binary: PathBuf,
    folder: PathBuf,
}

/// Keeps the socket and the state beside the file, unless the configuration has its own places.
fn write_config(folder: &Path, config: &str) -> Result<()> {
    let control = "\n[control]\nsocket = \"control.sock\"\nstate_dir = \"state\"\n";
    let control = if config.contains("[control]") { "" } else { control };
    Ok(fs::write(folder.join(CONFIG), format!("{config}{control}"))?)
}

impl Daemon {
    /// Keeps all of its files in `folder`, and returns once traffic is forwarded.
    pub fn start(host: &Host, binary: &Path, folder: &Path, config: &str) -> Result<Self> {
        Self::start_by(host.command(binary), binary, folder, config)
    }

    /// `command` runs `binary` in a way of its own, and has none of its arguments yet.
    pub fn start_by(
        mut command: Command,
        binary: &Path,
        folder: &Path,
        config: &str,
    ) -> Result<Self> {
        write_config(folder, config)?;
        let output = File::create(folder.join(LOG))?;
        command.args(["run", "--config"]).arg(folder.join(CONFIG));
        // Shared, since every daemon would spend two seconds on the same patterns.
        command.env("CACHE_DIRECTORY", binary.with_file_name("compiled"));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let process = command.spawn().context("cannot start ngfwd")?;
        let mut daemon = Self { process, binary: binary.into(), folder: folder.into() };
        wait_until("ngfwd is ready", || daemon.log().contains("forwarding") || daemon.has_ended())?;
        ensure!(!daemon.has_ended(), "ngfwd did not start:\n{}", daemon.log());
        Ok(daemon)
    }

    /// Changes the file, and tells the daemon nothing.
    pub fn edit(&self, config: &str) -> Result<()> {
        write_config(&self.folder, config)
    }

    /// `ngfwd`, with words split at spaces, aimed at this daemon and run in its folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(line.split_whitespace()).args(["--socket", "control.sock"]);
        command.current_dir(&self.folder);
        command
    }

    /// What such a command prints, or else its complaint.
    pub fn ask(&self, line: &str) -> Result<String> {
        let Output { status, stdout, stderr } = self.command(line).output()?;
        ensure!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        Ok(String::from_utf8(stdout)?)
    }

    pub fn hang_up(&self) -> Result<()> {
        self.signal(libc::SIGHUP)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join(LOG)).unwrap_or_default()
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
        self.signal(signal)?;
        wait_until("ngfwd stops", || self.has_ended())?;
        let status = self.process.wait()?;
        ensure!(status.success(), "ngfwd ended with {status}:\n{}", self.log());
        Ok(self.log())
    }

    fn signal(&self, signal: c_int) -> Result<()> {
        // SAFETY: takes no pointers. The child has not been reaped, so the id is still its own.
        Ok(check(unsafe { libc::kill(self.process.id().cast_signed(), signal) })?)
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
