//! Lets criterion measure with the processor's timestamp counter.

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter};
use ngfwd_benches::cycles::now;

const UNIT: &str = if cfg!(target_arch = "x86_64") { "cycles/packet" } else { "ticks/packet" };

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
