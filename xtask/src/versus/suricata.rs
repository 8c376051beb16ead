//! Suricata's side.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::alerts::Alerts;
use super::{Figures, usage};

const HOW_TO_GET: &str = "Install Suricata 7: `apt-get install suricata` on Debian 13 or Ubuntu \
    24.04, `apt-get install -t bookworm-backports suricata` on Debian 12, or see \
    https://suricata.io/download/";

/// Also refuses a Suricata that would make the comparison unfair.
pub(super) fn version() -> Result<String> {
    let output = match Command::new("suricata").arg("--build-info").output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
        Err(error) => bail!("cannot run `suricata`: {error}. {HOW_TO_GET}"),
    };
    let version = output.split_whitespace().skip_while(|&word| word != "version").nth(1);
    let version = version.unwrap_or("of an unknown version");
    ensure!(version.starts_with("7."), "this is Suricata {version}. {HOW_TO_GET}");
    let has_hyperscan = |line: &str| line.contains("Hyperscan support") && line.ends_with("yes");
    ensure!(output.lines().any(has_hyperscan), "this Suricata lacks Hyperscan. {HOW_TO_GET}");
    Ok(version.into())
}

/// Its main thread loads the rules and then only waits, so the other threads' time is the traffic's.
pub(super) fn run(capture: &Path, rule_files: &[PathBuf], scratch: &Path) -> Result<Figures> {
    let folder = tempfile::tempdir_in(scratch)?;
    let config = folder.path().join("suricata.yaml");
    fs::write(&config, configuration(rule_files)?)?;
    let (console, writer) = io::pipe()?;
    let child = Command::new("suricata")
        .args(["--simulate-ips", "-k", "none", "-c"])
        .args([&config, Path::new("-l"), folder.path(), Path::new("-r"), capture])
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot run `suricata`")?;

    let (mut started, mut rules, mut last_error) = (None, 0, String::new());
    for line in BufReader::new(console).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if line.contains("Engine started") {
            started = Some((usage::main_thread_seconds(&child)?, usage::resident_bytes(&child)));
        } else if let Some((before, _)) = line.split_once(" rules successfully loaded") {
            rules = before.rsplit(' ').next().unwrap_or_default().parse()?;
        } else if line.starts_with("Error") {
            last_error = line;
        }
    }
    let main_thread = usage::main_thread_seconds(&child)?;
    let usage = usage::wait(child)?;
    let Some((start, resident_bytes)) = started.filter(|_| usage.status.success()) else {
        bail!("Suricata failed ({}): {}", usage.status, last_error.escape_debug());
    };
    let eve =
        File::open(folder.path().join("suricata.json")).context("Suricata wrote no events")?;
    Ok(Figures {
        rules,
        seconds: usage.seconds - main_thread,
        first_start: start,
        cached_start: None,
        resident_bytes,
        peak_bytes: usage.peak_bytes,
        alerts: Alerts::read(BufReader::new(eve)).context("cannot read Suricata's events")?,
    })
}

fn configuration(rule_files: &[PathBuf]) -> Result<String> {
    let pattern = |path: &PathBuf| {
        let path = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;
        // Suricata takes each name for a glob.
        let escape = |c| r"\*?[".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(path.chars().flat_map(escape).collect())
    };
    let patterns: Vec<String> = rule_files.iter().map(pattern).collect::<Result<_>>()?;
    let list = serde_json::to_string(&patterns)?;
    Ok(format!("{}\nrule-files: {list}\n", include_str!("suricata.yaml")))
}
