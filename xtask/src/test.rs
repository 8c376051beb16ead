//! Everything that a change must pass.

use std::process::Command;

use anyhow::{Context, Result};

use crate::deb;
use crate::packages::{self, FOR_DEB, FOR_NAMESPACES, FOR_TESTS, TO_BUILD};
use crate::process::{self, cargo, succeeds, workspace};

pub(crate) fn run() -> Result<()> {
    packages::install(&[TO_BUILD, FOR_NAMESPACES, FOR_TESTS, FOR_DEB])?;
    packages::unpack_prometheus()?;
    packages::unpack_strongswan()?;
    packages::unpack_nginx()?;
    packages::unpack_routing()?;
    packages::install_lints()?;
    process::run(&mut cargo("fmt --all --check"))?;
    process::run(&mut cargo("clippy --workspace --all-targets --locked -- -D warnings"))?;
    check_python()?;
    if ngfwd_lab::is_root() {
        process::run(&mut cargo("test --workspace --locked --no-fail-fast"))?;
    } else {
        process::run(&mut cargo("test --workspace --locked --no-fail-fast -- --skip as_root::"))?;
        eprintln!("The namespace tests need root, so their binary is run through sudo.");
        let runner = "--config target.'cfg(unix)'.runner='sudo'";
        process::run(&mut cargo(&format!("test --workspace --locked --test daemon {runner}")))
            .context("the namespace tests have not passed")?;
    }
    check_package()?;
    eprintln!("All checks passed.");
    Ok(())
}

fn check_python() -> Result<()> {
    let script = workspace().join("crates/cli/tests/daemon/scapy_peer.py");
    let mypy = "mypy --strict --ignore-missing-imports --follow-imports=skip --cache-dir=/dev/null";
    for check in ["flake8 --max-line-length=100", mypy] {
        process::run(
            Command::new("/usr/bin/python3").arg("-m").args(check.split(' ')).arg(&script),
        )?;
    }
    Ok(())
}

/// Packages the binary that the tests have built.
fn check_package() -> Result<()> {
    if !succeeds(Command::new("dpkg").args(["--verify", "libdpdk-dev"])) {
        eprintln!("DPDK is not from a Debian package here, so ngfwd's own is not checked.");
        return Ok(());
    }
    let scripts = workspace().join("packaging/debian");
    process::run(
        Command::new("shellcheck")
            .args(["postinst", "prerm", "postrm", "../keepalived/ngfwd-role"])
            .current_dir(scripts),
    )?;
    let binary = process::target_folder()?.join("debug/ngfwd");
    deb::build(&binary, tempfile::tempdir()?.path()).map(drop)
}
