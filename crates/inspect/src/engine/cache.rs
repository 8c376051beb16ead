//! The databases of one engine. Equal lists of literals share one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use ngfwd_hyperscan::{Database, Literal, Mode, Source};

use crate::Error;

/// Fewer compile about as fast as a file opens.
const MIN_LITERALS: usize = 8;

pub(super) struct Cache<'a> {
    on_disk: ngfwd_hyperscan::Cache<'a>,
    databases: Vec<Arc<Database>>,
    /// By digest.
    places: HashMap<String, usize>,
}

impl<'a> Cache<'a> {
    pub(super) fn new(folder: Option<&'a Path>) -> Self {
        let on_disk = ngfwd_hyperscan::Cache::new(folder);
        Self { on_disk, databases: Vec::new(), places: HashMap::new() }
    }

    /// The database, and its place among those that `finish` returns.
    pub(super) fn database(
        &mut self,
        literals: &[Literal],
        mode: Mode,
    ) -> Result<(usize, Arc<Database>), Error> {
        let (source, next) = (Source::Literals(literals, mode), self.databases.len());
        let digest = source.digest();
        if let Some(&place) = self.places.get(&digest) {
            return Ok((place, Arc::clone(&self.databases[place])));
        }
        let is_worth_a_file = literals.len() >= MIN_LITERALS;
        let database =
            if is_worth_a_file { self.on_disk.database(source) } else { Database::of(source) }?;
        self.databases.push(Arc::new(database));
        self.places.insert(digest, next);
        Ok((next, Arc::clone(&self.databases[next])))
    }

    pub(super) fn finish(self) -> Vec<Arc<Database>> {
        self.databases
    }
}
