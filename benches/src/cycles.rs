//! Times work in cycles.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

pub use ngfwd_wire::cycles::now;

/// The cycles that `work` takes for each of its `packets`.
pub fn per_packet(packets: usize, work: impl FnOnce()) -> f64 {
    let start = now();
    work();
    (now() - start) as f64 / packets as f64
}

/// The cycles that `work` says it took or, if it lost the core meanwhile, those for which it had it.
pub fn on_core(work: impl FnOnce() -> u64) -> f64 {
    let (wall, start, thread) = (Instant::now(), now(), thread_time());
    let cycles = work();
    let (thread, all) = (thread_time() - thread, now() - start);
    f64::min(cycles as f64, all as f64 * thread.div_duration_f64(wall.elapsed()))
}

fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid to write.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    assert_eq!(status, 0, "the thread's clock cannot be read");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
