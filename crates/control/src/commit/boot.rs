//! Which configuration a start takes. It is the file's, unless the operator has turned away from
//! that: the daemon never writes to the file.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use ngfwd_config::{Config, Control};
use sha2::{Digest, Sha256};
use tracing::warn;

use super::Source;
use super::history::{Detour, History};

pub struct Boot {
    pub(super) file: PathBuf,
    pub(super) source: Source,
    pub(super) config: Config,
    /// If the source is from the history.
    pub(super) detour: Option<Detour>,
    /// Or why there is none.
    pub(super) history: Result<History, String>,
}

impl Boot {
    pub fn read(file: &Path) -> Result<Self> {
        let text = Config::read(file)?;
        let file = path::absolute(file)?;
        let state_dir = Control::parse(&text, &file)?.state_dir;
        // A file that is plainly wrong should leave no folder behind.
        let has_history = state_dir.join("history").exists();
        let source = Source { path: file.clone(), text };
        let parsed = (!has_history).then(|| source.parse()).transpose()?;

        let mut history = History::open(&state_dir).map_err(|error| format!("{error:#}"));
        let digest = digest(&source.text);
        if let Ok(kept) = &mut history
            && let Some(detour) = kept.detour()
            && is_same_file(&detour.file, &file)
            && detour.while_digest.as_ref().is_none_or(|it| *it == digest)
        {
            let (revision, name) = (detour.revision, file.display());
            let why = match detour.while_digest {
                Some(_) => "it was rolled back to that",
                None => "the last change was never confirmed",
            };
            let detour = Detour { while_digest: Some(digest), ..detour.clone() };
            if let Err(error) = kept.settle(Some(revision), Some(detour.clone())) {
                warn!("{error:#}");
            }
            warn!(
                "starting with revision {revision} and not {name}, because {why}; \
                 to use the file, change it or run `ngfwd reload`"
            );
            let context = || format!("cannot start with revision {revision}");
            let source = kept.source(revision).with_context(context)?;
            let config = source.parse().with_context(context)?;
            return Ok(Self { file, source, config, detour: Some(detour), history });
        }
        let config = parsed.map_or_else(|| source.parse(), Ok)?;
        Ok(Self { file, source, config, detour: None, history })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }
}

pub(super) fn digest(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
