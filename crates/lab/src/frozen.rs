//! One thread of a process, stopped as a debugger would stop it.

#![allow(unsafe_code)]

use std::{fs, io};

use anyhow::{Context, Result};

/// The thread goes on when this is dropped, which the thread that made it must do.
pub struct Frozen(libc::pid_t);

impl Frozen {
    pub fn new(process: u32, thread_name: &str) -> Result<Self> {
        let tasks = fs::read_dir(format!("/proc/{process}/task"))?;
        let thread = tasks.filter_map(|task| {
            let task = task.ok()?;
            let name = fs::read_to_string(task.path().join("comm")).ok()?;
            task.file_name().to_str()?.parse().ok().filter(|_| name.trim_end() == thread_name)
        });
        let frozen = Self(thread.min().with_context(|| format!("no thread {thread_name}"))?);
        // SAFETY: these requests follow no pointer, and `waitpid` accepts a null one.
        let is_stopped = unsafe {
            libc::ptrace(libc::PTRACE_SEIZE, frozen.0, 0_usize, 0_usize) == 0
                && libc::ptrace(libc::PTRACE_INTERRUPT, frozen.0, 0_usize, 0_usize) == 0
                && libc::waitpid(frozen.0, std::ptr::null_mut(), libc::__WALL) == frozen.0
        };
        if is_stopped { Ok(frozen) } else { Err(io::Error::last_os_error().into()) }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        // SAFETY: the request follows no pointer.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.0, 0_usize, 0_usize) };
    }
}
