//! The arm64 libraries, unpacked and not installed: Vectorscan would replace the host's Hyperscan.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{self, empty_folder};

const LIBRARIES: [&str; 5] =
    ["libc6-dev", "libdpdk-dev", "libpcap-dev", "libvectorscan-dev", "libpcre2-dev"];

/// Does the work once, and needs no root.
pub(super) fn prepare(folder: &Path) -> Result<PathBuf> {
    let sysroot = folder.join("sysroot");
    let name = sysroot.display().to_string();
    ensure!(!name.contains(char::is_whitespace), "C flags cannot hold the space in {name:?}");
    if sysroot.exists() {
        return Ok(sysroot);
    }
    let (state, unpacked) = (folder.join("apt"), folder.join("unpacked"));
    let archives = download(&state).context("this machine's apt sources must offer arm64")?;
    empty_folder(&unpacked)?;
    eprintln!("Unpacking {} packages into {name}", archives.len());
    for archive in archives {
        let status = Command::new("dpkg-deb").arg("-x").args([&archive, &unpacked]).status()?;
        ensure!(status.success(), "cannot unpack {}", archive.display());
    }
    // Newer releases keep everything under /usr, but programs still look for the loader in /lib.
    if !unpacked.join("lib").exists() {
        symlink("usr/lib", unpacked.join("lib"))?;
    }
    confine_links(&unpacked, Path::new("."))?;
    fs::rename(unpacked, &sysroot)?;
    fs::remove_dir_all(state)?;
    Ok(sysroot)
}

/// With the machine's sources, but the state of an arm64 machine on which nothing is installed.
fn download(state: &Path) -> Result<Vec<PathBuf>> {
    empty_folder(state)?;
    for folder in ["lists/partial", "archives/partial"] {
        fs::create_dir_all(state.join(folder))?;
    }
    fs::write(state.join("status"), "")?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.args(["-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]);
        apt.args(["State", "Cache"].map(|key| format!("-oDir::{key}={}", state.display())));
        apt.arg(format!("-oDir::State::status={}/status", state.display()));
        apt
    };
    // One broken source fails the update, though the others may well have what is needed.
    if let Err(error) = process::run(apt().arg("update")) {
        eprintln!("warning: {error:#}");
    }
    let install = ["install", "--yes", "--download-only", "--no-install-recommends"];
    process::run(apt().args(install).args(LIBRARIES))?;
    let files = state.join("archives").read_dir()?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == "deb"));
    Ok(files)
}

/// An absolute link would lead out to the host's files. `root` is the way there from `folder`.
fn confine_links(folder: &Path, root: &Path) -> Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if let Ok(target) = path.read_link() {
            if let Ok(inside) = target.strip_prefix("/") {
                fs::remove_file(&path)?;
                symlink(root.join(inside), &path)?;
            }
        } else if path.is_dir() {
            confine_links(&path, &root.join(".."))?;
        }
    }
    Ok(())
}
