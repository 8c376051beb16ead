//! From the command line's `--config` and `--rules` to a compiled engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use ngfwd_config::{Config, Ips};
use ngfwd_inspect::{Engine, Rejected, RuleOptions, RuleSet, Settings};

use crate::terminal::{self, number};

#[derive(clap::Args)]
#[group(id = "sources")]
pub(crate) struct Sources {
    /// The configuration file
    #[arg(long, short, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A rule file, or a folder of *.rules, in place of the configuration's; may be repeated
    #[arg(long, short, value_name = "PATH")]
    rules: Vec<PathBuf>,
}

impl Sources {
    /// Without a file, the configuration has no ports and every default.
    pub(crate) fn load(&self) -> Result<Config> {
        let mut config = self.config.as_deref().map(load_config).transpose()?.unwrap_or_default();
        if !self.rules.is_empty() {
            config.ips.rules.clone_from(&self.rules);
        }
        Ok(config)
    }
}

pub(crate) fn load_config(path: &Path) -> Result<Config> {
    let config = Config::load(path)?;
    terminal::warnings(&config.warnings);
    Ok(config)
}

pub(crate) fn options(ips: &Ips) -> RuleOptions {
    RuleOptions { paths: ips.rules.clone(), variables: ips.variables.clone(), dialect: None }
}

/// What became of the rules.
pub(crate) struct Census {
    pub(crate) loaded: usize,
    pub(crate) rejected: Vec<Rejected>,
}

impl Census {
    pub(crate) fn of(rules: &RuleSet) -> Self {
        Self { loaded: rules.loaded(), rejected: rules.rejected().to_vec() }
    }

    pub(crate) fn rejections(&self) -> impl Iterator<Item = String> {
        self.rejected.iter().map(|Rejected { sid, file, line, reason }| {
            let rule = sid.map_or("rule".into(), |sid| format!("sid {sid}"));
            format!("{}:{line}: {rule} rejected: {reason}", file.display())
        })
    }

    pub(crate) fn counts(&self) -> String {
        let [loaded, rejected] =
            [self.loaded, self.rejected.len()].map(|count| number(count as u64));
        format!("{loaded} loaded, {rejected} rejected")
    }
}

/// Where the packets come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Traffic {
    Live,
    Captured,
}

pub(crate) fn compile(rules: RuleSet, ips: &Ips, traffic: Traffic) -> Result<Arc<Engine>> {
    let rejected = rules.rejected().len();
    ensure!(
        !ips.strict || rejected == 0,
        "[ips] strict is set, and {rejected} of the rules were rejected"
    );
    let stock = Settings::default();
    let settings = Settings {
        stream_depth: ips.stream_depth.unwrap_or(stock.stream_depth),
        body_depth: ips.body_depth.unwrap_or(stock.body_depth),
        skip_acknowledged_gaps: traffic == Traffic::Captured,
        cache_dir: cache_dir(),
        ..stock
    };
    Ok(Engine::compile(rules, settings)?)
}

/// The folder that systemd's `CacheDirectory=` made, or else one in the user's own cache.
fn cache_dir() -> Option<PathBuf> {
    let of_service = std::env::var_os("CACHE_DIRECTORY").map(PathBuf::from);
    of_service.or_else(|| Some(dirs::cache_dir()?.join("ngfwd")))
}

/// Loads and compiles, with a warning for each rejected rule.
pub(crate) fn prepare(ips: &Ips, traffic: Traffic) -> Result<(Arc<Engine>, Census)> {
    let rules = RuleSet::load(&options(ips))?;
    let census = Census::of(&rules);
    terminal::warnings(census.rejections());
    Ok((compile(rules, ips, traffic)?, census))
}
