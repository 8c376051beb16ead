//! What the rules of one set share.

use std::collections::HashMap;
use std::sync::Arc;

use super::Parsed;
use super::classes::Classes;
use super::variables::Variables;
use crate::ffi::pcre::{Options, Regex};
use crate::rule::{Dataset, Header};

/// Numbers names in order of appearance.
#[derive(Debug, Default)]
pub(crate) struct Names(HashMap<String, u32>);

impl Names {
    pub(super) fn id(&mut self, name: &str) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(name.to_owned()).or_insert(next)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// For each number here, the one that `other` has for the same name.
    pub(crate) fn numbers_in(&self, other: &Self) -> Box<[Option<u32>]> {
        let mut numbers = vec![None; self.len()];
        self.0.iter().for_each(|(name, &id)| numbers[id as usize] = other.0.get(name).copied());
        numbers.into()
    }
}

pub(super) struct Symbols {
    pub(super) variables: Variables,
    pub(super) classes: Classes,
    pub(super) flow_bits: Names,
    pub(super) flow_ints: Names,
    pub(super) datasets: HashMap<String, Arc<Dataset>>,
    pub(super) lists: Vec<String>,
    headers: HashMap<Header, u32>,
    regexes: HashMap<(String, Options, bool), Arc<Regex>>,
}

impl Symbols {
    pub(super) fn new(variables: Variables, lists: Vec<String>) -> Self {
        Self {
            variables,
            lists,
            classes: Classes::default(),
            flow_bits: Names::default(),
            flow_ints: Names::default(),
            datasets: HashMap::new(),
            headers: HashMap::new(),
            regexes: HashMap::new(),
        }
    }

    pub(super) fn header(&mut self, header: Header) -> u32 {
        let next = self.headers.len() as u32;
        *self.headers.entry(header).or_insert(next)
    }

    pub(super) fn regex(
        &mut self,
        pattern: &str,
        options: Options,
        growing: bool,
    ) -> Parsed<Arc<Regex>> {
        let key = (pattern.to_owned(), options, growing);
        if let Some(regex) = self.regexes.get(&key) {
            return Ok(Arc::clone(regex));
        }
        let regex = Arc::new(Regex::new(pattern.as_bytes(), options, growing)?);
        self.regexes.insert(key, Arc::clone(&regex));
        Ok(regex)
    }

    pub(super) fn into_headers(self) -> Vec<Header> {
        let mut headers: Vec<_> = self.headers.into_iter().collect();
        headers.sort_unstable_by_key(|&(_, id)| id);
        headers.into_iter().map(|(header, _)| header).collect()
    }
}
