//! How often each rule has raised an alert or acted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Engine;
use crate::Listed;
use crate::rule::Rule;

/// By the rule's number. Those with one gid and sid share a count, in later engines too.
#[derive(Debug)]
pub(crate) struct Matches(Box<[Arc<AtomicU64>]>);

impl Matches {
    pub(super) fn new(rules: &[Rule], earlier: Option<&Engine>) -> Self {
        let mut counts = earlier.map(Engine::counts).unwrap_or_default();
        Self(rules.iter().map(|rule| Arc::clone(counts.entry(id(rule)).or_default())).collect())
    }

    pub(crate) fn count(&self, rule: u32) {
        self.0[rule as usize].fetch_add(1, Relaxed);
    }
}

impl Engine {
    /// The [listing](Self::listing), with how often each rule has raised an alert or acted.
    pub fn matches(&self) -> impl Iterator<Item = (&Listed, u64)> {
        let counts = self.counts();
        self.listing.iter().map(move |listed| {
            let count = counts.get(&(listed.signature.gid, listed.signature.sid));
            (listed, count.map_or(0, |count| count.load(Relaxed)))
        })
    }

    fn counts(&self) -> HashMap<(u32, u32), Arc<AtomicU64>> {
        self.rules.iter().map(id).zip(self.matches.0.iter().cloned()).collect()
    }
}

fn id(rule: &Rule) -> (u32, u32) {
    (rule.signature.gid, rule.signature.sid)
}
