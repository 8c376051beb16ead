//! Which thread runs where.

#![allow(unsafe_code)]

use std::mem;

use ngfwd_dpdk_sys as sys;

use crate::error::{Error, Result, check_os};

/// The last CPU that this process may use: the first tends to take the most interrupts.
pub fn default_core() -> Result<usize> {
    Ok(allowed()?.last().copied().unwrap_or_default())
}

/// Pins the calling thread and gives it its own cache in every buffer pool.
pub fn attach_worker(core: usize) -> Result<()> {
    pin(&[core])?;
    // SAFETY: neither takes arguments, and the first fails cleanly before the EAL has started.
    match unsafe { (sys::rte_thread_register(), sys::ngfwd_errno()) } {
        (0, _) => Ok(()),
        (_, libc::ENOMEM) => {
            tracing::warn!("DPDK is built for fewer threads: core {core} has no buffer cache");
            Ok(())
        }
        _ => Err(Error::last("register a worker with DPDK")),
    }
}

/// For the calling thread, as is the next.
pub fn allowed() -> Result<Vec<usize>> {
    // SAFETY: an all-zero set is valid, its size is passed with it, and indexes stay within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        check_os("list the CPUs", libc::sched_getaffinity(0, size_of_val(&set), &mut set))?;
        Ok((0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect())
    }
}

pub fn pin(cpus: &[usize]) -> Result<()> {
    // SAFETY: an all-zero set is valid, its size is passed with it, and `CPU_SET` checks bounds.
    let result = unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    check_os(&format!("run on cores {cpus:?}"), result)
}
