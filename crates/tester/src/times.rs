//! Many durations, in bounded memory.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::results::Spread;

const LONGEST: Duration = Duration::from_secs(600);

/// In nanoseconds, to three digits.
pub(crate) struct Times(Histogram<u64>);

impl Default for Times {
    fn default() -> Self {
        Self(Histogram::new_with_max(LONGEST.as_nanos() as u64, 3).expect("the bounds are valid"))
    }
}

impl Times {
    #[inline]
    pub(crate) fn note(&mut self, time: Duration) {
        self.0.saturating_record(time.as_nanos() as u64);
    }

    /// `None` if there are none.
    pub(crate) fn spread(&self) -> Option<Spread> {
        let micros = |nanos: u64| nanos as f64 / 1000.0;
        (!self.0.is_empty()).then(|| Spread {
            min_us: micros(self.0.min()),
            mean_us: self.0.mean() / 1000.0,
            p99_us: micros(self.0.value_at_quantile(0.99)),
            max_us: micros(self.0.max()),
        })
    }
}
