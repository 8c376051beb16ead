//! A real `ngfwd run`, as the device under test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ngfwd_tester::{Device, PLANTED, Plan, Setup};
use ngfwd_tls::Authority;

use super::derived::PLANTED_RULES;
use super::ports::Links;
use super::{Cores, Template, facts};

/// No published rule has it.
const PLANTED_SID: u32 = 4_099_999_999;

pub(super) struct Daemon {
    template: Template,
    folder: PathBuf,
    cores: Cores,
    links: Links,
    process: Option<Child>,
}

impl Daemon {
    pub(super) fn new(
        template: Template,
        folder: &Path,
        plan: &Plan,
        cores: Cores,
        links: Links,
    ) -> Result<Self> {
        let authority = Authority::create("ngfwd bench")?;
        let rule = format!(
            "reject tcp any any -> any any (msg:\"Planted by ngfwd bench\"; flow:established,to_client; \
             content:\"{PLANTED}\"; sid:{PLANTED_SID};)\n"
        );
        for (name, bytes) in [
            ("ca.pem", authority.certificate.as_bytes()),
            ("ca.key", authority.key.expose()),
            ("server.pem", plan.credentials.certificate.as_bytes()),
            (PLANTED_RULES, rule.as_bytes()),
        ] {
            fs::write(folder.join(name), bytes)?;
        }
        Ok(Self { template, folder: folder.into(), cores, links, process: None })
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Both fail only if it has already gone.
            _ = (process.kill(), process.wait());
        }
    }

    fn spawn(&self, config: &Path, log: File) -> Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "--config"]).arg(config);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // It inherits where it may run, and must keep off the tester's core.
        ngfwd_dpdk::run_on(&[&self.cores.others[..], &self.cores.workers].concat())?;
        let process = command.spawn().context("cannot start ngfwd");
        ngfwd_dpdk::run_on(&[self.cores.tester])?;
        process
    }
}

impl Device for Daemon {
    fn prepare(&mut self, setup: &Setup) -> Result<bool> {
        self.stop();
        self.links.wait_until(false)?;
        let cores =
            setup.workers.map_or(&self.cores.workers[..], |count| &self.cores.others[..count]);
        let [config, log] = ["ngfwd.toml", "ngfwd.log"].map(|name| self.folder.join(name));
        // Each start has other keys, and no past.
        _ = fs::remove_dir_all(self.folder.join("state"));
        fs::write(&config, self.template.text(setup, cores, &self.folder)?)?;
        self.links.use_queues(cores.len());
        let process = self.spawn(&config, File::create(&log)?)?;
        let process = self.process.insert(process);
        while !fs::read_to_string(&log)?.contains("forwarding on") {
            if process.try_wait()?.is_some() {
                let log = fs::read_to_string(&log)?;
                let complaint = log.rfind("error: ").map_or(&*log, |at| &log[at..]);
                bail!("ngfwd did not start in the test bed: {}", complaint.trim_end());
            }
            thread::sleep(Duration::from_millis(10));
        }
        self.links.wait_until(true).map(|()| true)
    }

    fn check(&mut self) -> Result<()> {
        let Some(status) = self.process.as_mut().map(Child::try_wait).transpose()?.flatten() else {
            return Ok(());
        };
        let log = fs::read_to_string(self.folder.join("ngfwd.log"))?;
        let last = Vec::from_iter(log.lines().rev().take(5));
        bail!("ngfwd ended under test, with {status}. Its last words, latest first: {last:?}")
    }

    fn memory(&self) -> Option<u64> {
        facts::kibibytes(&format!("/proc/{}/status", self.process.as_ref()?.id()), "RssAnon")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
