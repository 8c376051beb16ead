//! Says where each loaded rule is from, and tells one version of it from another.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Origin;
use crate::Signature;
use crate::rule::{Action, Header, Op, Rule, Test};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub signature: Arc<Signature>,
    /// After tuning: `alert`, `drop`, `reject` or `pass`.
    pub action: &'static str,
    pub file: Arc<Path>,
    pub line: usize,
    /// Changes with the rule's text, tuning, variables and datasets, but not with its place.
    /// Only those from one build of the program can be compared.
    pub digest: u64,
}

pub(super) fn digest_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// In order of gid and sid.
pub(super) fn list(
    rules: &[Rule],
    headers: &[Header],
    files: &[PathBuf],
    origins: impl Iterator<Item = Origin>,
) -> Vec<Listed> {
    let headers = Vec::from_iter(headers.iter().map(digest_of));
    let files = Vec::from_iter(files.iter().map(|file| Arc::<Path>::from(&**file)));
    let mut listing = Vec::from_iter(origins.map(|origin| {
        let rule = &rules[origin.rule];
        Listed {
            signature: Arc::clone(&rule.signature),
            action: match rule.action {
                Action::Alert => "alert",
                Action::Drop => "drop",
                Action::Reject(_) => "reject",
                Action::Pass => "pass",
            },
            file: Arc::clone(&files[origin.file]),
            line: origin.line,
            digest: meaning(rule, origin.text, &headers),
        }
    }));
    listing.sort_unstable_by_key(|listed| (listed.signature.gid, listed.signature.sid));
    listing
}

/// Adds to the text all that a rule takes from elsewhere.
fn meaning(rule: &Rule, text: u64, headers: &[u64]) -> u64 {
    let mut hasher = DefaultHasher::new();
    let Rule { signature, action, logs, header, rates, exemptions, .. } = rule;
    (text, signature, action, logs, headers[*header as usize], rates, exemptions).hash(&mut hasher);
    for test in &rule.tests {
        if let Test::Service { header, .. } = test {
            headers[*header as usize].hash(&mut hasher);
        }
    }
    for op in rule.sections.iter().flat_map(|section| &section.ops) {
        if let Op::Dataset { set, .. } = op {
            set.digest.hash(&mut hasher);
        }
    }
    hasher.finish()
}
