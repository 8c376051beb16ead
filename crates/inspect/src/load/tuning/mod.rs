//! Fits published rules to a site: which are on, what they do, and whom they ignore.
//!
//! Choices and modifications work on a rule's text, so a disabled rule is never compiled.

mod files;
mod modify;
mod outline;
mod profile;
mod request;
mod selector;
mod thresholds;

use std::collections::HashSet;
use std::path::Path;

use modify::Substitution;
pub(super) use outline::commented_rules;
use outline::{Bit, Outline};
pub use request::{Exception, Location, Profile, Selection, Tuning, Verb, Warning};
use selector::Selectors;
use thresholds::Filter;

use super::{Dialect, Parsed, Written, header, syntax};
use crate::rule::{Action, Exemption, Rule};

pub(super) struct Tuner {
    profile: Option<Profile>,
    choices: Selectors<(Author, Verb)>,
    /// Indexes `modifications`.
    modified: Selectors<usize>,
    modifications: Vec<Modification>,
    /// Indexes `exemptions`.
    excepted: Selectors<usize>,
    exemptions: Vec<Exemption>,
    filters: Vec<Filter>,
    /// The bits that enabled rules test.
    needed: HashSet<Bit>,
    dormant: Vec<Setter>,
    warnings: Vec<Warning>,
}

/// Between equally narrow selectors, the later author wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Author {
    File,
    Configuration,
}

struct Modification {
    substitution: Substitution,
    at: Location,
    /// `None` until a rule is selected, and then whether any has been changed.
    outcome: Option<Parsed<bool>>,
}

/// A disabled rule that changes bits.
struct Setter {
    rule: Tuned,
    id: (u32, Option<u32>),
    reads: Vec<Bit>,
    writes: Vec<Bit>,
}

/// A rule that is to be loaded.
pub(super) struct Tuned {
    pub(super) written: Written,
    pub(super) text: String,
    /// The last line that changed the text.
    pub(super) modified_at: Option<Location>,
    exemptions: Vec<Exemption>,
    only_sets_bits: bool,
}

impl Tuned {
    pub(super) fn finish(&mut self, rule: &mut Rule) {
        rule.exemptions = std::mem::take(&mut self.exemptions);
        if self.only_sets_bits {
            (rule.action, rule.logs) = (Action::Alert, false);
        }
    }
}

impl Tuner {
    /// When false, rules load as they are written and [`Self::tune`] need not be called.
    pub(super) fn reads_rules(&self) -> bool {
        self.chooses() || !self.modified.is_empty() || !self.excepted.is_empty()
    }

    fn chooses(&self) -> bool {
        self.profile.is_some() || !self.choices.is_empty()
    }

    /// `None` if the rule is disabled.
    pub(super) fn tune(
        &mut self,
        text: &str,
        file: &Path,
        written: Written,
        is_commented: bool,
    ) -> Option<Tuned> {
        let outline = |text| Outline::read(text, file, written.dialect == Dialect::Snort3);
        let original = outline(text);
        let chosen = self.choices.matching(&original);
        let winner = |verbs: &[Verb]| {
            let rivals = chosen.iter().filter(|(_, (_, verb))| verbs.contains(verb));
            rivals.max().map(|&(_, choice)| choice)
        };
        let is_enabled = match winner(&[Verb::Enable, Verb::Disable]) {
            Some((_, verb)) => verb == Verb::Enable,
            None => !is_commented || self.profile.is_some_and(|it| it.enables(&original)),
        };

        let own = header::action(original.action());
        let choice = winner(&[Verb::Drop, Verb::Reject, Verb::Alert]);
        let action = match choice {
            // A pass rule that turned into a drop would block exactly what it was to let through.
            _ if matches!(own, None | Some(Action::Pass)) => None,
            Some((_, Verb::Alert)) => Some("alert"),
            _ if original.is_silent => None,
            Some((_, Verb::Reject)) => Some("reject"),
            Some(_) => Some("drop"),
            None if own != Some(Action::Alert) => None,
            None => self.profile.is_some_and(|it| it.drops(&original)).then_some("drop"),
        };
        let mut rule = Tuned {
            written,
            text: action.map_or_else(|| text.to_owned(), |action| with_action(text, action)),
            modified_at: None,
            exemptions: (self.excepted.matching(&original).into_iter())
                .map(|(_, index)| self.exemptions[index].clone())
                .collect(),
            only_sets_bits: !is_enabled,
        };

        self.modify(&original, &mut rule);
        if rule.text.is_empty() || rule.text.starts_with('#') {
            return None;
        }
        let modified_text = rule.modified_at.is_some().then(|| rule.text.clone());
        let own_word = original.action();
        let last = modified_text.as_deref().map_or(original, outline);
        if modified_text.is_some() {
            let configured = action.filter(|_| matches!(choice, Some((Author::Configuration, _))));
            let harmless = (last.is_silent && own == Some(Action::Alert)).then_some(own_word);
            if let Some(action) = harmless.or(configured) {
                rule.text = with_action(&rule.text, action);
            }
        }

        let Outline { gid, sid, reads, writes, .. } = last;
        if is_enabled {
            self.needed.extend(reads);
            return Some(rule);
        } else if self.chooses() && !writes.is_empty() {
            self.dormant.push(Setter { rule, id: (gid, sid), reads, writes });
        }
        None
    }

    fn modify(&mut self, original: &Outline<'_>, rule: &mut Tuned) {
        let mut lines: Vec<_> = self.modified.matching(original).iter().map(|it| it.1).collect();
        lines.sort_unstable();
        lines.dedup();
        for index in lines {
            let Modification { substitution, at, outcome } = &mut self.modifications[index];
            let Ok(has_changed) = outcome.get_or_insert(Ok(false)) else { continue };
            match substitution.apply(&rule.text) {
                Ok(None) => {}
                Ok(Some(text)) => {
                    (rule.text, rule.modified_at, *has_changed) = (text, Some(at.clone()), true);
                }
                Err(problem) => *outcome = Some(Err(problem)),
            }
        }
    }

    /// A disabled rule whose bits an enabled one tests, unless its sid is loaded already.
    pub(super) fn needed_setter(&mut self, is_loaded: impl Fn(u32, u32) -> bool) -> Option<Tuned> {
        let index = self.dormant.iter().position(|Setter { id: (gid, sid), writes, .. }| {
            writes.iter().any(|bit| self.needed.contains(bit))
                && sid.is_some_and(|sid| !is_loaded(*gid, sid))
        })?;
        let Setter { rule, reads, .. } = self.dormant.swap_remove(index);
        self.needed.extend(reads);
        Some(rule)
    }

    /// Applies the thresholds, and tells what has had no effect.
    pub(super) fn finish(self, rules: &mut [Rule]) -> Vec<Warning> {
        let mut warnings = self.warnings;
        thresholds::apply(self.filters, rules, &mut warnings);
        warnings.extend(self.choices.into_warnings());
        warnings.extend(self.modified.into_warnings().chain(self.excepted.into_warnings()));
        for Modification { at, outcome, .. } in self.modifications {
            warnings.extend(match outcome {
                Some(Err(problem)) => Some(Warning::refusal(at, &problem)),
                Some(Ok(false)) => {
                    Some(Warning::idle(&at, "no selected rule has the text to replace".into()))
                }
                _ => None,
            });
        }
        warnings.sort_by(|a, b| a.at.cmp(&b.at));
        warnings
    }
}

fn with_action(text: &str, action: &str) -> String {
    format!("{action} {}", syntax::named(text).1)
}
