//! The processor's timestamp counter. Arm's runs at its own, much lower rate (`CNTFRQ_EL0`).

#![allow(unsafe_code)]

use std::sync::LazyLock;
use std::time::{Duration, Instant};

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn now() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[inline]
pub fn now() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read this register, and that touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack)) };
    ticks
}

/// Measured once, which takes a few milliseconds.
pub fn per_millisecond() -> u64 {
    static RATE: LazyLock<u64> = LazyLock::new(|| {
        const SPAN: Duration = Duration::from_millis(1);
        // The thread may lose its core between two readings, but hardly in most rounds.
        let mut rates = [(); 3].map(|()| {
            let (wall, start) = (Instant::now(), now());
            std::thread::sleep(SPAN);
            ((now() - start) as f64 / wall.elapsed().div_duration_f64(SPAN)) as u64
        });
        rates.sort_unstable();
        rates[1]
    });
    *RATE
}
