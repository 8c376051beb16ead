//! Ordered, first-match policy. It is asked as a flow opens, and again if that was too early.

mod conditions;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ngfwd_apps::{Scorer, Subject, Wanted};
use ngfwd_config::{Action, Conditions, Config};
use ngfwd_wire::DropReason;

use self::conditions::Standing;
pub(crate) use self::conditions::{Content, Facts, Request};
use crate::Snapshot;
use crate::classifier::{Classifier, Question};

/// A rule's place in the policy, from 1.
pub(crate) type RuleNumber = NonZeroU32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ruling {
    pub(crate) rule: Option<RuleNumber>,
    pub(crate) refusal: Option<DropReason>,
    pub(crate) inspect: bool,
    pub(crate) uplink: Option<u16>,
    /// It stands only until the application is known.
    pub(crate) awaits_content: bool,
    /// Another URL might have had another ruling.
    pub(crate) reads_urls: bool,
    /// It stands only until a model has answered, and no payload may pass meanwhile.
    pub(crate) awaits_score: bool,
    /// It was made without a score that was asked for.
    pub(crate) lacks_score: bool,
}

impl Ruling {
    pub(crate) const fn allowing(rule: Option<RuleNumber>, inspect: bool) -> Self {
        Self {
            rule,
            refusal: None,
            inspect,
            uplink: None,
            awaits_content: false,
            reads_urls: false,
            awaits_score: false,
            lacks_score: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    classifier: Classifier,
    rules: Vec<(Arc<str>, Ruling)>,
    /// By rule. Empty if none has any.
    conditions: Vec<Option<Box<Conditions>>>,
    pub(crate) wanted: Wanted,
    pub(crate) scorers: Vec<Arc<Scorer>>,
    pub(crate) needs_content: bool,
    otherwise: Ruling,
    /// For each worker, a count for each [`RuleNumber`], after one for the default.
    hits: Box<[Box<[HitLine]>]>,
}

const HITS_PER_LINE: usize = 16;

/// Two cache lines, since processors fetch them in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
struct HitLine([AtomicU64; HITS_PER_LINE]);

fn hit_count(shard: &[HitLine], rule: Option<RuleNumber>) -> Option<&AtomicU64> {
    let at = rule.map_or(0, RuleNumber::get) as usize;
    Some(&shard.get(at / HITS_PER_LINE)?.0[at % HITS_PER_LINE])
}

impl Policy {
    pub(crate) fn new(config: &Config) -> Self {
        let rules = config.policy.iter().zip(1..).map(|(rule, number)| {
            let refusal = match rule.action {
                Action::Allow => None,
                Action::Drop => Some(DropReason::PolicyDrop),
                Action::Reject => Some(DropReason::PolicyReject),
            };
            let (inspect, uplink) = (rule.inspect, rule.uplink.map(|port| port as u16));
            (
                rule.name.as_str().into(),
                Ruling { refusal, uplink, ..Ruling::allowing(RuleNumber::new(number), inspect) },
            )
        });
        let refusal = Some(DropReason::PolicyDefault);
        let shard =
            |_| (0..=config.policy.len() / HITS_PER_LINE).map(|_| HitLine::default()).collect();
        let conditions = || config.policy.iter().filter_map(|rule| rule.conditions.as_ref());
        let by_rule = config.policy.iter().map(|rule| rule.conditions.clone());
        Self {
            conditions: if conditions().next().is_some() { by_rule.collect() } else { Vec::new() },
            wanted: Wanted {
                paths: conditions().any(|it| it.reads_urls()),
                files: conditions()
                    .flat_map(|it| &it.scores)
                    .any(|it| it.scorer.subject() == Subject::File),
            },
            scorers: config.scores.iter().map(|it| it.scorer.clone()).collect(),
            needs_content: conditions().any(|it| it.needs_content()),
            hits: (0..config.dataplane.workers()).map(shard).collect(),
            classifier: Classifier::new(config.policy.iter().map(|rule| &rule.selector)),
            rules: rules.collect(),
            otherwise: Ruling { refusal, ..Ruling::allowing(None, false) },
        }
    }

    /// Rules that have kept their names keep their counts, as those stand now.
    pub(crate) fn after(config: &Config, earlier: &Self) -> Self {
        let (policy, counts) = (Self::new(config), HashMap::<_, _>::from_iter(earlier.hits()));
        for (name, rule) in policy.numbered() {
            if let Some((count, &before)) = hit_count(&policy.hits[0], rule).zip(counts.get(&name))
            {
                count.store(before, Relaxed);
            }
        }
        policy
    }

    pub(crate) fn inspect_all() -> Self {
        let otherwise = Ruling::allowing(None, true);
        Self { otherwise, ..Self::new(&Config::default()) }
    }

    #[inline]
    pub(crate) fn judge(&self, question: &Question<'_>, facts: &Facts<'_>) -> Ruling {
        if !self.conditions.is_empty() {
            return self.judge_with_conditions(question, facts);
        }
        self.classifier.first(question).map_or(self.otherwise, |at| self.rules[at].1)
    }

    #[inline(never)]
    fn judge_with_conditions(&self, question: &Question<'_>, facts: &Facts<'_>) -> Ruling {
        // Of the rules that only content can settle: whether there is one, and the first that allows.
        let (mut is_open, mut hope) = (false, None);
        let (mut reads_urls, mut is_proven) = (false, true);
        let (mut awaits_score, mut lacks_score) = (false, false);
        let found =
            self.classifier.find(question, |at| match (&self.conditions[at], facts.content) {
                (None, _) => true,
                (Some(conditions), _) if !facts.has_parties(conditions, question.tuple) => false,
                (Some(conditions), _) if !conditions.needs_content() => true,
                (Some(conditions), Some(content)) => {
                    reads_urls |= conditions.reads_urls();
                    let Some(is_certain) = content.meets(conditions, facts.objects) else {
                        return false;
                    };
                    let standing = content.standing(&conditions.scores);
                    awaits_score = standing == Standing::Awaited;
                    lacks_score |= standing == Standing::Missing;
                    // Without its score, a rule matches if it refuses.
                    let is_match = standing > Standing::Missing
                        || standing == Standing::Missing && self.rules[at].1.refusal.is_some();
                    is_proven &= !is_match || is_certain;
                    is_match
                }
                (Some(_), None) => {
                    is_open = true;
                    hope = hope.or(Some(self.rules[at].1).filter(|it| it.refusal.is_none()));
                    false
                }
            });
        let ruling = found.map_or(self.otherwise, |at| self.rules[at].1);
        match Some(ruling).filter(|it| it.refusal.is_none()).or(hope).filter(|_| is_open) {
            Some(allowing) => Ruling { inspect: true, awaits_content: true, ..allowing },
            None if awaits_score => Ruling { awaits_score, ..Ruling::allowing(ruling.rule, true) },
            None => {
                Ruling { inspect: ruling.inspect || !is_proven, reads_urls, lacks_score, ..ruling }
            }
        }
    }

    /// Counts a new flow. Workers beyond the config's, which a replay may have, share shards.
    pub(crate) fn count_hit(&self, worker: usize, ruling: &Ruling) {
        let shard = self.hits.get(worker).unwrap_or_else(|| &self.hits[worker % self.hits.len()]);
        if let Some(count) = hit_count(shard, ruling.rule) {
            count.fetch_add(1, Relaxed);
        }
    }

    /// Why a flow is dropped that this rule, or none, has refused.
    pub(crate) fn refusal(&self, rule: Option<RuleNumber>) -> DropReason {
        let ruling = rule.and_then(|rule| self.rules.get(rule.get() as usize - 1));
        ruling.and_then(|(_, ruling)| ruling.refusal).unwrap_or(DropReason::PolicyDefault)
    }

    /// The rules, and then the default.
    fn numbered(&self) -> impl Iterator<Item = (Option<&str>, Option<RuleNumber>)> {
        self.rules.iter().map(|(name, ruling)| (Some(&**name), ruling.rule)).chain([(None, None)])
    }

    fn hits(&self) -> impl Iterator<Item = (Option<&str>, u64)> {
        self.numbered().map(|(name, rule)| {
            let counts = self.hits.iter().filter_map(|shard| hit_count(shard, rule));
            (name, counts.map(|count| count.load(Relaxed)).sum())
        })
    }

    pub(crate) fn name(&self, rule: Option<RuleNumber>) -> Option<Arc<str>> {
        self.rules.get(rule?.get() as usize - 1).map(|(name, _)| name.clone())
    }
}

impl Snapshot {
    /// The new flows that each rule has decided, in order, and last those that no rule matched.
    pub fn policy_hits(&self) -> impl Iterator<Item = (Option<&str>, u64)> {
        self.policy.hits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_add_up_over_workers_even_beyond_the_configured_ones() {
        let text = format!(
            "dataplane.cores = [0, 1]\nports.a = {{ interface = 'a', wire = 'b' }}\n\
             ports.b.interface = 'b'\n{}",
            "[[policy]]\naction = 'allow'\n".repeat(HITS_PER_LINE)
        );
        let policy = Policy::new(&Config::parse(&text, "fw.toml".as_ref()).unwrap());
        (0..5).for_each(|worker| policy.count_hit(worker, &policy.rules[HITS_PER_LINE - 1].1));
        policy.count_hit(1, &policy.otherwise);
        let hits = Vec::from_iter(policy.hits().filter(|&(_, count)| count > 0));
        assert_eq!(hits, [(Some("line-34"), 5), (None, 1)]);
    }
}
