//! Tries one selector at a time. This defines what the indexes must answer.

use ngfwd_config::{Selector, Set, ZoneId};

use super::{Question, parts};

/// About as many rules, zones and ranges as can be tried in the time of one indexed lookup.
const MOST_STEPS: usize = 24;

pub(super) fn is_quick(rules: &[&Selector]) -> bool {
    fn ranges<T>(set: &Option<Set<T>>) -> usize {
        parts(set).into_iter().flatten().map(<[T]>::len).sum()
    }
    let steps = |rule: &&Selector| {
        let zones = rule.from.iter().chain(&rule.to).flatten().count();
        1 + zones + ranges(&rule.service) + ranges(&rule.source) + ranges(&rule.destination)
    };
    rules.iter().map(steps).sum::<usize>() <= MOST_STEPS
}

pub(super) fn matches(rule: &Selector, question: &Question<'_>) -> bool {
    fn any<T>(set: &Option<Set<T>>, test: impl Fn(&T) -> bool) -> bool {
        parts(set).is_none_or(|mut parts| parts.any(|part| part.iter().any(&test)))
    }
    let (&Question { from, to, tuple, .. }, port) = (question, question.port());
    rule.from.as_ref().is_none_or(|zones| zones.contains(&from))
        && rule.to.as_ref().map_or(to != ZoneId::LOCAL, |zones| zones.contains(&to))
        && any(&rule.service, |it| it.protocol == tuple.protocol && it.ports.contains(&port))
        && any(&rule.source, |range| range.contains(&tuple.source()))
        && any(&rule.destination, |range| range.contains(&tuple.destination()))
}
