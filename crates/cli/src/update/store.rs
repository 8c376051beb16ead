//! Fetched rules on disk. Each update fills a new folder, and renames a link to it over `current`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ngfwd_config::{Config, RuleSource};

const STORE: &str = "rules";
const CURRENT: &str = "current";
/// Updates take turns with these.
const FOLDERS: [&str; 2] = [".set-a", ".set-b"];

/// The file of each source. A firewall must not start with some of its rules missing.
pub(crate) fn installed(config: &Config) -> Result<Vec<PathBuf>> {
    let folder = config.control.state_dir.join(STORE).join(CURRENT);
    let find = |source: &RuleSource| {
        let paths = [true, false].map(|is_archive| folder.join(file_name(source, is_archive)));
        // One that cannot be looked at is left for the loader to explain.
        paths.into_iter().find(|path| path.try_exists().unwrap_or(true)).with_context(|| {
            let (name, folder) = (&source.name, folder.display());
            format!("source {name} is not in {folder} yet: run `ngfwd rules update`")
        })
    };
    config.ips.sources.iter().map(find).collect()
}

pub(super) fn file_name(source: &RuleSource, is_archive: bool) -> String {
    format!("{}.{}", source.name, if is_archive { "tar.gz" } else { "rules" })
}

/// A set in the making, which is removed unless it is installed.
pub(super) struct Staging {
    store: PathBuf,
    name: &'static str,
    is_installed: bool,
    _lock: File,
}

impl Staging {
    pub(super) fn new(state_dir: &Path) -> Result<Self> {
        let store = state_dir.join(STORE);
        let context = || format!("cannot write to {}", store.display());
        let lock = fs::create_dir_all(&store).and_then(|()| File::open(&store));
        let lock = lock.with_context(context)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another update is running"),
            other => other.with_context(context)?,
        }
        let first_is_taken =
            store.join(CURRENT).read_link().is_ok_and(|target| target == Path::new(FOLDERS[0]));
        let name = FOLDERS[usize::from(first_is_taken)];
        let folder = store.join(name);
        if_present(fs::remove_dir_all(&folder))
            .and_then(|()| fs::create_dir(&folder))
            .with_context(context)?;
        Ok(Self { store, name, is_installed: false, _lock: lock })
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.store.join(self.name)
    }

    pub(super) fn install(mut self) -> io::Result<()> {
        // The files reach the disk before the link does, so a power cut leaves one whole set.
        for entry in self.folder().read_dir()? {
            File::open(entry?.path())?.sync_all()?;
        }
        File::open(self.folder())?.sync_all()?;
        let link = self.store.join(".next");
        if_present(fs::remove_file(&link))?;
        symlink(self.name, &link)?;
        File::open(&self.store)?.sync_all()?;
        fs::rename(link, self.store.join(CURRENT))?;
        self.is_installed = true;
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.is_installed {
            // The next update removes whatever this leaves.
            let _ = fs::remove_dir_all(self.folder());
        }
    }
}

fn if_present(removal: io::Result<()>) -> io::Result<()> {
    removal
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
