//! FRR and keepalived, as `cargo xtask test` unpacks them. Dropping one kills it without a word.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::{Host, wait_until};

/// Each has a `/run` and a `/var/tmp` of its own, and FRR finds the group that it insists on.
const PRIVATELY: &str = r#"mount -t tmpfs none /run && mount -t tmpfs none /var/tmp && mount --bind group /etc/group && exec "$@""#;

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// `program` is within the unpacked packages.
    fn start(host: &Host, folder: &Path, program: &str, arguments: &str) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/routing");
        let program = root.join(program);
        ensure!(program.exists(), "run `cargo xtask test`, which fetches FRR and keepalived");
        fs::write(folder.join("group"), "root:x:0:\nfrrvty:x:0:root\n")?;
        let log = folder.join(program.file_name().context("no program")?).with_extension("log");
        let output = File::create(&log)?;
        let mut command = host.command("unshare");
        // In a PID namespace of their own, its children go with it.
        command
            .args(["--mount", "--pid", "--kill-child", "sh", "-c", PRIVATELY, "sh"])
            .arg(program);
        command.args(arguments.replace("HERE", &folder.to_string_lossy()).split_whitespace());
        command.env(
            "LD_LIBRARY_PATH",
            root.join(format!("usr/lib/{}-linux-gnu/frr", std::env::consts::ARCH)),
        );
        command.env("PATH", format!("{}:/usr/bin:/usr/sbin", folder.display())).current_dir(folder);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { child: command.spawn()?, log })
    }

    /// zebra and bgpd, with all of their files in `folder`, which is created.
    pub fn frr(host: &Host, folder: &Path, config: &str) -> Result<[Self; 2]> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("zebra.conf"), "")?;
        fs::write(folder.join("bgpd.conf"), config)?;
        let start = |name: &str| {
            let files = format!(
                "-f HERE/{name}.conf -i HERE/{name}.pid -z HERE/zebra.api --vty_socket HERE"
            );
            Self::start(
                host,
                folder,
                &format!("usr/lib/frr/{name}"),
                &format!("{files} -u root -g root -P 0 --log stdout"),
            )
        };
        let zebra = start("zebra")?;
        wait_until("zebra listens", || folder.join("zebra.api").exists())?;
        Ok([zebra, start("bgpd")?])
    }

    /// With the project's own configuration, for the daemon whose files are in `folder`.
    pub fn keepalived(host: &Host, folder: &Path, ngfwd: &Path) -> Result<Self> {
        let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../packaging/keepalived");
        let config = fs::read_to_string(shipped.join("keepalived.conf"))?;
        fs::write(
            folder.join("keepalived.conf"),
            config.replace("/usr/share/ngfwd/keepalived", &folder.to_string_lossy()),
        )?;
        fs::copy(shipped.join("ngfwd-role"), folder.join("ngfwd-role"))?;
        let socket = folder.join("control.sock");
        fs::write(
            folder.join("ngfwd"),
            format!("#!/bin/sh\nexec {ngfwd:?} \"$@\" --socket {socket:?}\n"),
        )?;
        for script in ["ngfwd", "ngfwd-role"] {
            fs::set_permissions(folder.join(script), fs::Permissions::from_mode(0o755))?;
        }
        let arguments =
            "--dont-fork --log-console --no-syslog --vrrp --use-file HERE/keepalived.conf";
        Self::start(host, folder, "usr/sbin/keepalived", arguments)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "{}:\n{}",
                self.log.display(),
                fs::read_to_string(&self.log).unwrap_or_default()
            );
        }
        // Both fail only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
