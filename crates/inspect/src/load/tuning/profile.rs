//! What a publisher's metadata says about where a rule belongs.

use super::Profile::{self, *};
use super::outline::Outline;
use crate::load::syntax::{named, one_of};

const POLICIES: &[(&str, Profile)] = &[
    ("connectivity-ips", Connectivity),
    ("balanced-ips", Balanced),
    ("security-ips", Security),
    ("max-detect-ips", MaxDetect),
];

impl Profile {
    /// Snort ships the rules of its stricter policies commented out.
    pub(super) fn enables(self, rule: &Outline<'_>) -> bool {
        policies(rule).any(|(policy, _)| policy <= self)
    }

    pub(super) fn drops(self, rule: &Outline<'_>) -> bool {
        let from = match policies(rule).next() {
            _ if rule.has("deployment", "alert_only") => None,
            Some(_) => policies(rule).filter(|&(_, drops)| drops).map(|(policy, _)| policy).min(),
            None => by_severity(rule),
        };
        from.is_some_and(|from| from <= self)
    }
}

/// Each policy that the rule is in, and whether it drops there.
fn policies(rule: &Outline<'_>) -> impl Iterator<Item = (Profile, bool)> {
    rule.values("policy").map(named).filter_map(|(policy, action)| {
        let drops = ["drop", "block"].iter().any(|word| word.eq_ignore_ascii_case(action));
        Some((one_of(policy, POLICIES).ok()?, drops))
    })
}

/// The first profile in which the rule drops. Informational rules describe ordinary traffic.
fn by_severity(rule: &Outline<'_>) -> Option<Profile> {
    let severity = rule.values("signature_severity").next()?.to_ascii_lowercase();
    let confidence = rule.values("confidence").next().unwrap_or_default().to_ascii_lowercase();
    match (&*severity, &*confidence) {
        ("critical" | "major", "high") => Some(Connectivity),
        ("critical" | "major", "low") => Some(Security),
        ("critical" | "major", _) => Some(Balanced),
        ("minor", "low") => Some(MaxDetect),
        ("minor", _) => Some(Security),
        _ => None,
    }
}
