//! Builds for arm64 against Vectorscan, and runs the tests of the packet path under qemu.

mod sysroot;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::packages::{self, FOR_ARM64};
use crate::process::{self, cargo};

const TARGET: &str = "aarch64-unknown-linux-gnu";
/// The core of Ampere's Altra.
const CPU: &str = "neoverse-n1";
/// Those that put frames through the pipeline. qemu has no packet rings for the daemon's.
const TESTS: &str = "--test commands --test path --test engine --test frames";

pub(crate) fn run() -> Result<()> {
    ensure!(!cfg!(target_arch = "aarch64"), "this machine is arm64: run `cargo xtask test`");
    packages::install(&[FOR_ARM64])?;
    packages::install_target(TARGET)?;
    // A folder of its own, so that this long build does not hold the lock on the usual one.
    let folder = process::target_folder()?.join("arm64");
    let sysroot = sysroot::prepare(&folder)?;

    let mut test = cargo(&format!("test --workspace --locked --no-fail-fast --target {TARGET}"));
    // For a single run, optimising the dependencies costs more time than it saves.
    test.args(["--config", r#"profile.dev.package."*".opt-level=0"#]).args(TESTS.split(' '));
    process::run(aim_at(&sysroot, test.env("CARGO_TARGET_DIR", &folder)))?;
    eprintln!("The tests passed on an emulated {CPU}.");
    Ok(())
}

fn aim_at<'a>(sysroot: &Path, cargo: &'a mut Command) -> &'a mut Command {
    let flag = format!("--sysroot={}", sysroot.display());
    let for_target = |name| format!("{name}_{}", TARGET.replace('-', "_"));
    let setting = |name| format!("{}_{name}", for_target("CARGO_TARGET").to_uppercase());
    cargo
        .env(setting("LINKER"), "aarch64-linux-gnu-gcc")
        .env(setting("RUNNER"), "qemu-aarch64")
        .env("CARGO_ENCODED_RUSTFLAGS", format!("-Clink-arg={flag}"))
        .env(for_target("CFLAGS"), &flag)
        .env(for_target("BINDGEN_EXTRA_CLANG_ARGS"), &flag)
        .env_remove("PKG_CONFIG_PATH")
        .env("PKG_CONFIG_LIBDIR", sysroot.join("usr/lib/aarch64-linux-gnu/pkgconfig"))
        .env("PKG_CONFIG_SYSROOT_DIR", sysroot)
        .env("QEMU_LD_PREFIX", sysroot)
        .env("QEMU_CPU", CPU)
        // The tests start the binary themselves.
        .env("NGFWD_EMULATOR", "qemu-aarch64")
}
