//! Keeps the rules that wait for more data, and wakes each when what it waits for has come.

use super::candidates::{Candidate, Wait};
use super::growth::Growth;
use super::judge::Judge;
use super::transaction::Contents;
use crate::Limit;
use crate::counters::Counter;
use crate::profile::Stage;
use crate::rule::Source;

impl Judge<'_> {
    /// Brings back the rules that were waiting, due if what they wait for has come.
    pub(super) fn resume(&mut self, waiting: &mut Vec<Candidate>, contents: Option<&Contents>) {
        if waiting.is_empty() {
            return;
        }
        let (engine, direction, payload) =
            (self.engine, self.scene.direction, self.payload_growth());
        let has_new_fields =
            contents.is_some_and(|contents| contents.new_values().next().is_some());
        let growth_of = |source: Source| match source {
            Source::Field(field) => contents?
                .body(field, direction)
                .map(|body| Growth { view: body.view(), fresh: body.inspected }),
            _ => payload,
        };
        for mut candidate in waiting.drain(..) {
            let rule = &engine.rules[candidate.rule as usize];
            let trigger = engine.triggers[candidate.rule as usize].as_ref();
            let unconfirmed = trigger.filter(|t| {
                candidate.wait != Wait::Settled && candidate.done >> t.section() & 1 == 0
            });
            let triggered_in = unconfirmed
                .map(|trigger| &rule.sections[trigger.section()])
                .filter(|s| s.transforms.is_empty());
            if triggered_in
                .and_then(|s| growth_of(s.source))
                .is_some_and(|growth| candidate.last_hit <= growth.view.origin)
            {
                self.work
                    .counters
                    .add(Counter::Unconfirmed, (candidate.wait != Wait::Transaction).into());
                continue;
            }
            self.work.profiler.enter(Stage::Confirm);
            let is_due = match candidate.wait {
                Wait::Due | Wait::Anything => true,
                Wait::Nothing | Wait::Settled | Wait::Transaction => false,
                Wait::Field => has_new_fields,
                Wait::Steps { section: at, mask } => {
                    let section = &rule.sections[usize::from(at)];
                    let growth = growth_of(section.source);
                    self.scene.pause.offer_after(growth.map_or(0, Growth::new_len));
                    let news = growth
                        .and_then(|growth| growth.news(section, mask, &mut self.work.matcher.work));
                    let resumes = |&(op, _): &(u8, u64)| {
                        section.source != Source::Payload
                            && !rule.has_variables
                            && !section.ops[usize::from(op)].is_dependent()
                    };
                    let woken = news.flatten().filter(resumes);
                    candidate.woken =
                        woken.and_then(|(op, offset)| Some((at, op, offset.try_into().ok()?)));
                    news.is_some()
                }
            };
            self.work.profiler.leave_rule(Stage::Select, candidate.rule, false, false);
            if is_due {
                candidate.wait = Wait::Due;
            }
            self.work.candidates.insert(candidate);
        }
    }

    pub(super) fn park(&mut self, waiting: &mut Vec<Candidate>, keep_settled: bool) {
        if !self.work.candidates.list.is_empty()
            && self.work.candidates.park(waiting, keep_settled) != 0
        {
            self.work.hit_limit(Limit::Work, self.engine);
        }
    }
}
