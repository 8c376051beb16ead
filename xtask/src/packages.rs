//! System packages and toolchain components.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{cargo, run, succeeds, workspace};

const HYPERSCAN: &str =
    if cfg!(target_arch = "x86_64") { "libhyperscan-dev" } else { "libvectorscan-dev" };

/// Each package, and a command that succeeds when it or an equivalent is installed.
pub(crate) type Needs = [(&'static str, &'static str)];

pub(crate) const TO_BUILD: &Needs = &[
    ("build-essential", "c++ --version"),
    ("pkg-config", "pkg-config --version"),
    ("libclang-dev", "dpkg --verify libclang-dev"),
    ("libdpdk-dev", "pkg-config --exists libdpdk"),
    (HYPERSCAN, "pkg-config --exists libhs"),
    ("libpcre2-dev", "pkg-config --exists libpcre2-8"),
    ("libpcap-dev", "pkg-config --exists libpcap"),
];
pub(crate) const FOR_NAMESPACES: &Needs = &[("iproute2", "ip -V"), ("curl", "curl --version")];
pub(crate) const FOR_TESTS: &Needs = &[
    ("ethtool", "/usr/sbin/ethtool --version"),
    ("iputils-ping", "ping -V"),
    ("iperf3", "iperf3 --version"),
    ("tcpdump", "tcpdump --version"),
    ("logrotate", "/usr/sbin/logrotate --version"),
    ("traceroute", "traceroute --version"),
    ("python3-pyftpdlib", "/usr/bin/python3 -m pyftpdlib --help"),
    ("systemd", "systemd-analyze --version"),
    ("shellcheck", "shellcheck --version"),
    ("openssl", "openssl version"),
    ("nftables", "/usr/sbin/nft --version"),
    ("wireguard-go", "wireguard-go --version"),
    ("wireguard-tools", "wg --version"),
    ("python3-scapy", "/usr/bin/python3 -m scapy.error"),
    ("python3-cryptography", "/usr/bin/python3 -m cryptography.exceptions"),
    ("ca-certificates", "dpkg --verify ca-certificates"),
    ("chromium", "chromium --version"),
    ("libnss3-tools", "dpkg --verify libnss3-tools"),
    ("flake8", "/usr/bin/python3 -m flake8 --version"),
    ("mypy", "/usr/bin/python3 -m mypy --version"),
];
pub(crate) const FOR_DEB: &Needs = &[("dpkg-dev", "dpkg-shlibdeps --version")];
pub(crate) const FOR_ARM64: &Needs = &[
    ("build-essential", "c++ --version"),
    ("pkg-config", "pkg-config --version"),
    ("libclang-dev", "dpkg --verify libclang-dev"),
    ("g++-aarch64-linux-gnu", "aarch64-linux-gnu-g++ --version"),
    ("qemu-user", "qemu-aarch64 --version"),
];

pub(crate) fn install(needs: &[&Needs]) -> Result<()> {
    let missing: Vec<&str> = needs
        .concat()
        .into_iter()
        .filter(|(_, probe)| !succeeds(&mut command(probe)))
        .map(|(package, _)| package)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let missing = missing.join(" ");
    if !succeeds(&mut command("apt-get --version")) {
        eprintln!("There is no apt-get here. If the build fails, install the like of: {missing}");
        return Ok(());
    }
    eprintln!("Installing missing system packages: {missing}");
    // One broken source fails the update, though the others may well have what is needed.
    if let Err(error) = run(&mut apt("update")) {
        eprintln!("warning: {error:#}");
    }
    run(&mut apt(&format!("install -y --no-install-recommends {missing}")))
        .with_context(|| format!("as root, run `apt-get install {missing}`, then try again"))?;
    Ok(())
}

/// Installing it would also start a server that listens on every address.
pub(crate) fn unpack_prometheus() -> Result<()> {
    if succeeds(&mut command("promtool --version")) {
        return Ok(());
    }
    unpack("prometheus", "prometheus", "usr/bin/promtool")
        .context("run `apt-get update`, or put prometheus and promtool on the PATH")
}

/// Installing it would also start a daemon that listens on every address, and give it an AppArmor
/// profile that keeps it out of a test's folder.
pub(crate) fn unpack_strongswan() -> Result<()> {
    if !succeeds(&mut command("apt-get --version")) {
        eprintln!("There is no apt-get here. The tests expect charon in /usr/lib/ipsec.");
        return Ok(());
    }
    let packages = "libstrongswan libstrongswan-standard-plugins libcharon-extra-plugins \
                    strongswan-libcharon strongswan-charon strongswan-swanctl";
    unpack("strongswan", packages, "usr/sbin/swanctl").context("run `apt-get update`")
}

/// Installing it would also start a server on port 80.
pub(crate) fn unpack_nginx() -> Result<()> {
    if succeeds(&mut command("nginx -v")) {
        return Ok(());
    }
    unpack("nginx", "nginx", "usr/sbin/nginx")
        .context("run `apt-get update`, or put nginx on the PATH")
}

/// Installing them would also start their daemons, so only their libraries are installed.
pub(crate) fn unpack_routing() -> Result<()> {
    if workspace().join("target/routing/usr/sbin/keepalived").exists() {
        return Ok(());
    }
    let script =
        "apt-cache depends --important frr keepalived | awk '/^  Depends: lib/ { print $2 }'";
    let libraries = String::from_utf8(command("sh -c").arg(script).output()?.stdout)?;
    run(apt("install -y --no-install-recommends").args(libraries.split_whitespace()))?;
    unpack("routing", "frr keepalived", "usr/sbin/keepalived").context("run `apt-get update`")
}

fn apt(words: &str) -> Command {
    let sudo = if ngfwd_lab::is_root() { "" } else { "sudo " };
    command(&format!(
        "{sudo}env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 {words}"
    ))
}

/// Into `target/NAME`, unless that has `last_file`.
fn unpack(name: &str, packages: &str, last_file: &str) -> Result<()> {
    let folder = workspace().join("target").join(name);
    if folder.join(last_file).exists() {
        return Ok(());
    }
    eprintln!("Unpacking {name} into {}", folder.display());
    std::fs::create_dir_all(&folder)?;
    let script = format!(
        "set -e; apt-get -q download {packages}; \
         for name in {packages}; do dpkg-deb -x \"$name\"_*.deb .; done; rm *.deb"
    );
    run(command("sh -c").arg(script).current_dir(folder)).map(drop)
}

pub(crate) fn install_lints() -> Result<()> {
    for (component, probe) in [("rustfmt", "fmt --version"), ("clippy", "clippy --version")] {
        if !succeeds(&mut cargo(probe)) {
            eprintln!("Installing the missing Rust component {component}");
            run(&mut command(&format!("rustup component add {component}")))?;
        }
    }
    Ok(())
}

pub(crate) fn install_target(target: &str) -> Result<()> {
    let folder = command(&format!("rustc --print target-libdir --target {target}")).output()?;
    if !Path::new(String::from_utf8(folder.stdout)?.trim_end()).exists() {
        eprintln!("Installing Rust's standard library for {target}");
        run(&mut command(&format!("rustup target add {target}")))?;
    }
    Ok(())
}

fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}
