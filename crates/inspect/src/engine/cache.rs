//! Keeps compiled databases on disk, named by a digest of all that they depend on. A cache that
//! is missing, damaged or read-only costs time and nothing else.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::Error;
use crate::ffi::hyperscan::{self, Database, Literal, Mode};

/// Fewer compile about as fast as a file opens.
const MIN_LITERALS: usize = 8;
/// Enough for several rule sets; the least recently used go first.
const MAX_FILES: usize = 512;
const EXTENSION: &str = "hsdb";

pub(super) struct Cache<'a> {
    folder: Option<&'a Path>,
    databases: Vec<Arc<Database>>,
    /// By digest: equal lists of literals share a database.
    places: HashMap<String, usize>,
    has_grown: bool,
}

impl<'a> Cache<'a> {
    pub(super) fn new(folder: Option<&'a Path>) -> Self {
        Self { folder, databases: Vec::new(), places: HashMap::new(), has_grown: false }
    }

    /// The database, and its place among those that `finish` returns.
    pub(super) fn database(
        &mut self,
        literals: &[Literal],
        mode: Mode,
    ) -> Result<(usize, Arc<Database>), Error> {
        let (digest, next) = (digest(literals, mode), self.databases.len());
        if let Some(&place) = self.places.get(&digest) {
            return Ok((place, Arc::clone(&self.databases[place])));
        }
        let folder = self.folder.filter(|_| literals.len() >= MIN_LITERALS);
        let path = folder.map(|folder| folder.join(&digest).with_extension(EXTENSION));
        let database = match path.as_deref().and_then(load) {
            Some(database) => database,
            None => {
                let bytes = Database::compile(literals, mode)?;
                if let Some(Err(error)) =
                    folder.zip(path).map(|(folder, path)| store(&bytes, folder, &path))
                {
                    tracing::debug!(%error, "compiled rules are not cached");
                }
                self.has_grown = true;
                Database::load(&bytes)
                    .ok_or(Error::Hyperscan("it cannot load its own database".into()))?
            }
        };
        self.databases.push(Arc::new(database));
        self.places.insert(digest, next);
        Ok((next, Arc::clone(&self.databases[next])))
    }

    pub(super) fn finish(self) -> Vec<Arc<Database>> {
        if let Some(Err(error)) = self.folder.filter(|_| self.has_grown).map(prune) {
            tracing::debug!(%error, "the cache of compiled rules is not pruned");
        }
        self.databases
    }
}

fn digest(literals: &[Literal], mode: Mode) -> String {
    let mut hasher = Sha256::new_with_prefix(format!("1 {} {mode:?}", hyperscan::build_identity()));
    for literal in literals {
        hasher.update([literal.bytes.len() as u8, literal.nocase.into()]);
        hasher.update(&literal.bytes);
    }
    hex::encode(&hasher.finalize()[..20])
}

fn load(path: &Path) -> Option<Database> {
    let database = Database::load(&fs::read(path).ok()?)?;
    _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    Some(database)
}

fn store(bytes: &[u8], folder: &Path, path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

fn prune(folder: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION) {
            files.push((std::cmp::Reverse(path.metadata()?.modified()?), path));
        }
    }
    files.sort();
    files.iter().skip(MAX_FILES).try_for_each(|(_, path)| fs::remove_file(path))
}
