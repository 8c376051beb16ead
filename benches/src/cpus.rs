//! Keeps a thread on one CPU, and tells its time there.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{io, mem};

/// The CPUs that this thread may run on.
pub fn allowed() -> io::Result<Vec<usize>> {
    // SAFETY: an all-zero set is valid, its size is passed with it, and indexes stay within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        check(libc::sched_getaffinity(0, size_of_val(&set), &mut set))?;
        Ok((0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect())
    }
}

pub fn pin(cpu: usize) -> io::Result<()> {
    // SAFETY: an all-zero set is valid, its size is passed with it, and `CPU_SET` checks bounds.
    check(unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    })
}

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid, and every thread has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
