//! Says what is being measured, and how long is left.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::terminal;

/// A test that takes longer is told of again.
const PAUSE: Duration = Duration::from_secs(60);

/// Its thread does the writing, so that a slow terminal holds up no trial.
pub(super) struct Ticker(Sender<(String, Instant)>);

impl Ticker {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, news) = mpsc::channel::<(String, Instant)>();
        thread::Builder::new().spawn(move || {
            let mut current = None;
            loop {
                match news.recv_timeout(PAUSE) {
                    Ok(next) => current = Some(next),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                if let Some((test, end)) = &current {
                    let left = end.saturating_duration_since(Instant::now()).as_secs();
                    let (hours, minutes, seconds) = (left / 3600, left / 60 % 60, left % 60);
                    terminal::note(&format!("{hours}:{minutes:02}:{seconds:02} left  {test}"));
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub(super) fn show(&self, test: String, remaining: Duration) {
        _ = self.0.send((test, Instant::now() + remaining));
    }
}
