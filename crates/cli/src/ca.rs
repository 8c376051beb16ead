//! `ngfwd ca`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use ngfwd_tls::Authority;

use crate::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a CA for decrypting: ca.pem for clients to install, and ca.key to keep secret
    Init {
        /// The folder for both files, which is made if need be
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        dir: PathBuf,
        /// What clients show as the issuer: up to 64 characters
        #[arg(long, default_value = "ngfwd inspection CA", value_parser = common_name)]
        name: String,
    },
}

fn common_name(text: &str) -> Result<String, &'static str> {
    let is_fit =
        (1..=64).contains(&text.trim().chars().count()) && !text.contains(char::is_control);
    is_fit.then(|| text.trim().into()).ok_or("expected 1 to 64 printable characters")
}

pub(crate) fn run(Command::Init { dir, name }: &Command) -> Result<()> {
    let authority = Authority::create(name).context("cannot make a key")?;
    fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
    let [certificate, key] = ["ca.pem", "ca.key"].map(|file| path::absolute(dir.join(file)));
    let (certificate, key) = (certificate?, key?);
    create(&key, authority.key.expose(), 0o600)?;
    create(&certificate, authority.certificate.as_bytes(), 0o644)
        .inspect_err(|_| drop(fs::remove_file(&key)))?;
    let quoted = |path: &Path| serde_json::Value::from(path.to_string_lossy());
    Ok(terminal::print(&terminal::lines([
        format!(
            "Install {} on every client. Whoever reads ca.key can pose as any site to them.",
            certificate.display()
        ),
        "Then add this to the configuration:".into(),
        String::new(),
        "[tls]".into(),
        format!("ca_certificate = {}", quoted(&certificate)),
        format!("ca_key = {}", quoted(&key)),
        String::new(),
        "[[tls.decrypt]]".into(),
        "from = \"inside\"".into(),
        "service = \"tcp/443\"".into(),
        "reject_quic = true".into(),
    ]))?)
}

/// A CA that clients have installed cannot be made again, so no file is ever replaced.
fn create(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path);
    let written = file.and_then(|mut file| {
        file.write_all(bytes)
            .and_then(|()| file.sync_all())
            .inspect_err(|_| drop(fs::remove_file(path)))
    });
    written.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => anyhow!("{} exists; choose another --dir", path.display()),
        _ => anyhow!("cannot write {}: {error}", path.display()),
    })
}
