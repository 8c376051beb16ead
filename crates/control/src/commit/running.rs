//! The configuration in force.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ngfwd_api::change::Unconfirmed;
use ngfwd_config::Config;
use ngfwd_inspect::{Engine, Rejected};

/// The text may hold secrets, so it has no `Debug`, and the API never serves it.
#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    /// Absolute.
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

impl Source {
    pub(super) fn parse(&self) -> Result<Config> {
        Ok(Config::parse(&self.text, &self.path)?)
    }
}

#[derive(Clone)]
pub struct Rules {
    pub engine: Arc<Engine>,
    pub rejected: Vec<Rejected>,
    /// One for each rejected rule and idle line of tuning.
    pub warnings: Vec<String>,
}

/// Reads and compiles a configuration's rules, to follow an engine.
pub type RuleLoader = fn(&Config, &Engine) -> Result<Rules>;

#[derive(Clone)]
pub struct Running {
    /// With what the devices know, and the old value of whatever needs a restart.
    pub(crate) base: Arc<Config>,
    /// As in force: that, under the [overlay](ngfwd_config::Overlay).
    pub(crate) config: Arc<Config>,
    pub(crate) source: Arc<Source>,
    /// `None` if the history does not have it.
    pub(crate) revision: Option<u32>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) needs_restart: Vec<String>,
    /// Its text in the history, if a rollback has put that in the place of the file's.
    pub(crate) stand_in: Option<PathBuf>,
    pub(super) trial: Option<Trial>,
}

/// A change that awaits confirmation. Its fallback is kept compiled, so going back reads no file
/// and takes no time.
#[derive(Clone)]
pub(super) struct Trial {
    pub(super) until: Instant,
    pub(super) fallback: Arc<Running>,
    pub(super) revision: u32,
}

impl Running {
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The file that its lines are in.
    pub(crate) fn file(&self) -> &Path {
        self.stand_in.as_ref().unwrap_or(&self.source.path)
    }

    pub(crate) fn unconfirmed(&self) -> Option<Unconfirmed> {
        self.trial.as_ref().map(|trial| Unconfirmed {
            seconds_left: trial.until.duration_since(Instant::now()).as_secs_f64().ceil() as u64,
            falls_back_to: trial.revision,
        })
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.until <= Instant::now())
    }
}
