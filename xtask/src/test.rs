//! Everything that a change must pass.

use anyhow::{Context, Result};

use crate::packages::{self, FOR_NAMESPACES, FOR_TESTS, TO_BUILD};
use crate::process::{self, cargo};

pub(crate) fn run() -> Result<()> {
    packages::install(&[TO_BUILD, FOR_NAMESPACES, FOR_TESTS])?;
    packages::install_lints()?;
    process::run(&mut cargo("fmt --all --check"))?;
    process::run(&mut cargo("clippy --workspace --all-targets --locked -- -D warnings"))?;
    if ngfwd_lab::is_root() {
        process::run(&mut cargo("test --workspace --locked --no-fail-fast"))?;
    } else {
        process::run(&mut cargo("test --workspace --locked --no-fail-fast -- --skip as_root::"))?;
        eprintln!("The namespace tests need root, so their binary is run through sudo.");
        let runner = "--config target.'cfg(unix)'.runner='sudo'";
        process::run(&mut cargo(&format!("test --workspace --locked --test daemon {runner}")))
            .context("the namespace tests have not passed")?;
    }
    eprintln!("All checks passed.");
    Ok(())
}
