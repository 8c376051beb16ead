//! The time and memory that a child process uses.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::{fs, io};

use anyhow::{Context, Result};

/// The unit of times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) struct Usage {
    pub(super) status: ExitStatus,
    /// User and system time of all threads.
    pub(super) seconds: f64,
    pub(super) peak_bytes: f64,
}

pub(super) fn wait(child: Child) -> Result<Usage> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, both pointers are valid to write, and the child is
    // taken by value, so nothing else waits for it.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    if waited < 0 {
        return Err(io::Error::last_os_error()).context("cannot wait for a child process");
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Usage {
        status: ExitStatus::from_raw(status),
        seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
    })
}

/// Can be read until the child is waited for, even if it has ended.
pub(super) fn main_thread_seconds(child: &Child) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{0}/task/{0}/stat", child.id()))?;
    let (_, after_name) = stat.rsplit_once(')').context("a thread's status has no name")?;
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// `None` once the child has ended.
pub(super) fn resident_bytes(child: &Child) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}
