//! The estimate of the round-trip time (RFC 6298).

use std::time::Duration;

/// As in Linux. It covers a peer's delayed acknowledgement.
const LEAST_MARGIN: Duration = Duration::from_millis(200);

pub(crate) struct RoundTrip {
    pub(crate) smoothed: Duration,
    variation: Duration,
}

impl RoundTrip {
    pub(crate) fn new(first: Duration) -> Self {
        Self { smoothed: first, variation: first / 2 }
    }

    pub(crate) fn note(&mut self, sample: Duration) {
        self.variation = (self.variation * 3 + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (self.smoothed * 7 + sample) / 8;
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.smoothed + (self.variation * 4).max(LEAST_MARGIN)
    }
}
