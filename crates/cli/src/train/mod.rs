//! `ngfwd train`.

mod connections;
mod evaluation;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ngfwd_apps::model::{MOST_APPS, Model};
use ngfwd_config::Config;

use crate::terminal::{self, Style};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// At least two captures of your own traffic, best from different days or hosts
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Where to write the model
    #[arg(long, short, value_name = "FILE", default_value = "flows.model")]
    output: PathBuf,
    /// Label by this configuration's definitions too
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Measure it as answering only when it is this sure
    #[arg(long, value_name = "PERCENT", default_value_t = 90, value_parser = clap::value_parser!(u8).range(50..=100))]
    confidence: u8,
    #[command(flatten)]
    style: Style,
}

pub(crate) fn run(
    Arguments { captures, output, config, confidence, style }: &Arguments,
) -> Result<()> {
    let config = config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    let mut files =
        Vec::from_iter(captures.iter().map(|path| path.canonicalize().unwrap_or(path.clone())));
    ensure!(
        !output.canonicalize().is_ok_and(|it| files.contains(&it)),
        "--output would replace a capture"
    );
    files.sort();
    ensure!(files.windows(2).all(|pair| pair[0] != pair[1]), "a capture is named twice");
    ensure!(
        captures.len() > 1,
        "give at least two captures, so that it can be tested on one that it did not learn from"
    );

    let read = |path: &PathBuf| {
        connections::read(path, &config.identify.catalog)
            .with_context(|| format!("cannot read {}", path.display()))
    };
    let by_capture: Vec<_> = captures.iter().map(read).collect::<Result<_>>()?;
    let model =
        Model::train(by_capture.iter().flatten().map(|it| &it.example)).with_context(|| {
            format!("the captures must have connections of 2 to {MOST_APPS} known applications")
        })?;
    let report = evaluation::cross_validate(&by_capture, f32::from(*confidence) / 100.0);
    fs::write(output, model.to_bytes())
        .with_context(|| format!("cannot write {}", output.display()))?;
    let advice = format!("Wrote {}. To use it, name it as [identify] model.", output.display());
    style.print(&report, |report| report.as_text() + &terminal::lines([advice]))
}
