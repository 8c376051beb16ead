//! strongSwan as a peer, with ESP in user space, so that it needs none in the kernel.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::ptr::null;
use std::{io, thread};

use anyhow::{Context, Result, ensure};

use crate::host::check;
use crate::{Authority, Host, wait_until};

const LIBRARY_PLUGINS: &str = "random nonce openssl aes sha1 sha2 hmac gcm kdf pem pkcs1 pkcs8 x509 pubkey revocation constraints";
const DAEMON_PLUGINS: &str = "kernel-libipsec kernel-netlink socket-default vici";
const SETTINGS: &str = "strongswan.conf";
const SOCKET: &str = "charon.vici";
const LOG: &str = "charon.log";

/// It always wraps ESP in UDP, and needs an address of its own inside its traffic selector.
/// Dropping it kills it, without a word to its peers.
pub struct StrongSwan {
    process: Child,
    folder: PathBuf,
}

impl StrongSwan {
    /// Keeps all of its files in `folder`, which it creates. `settings` are more lines for the
    /// `charon` section of strongswan.conf, such as `fragment_size = 500`.
    pub fn start(host: &Host, folder: &Path, settings: &str) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let (socket, plugins) =
            (folder.join(SOCKET), format!("{LIBRARY_PLUGINS} {DAEMON_PLUGINS}"));
        let uri = format!("\"unix://{}\"", socket.display());
        let settings = format!(
            "charon {{
                load = {plugins}
                plugins {{ vici {{ socket = {uri} }} }}
                filelog {{
                    stderr {{
                        default = 1
                        time_format = %T
                        time_add_ms = yes
                    }}
                }}
                {settings}
            }}
            swanctl {{
                load = {LIBRARY_PLUGINS}
                socket = {uri}
            }}\n"
        );
        fs::write(folder.join(SETTINGS), settings)?;

        let mut command = host.command(root().join("usr/lib/ipsec/charon"));
        prepare(&mut command, folder, &plugins);
        // SAFETY: the closure makes three system calls and allocates nothing.
        unsafe { command.pre_exec(own_run_folder) };
        let output = File::create(folder.join(LOG))?;
        command.stdout(output.try_clone()?).stderr(output);
        let process =
            command.spawn().context("run `cargo xtask test`, which fetches strongSwan")?;
        let mut peer = Self { process, folder: folder.into() };
        wait_until("charon listens", || UnixStream::connect(&socket).is_ok() || peer.has_ended())?;
        ensure!(!peer.has_ended(), "charon did not start:\n{}", peer.log());
        Ok(peer)
    }

    /// Hands over the authority's certificate and present revocation list, and what it issued as
    /// `name`. The next `load` reads them, and can say `certs = NAME.pem`.
    pub fn install(&self, authority: &Authority, name: &str) -> Result<()> {
        let files = [
            ("x509ca", authority.certificate()),
            ("x509crl", authority.revocation_list()),
            ("x509", authority.certificate_of(name)),
            ("private", authority.key_of(name)),
        ];
        for (kind, file) in files {
            let folder = self.folder.join(kind);
            fs::create_dir_all(&folder)?;
            fs::copy(&file, folder.join(file.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    /// Replaces its connections and secrets with those of this swanctl.conf.
    pub fn load(&self, config: &str) -> Result<()> {
        fs::write(self.folder.join("swanctl.conf"), config)?;
        self.swanctl("--load-all --noprompt").map(drop)
    }

    /// Runs words split at spaces, such as `--initiate --child net --timeout 30`, and returns what
    /// they print.
    pub fn swanctl(&self, line: &str) -> Result<String> {
        let mut command = Command::new(root().join("usr/sbin/swanctl"));
        prepare(&mut command, &self.folder, LIBRARY_PLUGINS);
        let output =
            command.args(line.split_whitespace()).output().context("cannot run swanctl")?;
        let [said, complaint] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        ensure!(output.status.success(), "`swanctl {line}` failed: {said}{complaint}");
        Ok(said.into_owned())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(LOG)).unwrap_or_default()).into_owned()
    }

    /// Lets it tell its peers that its SAs are deleted, and returns its whole log.
    pub fn stop(mut self) -> Result<String> {
        ensure!(!self.has_ended(), "charon ended by itself:\n{}", self.log());
        // SAFETY: takes no pointers. The child has not been reaped, so the id is still its own.
        check(unsafe { libc::kill(self.process.id().cast_signed(), libc::SIGTERM) })?;
        wait_until("charon stops", || self.has_ended())?;
        Ok(self.log())
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for StrongSwan {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("charon's log in {}:\n{}", self.folder.display(), self.log());
        }
        // Both fail only if the process has already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Where `cargo xtask test` has unpacked it, or else where Debian installs it.
fn root() -> PathBuf {
    let unpacked = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/strongswan");
    if unpacked.join("usr/sbin/swanctl").exists() { unpacked } else { "/".into() }
}

/// The folder of plugins is compiled in, but those that are already loaded are not looked for.
fn prepare(command: &mut Command, folder: &Path, plugins: &str) {
    let libraries = root().join("usr/lib/ipsec");
    let files: Vec<_> = plugins.split(' ').map(|name| format!("libstrongswan-{name}.so")).collect();
    command.env("LD_LIBRARY_PATH", format!("{0}:{0}/plugins", libraries.display()));
    command.env("LD_PRELOAD", files.join(":")).stdin(Stdio::null());
    command.env("STRONGSWAN_CONF", folder.join(SETTINGS)).env("SWANCTL_DIR", folder);
}

/// charon will not start if it sees another's pid file, whose place is compiled in.
fn own_run_folder() -> io::Result<()> {
    let (tmpfs, private) = (c"tmpfs".as_ptr(), libc::MS_REC | libc::MS_PRIVATE);
    // SAFETY: the pointers are to constant strings, or null where that is allowed.
    unsafe {
        check(libc::unshare(libc::CLONE_NEWNS))?;
        check(libc::mount(null(), c"/".as_ptr(), null(), private, null()))?;
        check(libc::mount(tmpfs, c"/run".as_ptr(), tmpfs, 0, null()))
    }
}
