//! Has policy judge a flow again, once its application or one of its requests is known.

use ngfwd_apps::{Evidence, Sample, Visit, Waiting};
use ngfwd_inspect::{Inspector, Notify};
use ngfwd_wire::{Direction, Packet, Time, Tuple};

use super::identify::Halt;
use super::{Arrival, Output};
use crate::flow::{Flow, Stage, Treatment};
use crate::policy::{Request, Ruling};
use crate::table::Entry;
use crate::{Counter, reject};

impl<P: Packet> Output<P> {
    pub(super) fn decide(
        &mut self,
        inspector: &mut Inspector,
        entry: &mut Entry<Flow>,
        mut evidence: Box<Evidence>,
        &Sample { direction, offset, now, .. }: &Sample<'_>,
    ) -> Result<(), Halt> {
        let (real, flow) = (entry.real(), &mut entry.value);
        let mut ruling = self.judge_visits(flow, &real, &evidence, now);
        // A replay has no deadline, so that its verdicts are the same on every machine.
        while ruling.awaits_score && !self.is_live() {
            self.snapshot.policy.scorers.iter().for_each(|scorer| _ = scorer.serve());
            ruling = self.judge_visits(flow, &real, &evidence, now);
        }
        if ruling.awaits_score {
            let visits = self.identifier.visits();
            let is_kept = visits == std::slice::from_ref(evidence.visit());
            let visits = if flow.stage == Stage::Scoring || is_kept { &[] } else { visits };
            let first = || Waiting { since: now, direction, offset, visits: visits.to_vec() };
            evidence.waiting.get_or_insert_with(first);
            flow.stage = Stage::Scoring;
            self.keep_evidence(flow, evidence);
            return Err(Halt::Unscored);
        }
        evidence.waiting = None;
        self.tally[Counter::ScoresMissed] += u64::from(ruling.lacks_score);
        if std::mem::take(&mut flow.is_provisional) || ruling.refusal.is_some() {
            self.snapshot.policy.count_hit(self.worker, &ruling);
        }
        let is_open = flow.stage != Stage::Evasive && ruling.refusal.is_none();
        if is_open && ruling.reads_urls && evidence.may_ask_again() {
            flow.stage = Stage::Browsing;
            self.keep_evidence(flow, evidence);
        } else {
            self.put_away(flow, evidence, ruling.reads_urls);
        }
        self.obey(inspector, entry, Some(ruling));
        self.foregone.take_if(|_| entry.value.treatment != Treatment::Inspect);
        Ok(())
    }

    /// By the first request in the packet that is refused or must wait, or else by the latest.
    fn judge_visits(&self, flow: &Flow, real: &Tuple, evidence: &Evidence, now: Time) -> Ruling {
        let (since, held) =
            evidence.waiting.as_ref().map_or((now, &[][..]), |it| (it.since, &it.visits));
        let (file, waited) = (evidence.file(), now.since(since));
        let judge = |visit: &Visit| {
            flow.ruling(real, Some(Request { visit, file, waited, now }), &self.snapshot)
        };
        let visits = if flow.stage == Stage::Scoring { held } else { self.identifier.visits() };
        // All are judged, so that their scores are asked for at once.
        let worse = |first: Ruling, next| {
            if first.refusal.is_some() || first.awaits_score { first } else { next }
        };
        visits.iter().map(judge).reduce(worse).unwrap_or_else(|| judge(evidence.visit()))
    }

    /// A browser is shown why, and anything else is reset.
    #[cold]
    pub(super) fn turn_away(&mut self, arrival: &Arrival<P>, flow: &Flow, direction: Direction) {
        let spliced = flow.splice().zip(Some(direction));
        let known =
            |number| spliced.map_or(number, |(splice, way)| splice.outward(way.reverse(), number));
        let rule = self.snapshot.policy.name(flow.rule).unwrap_or_default();
        let is_shown = flow.is_browsers_request(direction)
            && reject::write_page(&mut self.scratch, &arrival.datagram(), &rule, known)
            && self.may_reject(arrival, false);
        if is_shown {
            self.answer(arrival);
        }
        self.notify(arrival, if is_shown { Notify::Receiver } else { Notify::Both }, spliced);
    }
}
