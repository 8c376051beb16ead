use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How busy a worker is, which CPU usage cannot tell for a thread that polls.
/// Aligned so that no two workers write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Load {
    busy: AtomicU64,
    total: AtomicU64,
}

/// Cycles spent in polls that found work, and in all.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoadReading {
    pub busy: u64,
    pub total: u64,
}

impl Load {
    #[inline]
    pub fn publish(&self, reading: LoadReading) {
        self.busy.store(reading.busy, Relaxed);
        self.total.store(reading.total, Relaxed);
    }

    pub fn read(&self) -> LoadReading {
        LoadReading { busy: self.busy.load(Relaxed), total: self.total.load(Relaxed) }
    }
}

impl LoadReading {
    pub fn percent_since(self, earlier: Self) -> f64 {
        let total = self.total.saturating_sub(earlier.total).max(1);
        100.0 * self.busy.saturating_sub(earlier.busy) as f64 / total as f64
    }
}
