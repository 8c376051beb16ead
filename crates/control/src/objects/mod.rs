//! Keeps what policy names up to date without a reload: users, lists and domains' addresses.

mod bindings;
mod domains;
mod feeds;
mod radius;
pub(crate) mod users;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tracing::warn;

pub(crate) use self::bindings::Bindings;
pub(crate) use self::feeds::{Feeds, carry_downloads, list};
pub use self::radius::RadiusPort;
use crate::Daemon;

const PAUSE: Duration = Duration::from_millis(200);

/// Each job can wait minutes for a server, so each has a thread that no stop waits for.
pub(crate) fn start(daemon: &Arc<Daemon>) -> std::io::Result<()> {
    let mut domains = domains::Schedule::default();
    repeat("ngfwd-domains", daemon, move |daemon| domains.resolve_due(daemon))?;
    repeat("ngfwd-fetch", daemon, |daemon| feeds::refresh_due(daemon, true))?;
    repeat("ngfwd-lists", daemon, |daemon| feeds::refresh_due(daemon, false))?;
    repeat("ngfwd-users", daemon, users::enforce)
}

fn repeat(
    name: &'static str,
    daemon: &Arc<Daemon>,
    mut job: impl FnMut(&Daemon) -> anyhow::Result<()> + Send + 'static,
) -> std::io::Result<()> {
    let daemon = daemon.clone();
    let work = move || {
        while daemon.workers.ensure_present().is_ok() {
            if let Err(error) = job(&daemon) {
                warn!("{name}: {error:#}");
            }
            thread::sleep(PAUSE);
        }
    };
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
