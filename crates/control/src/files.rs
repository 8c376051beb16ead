//! Writes the daemon's own files.

use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Whole or not at all, and for the owner alone. `path` is in `folder`, which must be synced too if
/// the new file is to outlast a power cut.
pub(crate) fn replace(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
