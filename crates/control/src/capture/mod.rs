//! Turns the workers' copies of frames into a stream of pcapng.

mod filter;
mod pcapng;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ngfwd_api::capture::Capture as Request;
use ngfwd_dataplane::{Capture, Captured, Outcome};
use tokio::sync::mpsc::Sender;
use tokio::task;
use tokio::time::{self, Instant};

use self::filter::Filter;
use self::pcapng::Blocks;
use crate::{Clock, Daemon, stage};

const DRAIN_EVERY: Duration = Duration::from_millis(10);
/// A quiet capture still writes, which is how its client finds that a pipe has closed.
const REPORT_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Session {
    capture: Capture,
    clock: Clock,
    /// Not yet sent.
    blocks: Blocks,
    packets_left: u64,
    until: Option<Instant>,
    /// When the count of missed packets was last written, and what it was.
    reported: (Instant, u64),
}

impl Session {
    /// Blocks until every worker is copying. It takes the place of any other session.
    pub(crate) fn start(daemon: &Daemon, request: &Request) -> Result<Self> {
        ensure!(request.count != Some(0), "the count must be above zero");
        let duration = |seconds| {
            let duration = Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
            duration.context("the time must be above zero, and finite")
        };
        let duration = request.seconds.map(duration).transpose()?;
        let filter = Filter::compile(&request.filter).context("cannot use the filter")?;
        let filter = Arc::new(move |frame: &[u8]| filter.matches(frame));
        let capture = daemon.workers.capture(filter, request.dropped)?;
        let (mut blocks, now) = (Blocks::default(), Instant::now());
        blocks.head(daemon.running().config.ports.iter().map(|port| port.name.as_str()));
        Ok(Self {
            capture,
            clock: daemon.clock,
            blocks,
            packets_left: request.count.unwrap_or(u64::MAX),
            until: duration.and_then(|duration| now.checked_add(duration)),
            reported: (now, 0),
        })
    }

    /// Runs until a limit is reached or the client leaves, and returns the last blocks. While the
    /// client takes nothing, frames stay with the workers, who count those that find no room.
    pub(crate) async fn run(mut self, client: &Sender<Vec<u8>>) -> Option<Vec<u8>> {
        while !client.is_closed() {
            let is_late = self.until.is_some_and(|until| Instant::now() >= until);
            if is_late || client.capacity() > 0 {
                // Megabytes may be waiting, and events must not wait for them.
                self = task::spawn_blocking(move || self.collect(is_late)).await.ok()?;
                let blocks = std::mem::take(&mut self.blocks.0);
                if is_late || self.packets_left == 0 {
                    return Some(blocks);
                } else if !blocks.is_empty() {
                    client.try_send(blocks).ok()?;
                }
            }
            time::sleep(DRAIN_EVERY).await;
        }
        None
    }

    fn collect(mut self, is_last: bool) -> Self {
        let (frames, skew) = (self.capture.drain(), self.clock.skew());
        let (missed, now) = (self.capture.missed(), Instant::now());
        // It goes first, so that a client that stops anywhere knows of the gaps so far.
        if is_last || missed != self.reported.1 || now >= self.reported.0 + REPORT_EVERY {
            self.blocks.missed(Clock::skewed(self.clock.now(), skew), missed);
            self.reported = (now, missed);
        }
        let most = self.packets_left.try_into().unwrap_or(usize::MAX);
        for Captured { time, port, outcome, frame } in frames.into_iter().take(most) {
            self.blocks.packet(port, Clock::skewed(time, skew), &frame, &verdict(outcome));
            self.packets_left -= 1;
        }
        self
    }
}

fn verdict(outcome: Outcome) -> String {
    match outcome {
        Outcome::Forwarded => "forwarded".into(),
        Outcome::Consumed => "consumed".into(),
        Outcome::Dropped(reason) => format!("dropped: {}, {}", stage::of(reason), reason.name()),
    }
}
