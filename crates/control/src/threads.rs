//! Threads for jobs that may block for long, and for which no stop waits.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use tracing::warn;

use crate::Daemon;

/// Runs `job` again and again until the daemon stops.
pub(crate) fn repeat(
    name: &'static str,
    pause: Duration,
    daemon: &Arc<Daemon>,
    mut job: impl FnMut(&Daemon) -> anyhow::Result<()> + Send + 'static,
) -> io::Result<()> {
    let daemon = daemon.clone();
    let work = move || {
        let is_running = || daemon.workers.ensure_present().is_ok();
        while is_running() {
            if let Some(error) = job(&daemon).err().filter(|_| is_running()) {
                warn!("{name}: {error:#}");
            }
            thread::sleep(pause);
        }
    };
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
