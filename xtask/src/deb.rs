//! Builds the Debian package, for the release and the architecture of this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::packages::{self, FOR_DEB, TO_BUILD};
use crate::process::{self, empty_folder, workspace};

/// Files and folders of the repository, and their places in the package.
const CONTENTS: &[(&str, &str)] = &[
    ("packaging/debian", "DEBIAN"),
    ("packaging/ngfwd.toml", "etc/ngfwd/ngfwd.toml"),
    ("packaging/logrotate", "etc/logrotate.d/ngfwd"),
    ("packaging/systemd", "lib/systemd/system"),
    ("packaging/udev.rules", "lib/udev/rules.d/60-ngfwd.rules"),
    ("configs/rules", "usr/share/ngfwd/rules"),
    // As in the repository, so that their links hold.
    ("README.md", "usr/share/doc/ngfwd/README.md"),
    ("packaging/grafana", "usr/share/ngfwd/grafana"),
    ("packaging/keepalived", "usr/share/ngfwd/keepalived"),
    ("packaging/frr", "usr/share/ngfwd/frr"),
    ("docs", "usr/share/doc/ngfwd/docs"),
    ("configs", "usr/share/doc/ngfwd/configs"),
    ("LICENSE", "usr/share/doc/ngfwd/copyright"),
];

/// DPDK loads these as it starts, so the binary does not name them. Those of NICs are recommended.
const DRIVERS: [&str; 3] = ["mempool_ring", "net_af_packet", "event_sw"];

pub(crate) fn run(binary: Option<&Path>) -> Result<()> {
    packages::install(&[TO_BUILD, FOR_DEB])?;
    let release = || process::build_release("ngfwd", "ngfwd");
    let binary = binary.map_or_else(release, |given| Ok(given.into()))?;
    let package = build(&binary, &process::target_folder()?.join("debian"))?;
    println!("{}", package.display());
    Ok(())
}

/// Empties `folder`, and returns the package's file in it.
pub(crate) fn build(binary: &Path, folder: &Path) -> Result<PathBuf> {
    empty_folder(folder)?;
    // Where dpkg-shlibdeps expects the package's files.
    let root = folder.join("debian/ngfwd");
    let installed = root.join("usr/bin/ngfwd");
    copy(binary, &installed)?;
    // The names of functions stay, for backtraces and profiles.
    process::run(Command::new("strip").arg("--strip-debug").arg(&installed))?;
    for (from, to) in CONTENTS {
        copy(&workspace().join(from), &root.join(to))?;
    }
    add_manuals(&installed, &root.join("usr/share"))?;

    let version = read(Command::new(&installed).arg("--version"))?.replace("ngfwd ", "");
    let architecture = read(Command::new("dpkg").arg("--print-architecture"))?;
    let size = read(Command::new("du").args(["-sk", "--apparent-size", "."]).current_dir(&root))?;
    let control = root.join("DEBIAN/control");
    let text = fs::read_to_string(&control)?
        .replace("@VERSION@", &version)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@SIZE@", size.trim_end_matches("\t."))
        .replace("@LIBRARIES@", &libraries(&installed, folder)?);
    fs::write(control, text)?;

    let package = folder.join(format!("ngfwd_{version}_{architecture}.deb"));
    process::run(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(&root))?;
    read(Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).args([&root, &package]))?;
    fs::remove_dir_all(folder.join("debian"))?;
    Ok(package)
}

fn add_manuals(binary: &Path, share: &Path) -> Result<()> {
    process::run(Command::new(binary).arg("manuals").arg(share))?;
    process::run(Command::new("gzip").arg("-9nr").arg(share.join("man")))?;
    // Debian's zsh looks for `site-functions` only under /usr/local.
    Ok(fs::rename(share.join("zsh/site-functions"), share.join("zsh/vendor-completions"))?)
}

/// The packages of what `binary` links to and loads.
fn libraries(binary: &Path, folder: &Path) -> Result<String> {
    // It insists on this file, and needs nothing from it.
    fs::write(folder.join("debian/control"), "")?;
    let linked = read(Command::new("dpkg-shlibdeps").arg("-O").arg(binary).current_dir(folder))?;
    let mut all = vec![linked.trim_start_matches("shlibs:Depends=").to_owned()];
    for driver in DRIVERS {
        let file = format!("*/librte_{driver}.so.*");
        let owners = read(Command::new("dpkg-query").args(["--search", &file]))?;
        all.extend(owners.split(':').next().map(String::from));
    }
    Ok(all.join(", "))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(name))?;
        }
        return Ok(());
    }
    to.parent().map(fs::create_dir_all).transpose()?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

fn read(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8(process::run(command.stdout(Stdio::piped()))?)?.trim_end().into())
}
