//! `ngfwd apps`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ngfwd_config::Config;
use serde::Serialize;

use crate::terminal::{self, Style};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only those whose name or category contains this
    word: Option<String>,
    /// Include the definitions in this configuration
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Listing<'a> {
    apps: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    category: &'a str,
    risk: u8,
    built_in: bool,
}

pub(crate) fn run(Arguments { word, config, style }: &Arguments) -> Result<()> {
    let config = config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    let word = word.as_deref().unwrap_or_default().to_lowercase();
    let entries = config.identify.catalog.entries();
    let wanted = entries.filter(|it| it.name.contains(&word) || it.category.contains(&word));
    let mut apps = Vec::from_iter(wanted.map(|it| Row {
        name: it.name,
        category: &it.category,
        risk: it.risk,
        built_in: it.is_built_in,
    }));
    ensure!(!apps.is_empty(), "no application has {word:?} in its name or category");
    apps.sort_by_key(|row| row.name);
    style.print(&Listing { apps }, |Listing { apps }| {
        let rows = apps.iter().map(|it| {
            let origin = if it.built_in { "built in" } else { "configured" };
            [it.name.into(), it.category.into(), it.risk.to_string(), origin.into()]
        });
        terminal::table(["APP", "CATEGORY", "RISK", "ORIGIN"], rows)
    })
}
