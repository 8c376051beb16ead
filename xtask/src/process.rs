//! Running other programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Where cargo builds, which its settings can move.
pub(crate) fn target_folder() -> Result<PathBuf> {
    let metadata = cargo("metadata --no-deps --format-version 1").output()?.stdout;
    let metadata: Value = serde_json::from_slice(&metadata).context("`cargo metadata` failed")?;
    Ok(metadata["target_directory"].as_str().context("cargo names no target folder")?.into())
}

pub(crate) fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot clear {}", folder.display()))?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

pub(crate) fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace()).args(arguments.split(' '));
    // `cargo run` describes xtask in these, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

/// Shows the command, runs it, and returns its output if that is piped.
pub(crate) fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("$ {line}");
    let output = command.spawn().and_then(|child| child.wait_with_output());
    let output = output.with_context(|| format!("cannot run `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed ({})", output.status);
    Ok(output.stdout)
}

/// Returns where the executable is.
pub(crate) fn build_release(package: &str, binary: &str) -> Result<PathBuf> {
    let mut build = cargo("build --release --message-format=json-render-diagnostics");
    build.args(["--package", package, "--bin", binary]);
    let messages = run(build.stdout(Stdio::piped()))?;
    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>();
    let binaries =
        messages.filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
    binaries.last().context("cargo built no executable")
}

pub(crate) fn succeeds(command: &mut Command) -> bool {
    command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}
