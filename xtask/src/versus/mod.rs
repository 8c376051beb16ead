//! ngfwd and Suricata, inline on one thread, over the same capture and rules.

mod alerts;
mod ngfwd;
mod report;
mod suricata;
mod usage;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use self::alerts::Alerts;
use self::ngfwd::Ngfwd;
use crate::packages::{self, TO_BUILD};
use crate::process;

/// What one engine made of the capture. Times are CPU seconds.
struct Figures {
    rules: u64,
    /// Without start-up.
    seconds: f64,
    first_start: f64,
    cached_start: Option<f64>,
    /// Once the rules are loaded.
    resident_bytes: Option<f64>,
    peak_bytes: f64,
    alerts: Alerts,
}

pub(crate) struct Options {
    capture: PathBuf,
    rules: PathBuf,
    binary: Option<PathBuf>,
    floor: bool,
}

impl Options {
    pub(crate) fn parse(arguments: &[OsString]) -> Option<Self> {
        let (mut paths, mut binary, mut floor) = (Vec::new(), None, true);
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            match word.to_str() {
                Some("--binary") => binary = Some(words.next()?.into()),
                Some("--no-floor") => floor = false,
                Some(other) if other.starts_with('-') => return None,
                _ => paths.push(PathBuf::from(word)),
            }
        }
        let [capture, rules] = paths.try_into().ok()?;
        Some(Self { capture, rules, binary, floor })
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (capture, rules) = (find(&options.capture)?, find(&options.rules)?);
    ensure!(capture.is_file(), "{} is not a file", capture.display());
    let rule_files = rule_files(&rules)?;
    let given = options.binary.as_deref().map(find).transpose()?;
    let version = suricata::version()?;
    let build = |package, name| {
        packages::install(&[TO_BUILD])?;
        process::build_release(package, name)
    };
    let binary = given.map_or_else(|| build("ngfwd", "ngfwd"), Ok)?;
    let floor = options.floor.then(|| build("ngfwd-benches", "floor")).transpose()?;

    let scratch = tempfile::tempdir()?;
    let (binary, scratch) = (&*binary, scratch.path());
    eprintln!("Running ngfwd");
    let (ours, scanning) = Ngfwd { binary, rules: Some(&rules), scratch }.run(&capture)?;
    let (ours_bare, _) = Ngfwd { binary, rules: None, scratch }.run(&capture)?;
    eprintln!("Running Suricata {version}, which may take minutes");
    let ruled = [ours, suricata::run(&capture, &rule_files, scratch)?];
    let bare = [ours_bare, suricata::run(&capture, &[], scratch)?];

    let bytes = capture.metadata()?.len();
    println!("\n{}, {:.1} MB, with {}\n", capture.display(), bytes as f64 / 1e6, rules.display());
    report::comparison(bytes, &ruled, &bare);
    report::scanning(scanning);
    if let Some(floor) = floor {
        let mut command = Command::new(floor);
        command.args([capture, rules]).env("CACHE_DIRECTORY", scratch).stderr(Stdio::inherit());
        let output = command.output().context("cannot run the floor's program")?;
        ensure!(output.status.success(), "the floor was not measured ({})", output.status);
        report::floor(&serde_json::from_slice(&output.stdout)?, &ruled);
    }
    Ok(())
}

fn find(path: &Path) -> Result<PathBuf> {
    fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))
}

fn rule_files(rules: &Path) -> Result<Vec<PathBuf>> {
    let mut files = match rules.is_dir() {
        true => rules.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?,
        false => vec![rules.to_owned()],
    };
    files.retain(|file| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("rules")));
    ensure!(!files.is_empty(), "{} is neither a .rules file nor a folder of them", rules.display());
    files.sort();
    Ok(files)
}
