//! Says when tunnels come up, go down and fail. One outage can do that to thousands.

use std::time::Duration;

use ngfwd_wire::Time;
use tracing::{info, warn};

const LINES: u32 = 50;
const PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Log {
    until: Time,
    offered: u32,
}

impl Log {
    pub(super) fn info(&mut self, tunnel: &str, text: &str) {
        if self.admits() {
            info!("tunnel {tunnel:?}: {}", one_line(text));
        }
    }

    pub(super) fn warn(&mut self, tunnel: &str, text: &str) {
        if self.admits() {
            warn!("tunnel {tunnel:?}: {}", one_line(text));
        }
    }

    /// Keeps a lasting failure, and warns only when it is news.
    pub(super) fn note(&mut self, tunnel: &str, failure: &mut Option<String>, text: &str) {
        if failure.replace(text.into()).as_deref() != Some(text) {
            self.warn(tunnel, text);
        }
    }

    pub(super) fn tick(&mut self, now: Time) {
        if now < self.until {
            return;
        } else if let left_out @ 1.. = self.offered.saturating_sub(LINES) {
            warn!("{left_out} more lines about tunnels were left out; see `ngfwd show tunnels`");
        }
        *self = Self { until: now + PERIOD, offered: 0 };
    }

    fn admits(&mut self) -> bool {
        self.offered = self.offered.saturating_add(1);
        self.offered <= LINES
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
