//! `ngfwd doctor`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use ngfwd_config::Config;
use ngfwd_dataplane::most_held;
use ngfwd_dpdk::HugepageNeeds;
use ngfwd_host::{Finding, Host, Memory, Plan, Report, Verdict};
use serde::Serialize;

use crate::client::INSTALLED_CONFIG;
use crate::terminal::{self, Style};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The configuration to judge the host for [default: /etc/ngfwd/ngfwd.toml, if it exists]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Diagnosis {
    config: Option<String>,
    #[serde(flatten)]
    report: Report,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    // One that may exist but cannot be read is an error, and not a host without a configuration.
    let installed =
        Some(Path::new(INSTALLED_CONFIG)).filter(|file| file.try_exists().unwrap_or(true));
    let file = arguments.config.as_deref().or(installed);
    let config = file.map(Config::load).transpose()?.unwrap_or_default();

    let HugepageNeeds { pool, rest } =
        HugepageNeeds::of(&config, most_held(config.dataplane.workers()));
    let plan = Plan::new(&config, ngfwd_dpdk::default_core()?, Memory { pool, rest });
    let host = Host::read(Path::new("/"), &plan, ngfwd_host::ethtool);
    let diagnosis = Diagnosis {
        config: file.map(|file| file.to_string_lossy().into_owned()),
        report: ngfwd_host::examine(&host, &plan),
    };
    arguments.style.print(&diagnosis, as_text)?;
    Ok(match diagnosis.report.verdict {
        Verdict::Ready => ExitCode::SUCCESS,
        Verdict::Blocked => ExitCode::FAILURE,
        Verdict::Unknown => ExitCode::from(3),
    })
}

fn as_text(Diagnosis { config, report }: &Diagnosis) -> String {
    let mut lines = vec![String::new()];
    if !report.kernel_command_line.is_empty() {
        lines.extend([
            "Add to the kernel's command line, in place of parameters of the same names:".into(),
            format!("  {}", report.kernel_command_line),
            String::new(),
        ]);
    }
    let what = config.as_deref().unwrap_or("ngfwd");
    lines.push(match report.verdict {
        Verdict::Ready => format!("This host can run {what}."),
        Verdict::Blocked => format!("This host cannot run {what} until each failure is fixed."),
        Verdict::Unknown => format!("Whether this host can run {what} is unknown."),
    });
    if config.is_none() {
        lines.push("With --config, its ports and cores are checked too.".into());
    }
    terminal::table(["STATUS", "CHECK", "FINDING"], report.findings.iter().flat_map(rows))
        + &terminal::lines(lines)
}

fn rows(finding: &Finding) -> impl Iterator<Item = [String; 3]> {
    let Finding { status, check, message, fix, commands, kernel_parameters, .. } = finding;
    let parameters = Some(kernel_parameters.join(" ")).filter(|all| !all.is_empty());
    let remedies = (fix.iter().map(|fix| format!("  fix:  {fix}")))
        .chain(commands.iter().map(|command| format!("  run:  {command}")))
        .chain(parameters.map(|parameters| format!("  boot: {parameters}")));
    [[status.name(), check, message].map(String::from)]
        .into_iter()
        .chain(remedies.map(|remedy| [String::new(), String::new(), remedy]))
}
