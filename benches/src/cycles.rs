//! Lets criterion measure with the processor's timestamp counter.
#![allow(unsafe_code)]

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter};

/// Arm's counter runs at its own, much lower rate (`CNTFRQ_EL0`).
const UNIT: &str = if cfg!(target_arch = "x86_64") { "cycles/packet" } else { "ticks/packet" };

#[cfg(target_arch = "x86_64")]
fn now() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn now() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read this register, and that touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack)) };
    ticks
}

/// The cycles that `work` takes for each of its `packets`.
pub(crate) fn per_packet(packets: usize, work: impl FnOnce()) -> f64 {
    let start = now();
    work();
    (now() - start) as f64 / packets as f64
}

pub(crate) struct Cycles;

impl Measurement for Cycles {
    type Intermediate = u64;
    type Value = f64;

    fn start(&self) -> u64 {
        now()
    }

    fn end(&self, start: u64) -> f64 {
        (now() - start) as f64
    }

    fn add(&self, first: &f64, second: &f64) -> f64 {
        first + second
    }

    fn zero(&self) -> f64 {
        0.0
    }

    fn to_f64(&self, value: &f64) -> f64 {
        *value
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Cycles {
    fn scale_values(&self, _typical: f64, _values: &mut [f64]) -> &'static str {
        UNIT
    }

    fn scale_throughputs(&self, _typical: f64, _: &Throughput, _: &mut [f64]) -> &'static str {
        UNIT
    }

    fn scale_for_machines(&self, _values: &mut [f64]) -> &'static str {
        UNIT
    }
}
