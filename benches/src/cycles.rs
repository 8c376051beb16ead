//! Times work in cycles.

use std::time::Instant;

pub use ngfwd_wire::cycles::now;

use crate::cpus::thread_time;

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
