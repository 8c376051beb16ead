//! Where the daemon's events go, across reloads.

use std::path::Path;

use anyhow::{Result, anyhow};
use ngfwd_config::{Config, EventKind};
use ngfwd_dataplane::Event;

use crate::Outcome;
use crate::eve::{EveFormat, EveLog};

#[derive(Default)]
pub struct Journal {
    log: Option<EveLog>,
}

impl Journal {
    pub fn open(config: &Config) -> Result<Self> {
        let open = |path: &Path| {
            EveLog::open(path, EveFormat::new(config))
                .map_err(|error| anyhow!("cannot open the event log {}: {error}", path.display()))
        };
        Ok(Self { log: config.log.eve.as_deref().map(open).transpose()? })
    }

    /// The kinds of event that workers must raise for it.
    pub fn wanted(config: &Config) -> Vec<EventKind> {
        if config.log.eve.is_some() { config.log.events.clone() } else { Vec::new() }
    }

    /// Never waits.
    pub(crate) fn submit(&mut self, events: impl Iterator<Item = Event>, skew: i64) {
        match &mut self.log {
            Some(log) => log.submit(events, skew),
            None => events.for_each(drop),
        }
    }

    /// Gives what is unwritten a short while.
    pub(crate) fn close(self) -> Outcome {
        self.log.map(EveLog::close).unwrap_or_default()
    }
}
