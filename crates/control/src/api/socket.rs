//! The socket's file.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio::net::UnixSocket;

/// Listens, and removes its file when dropped.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Call it within a runtime.
    pub(crate) fn bind(path: &Path) -> Result<Self> {
        let bind = || -> Result<_> {
            path.parent().map(fs::create_dir_all).transpose()?;
            remove_stale(path)?;
            let socket = UnixSocket::new_stream()?;
            socket.bind(path)?;
            // Nobody can connect before `listen`, so the umask never matters.
            fs::set_permissions(path, Permissions::from_mode(0o660))?;
            Ok(Self { listener: socket.listen(128)?.into_std()?, path: path.into() })
        };
        bind().with_context(|| format!("cannot listen on {}", path.display()))
    }

    pub(crate) fn listener(&self) -> io::Result<tokio::net::UnixListener> {
        tokio::net::UnixListener::from_std(self.listener.try_clone()?)
    }
}

/// One that a crash left behind.
fn remove_stale(path: &Path) -> Result<()> {
    let Ok(file) = fs::symlink_metadata(path) else { return Ok(()) };
    ensure!(file.file_type().is_socket(), "something else has that name");
    match UnixStream::connect(path) {
        Ok(_) => bail!("another daemon answers there"),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            Ok(fs::remove_file(path)?)
        }
        Err(error) => Err(error.into()),
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // The next start removes whatever this leaves.
        let _ = fs::remove_file(&self.path);
    }
}
