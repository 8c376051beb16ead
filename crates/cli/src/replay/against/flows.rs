//! The flows whose verdicts may yet change. One is kept while either firewall has it open, and one
//! that neither has opened for a short while, so that its retries do not count as flows.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ngfwd_dataplane::{Detail, Event};
use ngfwd_wire::{FlowKey, Time, Tuple, Vlans};

use super::SIDES;
use super::judgement::{Finding, Judgement, key, near};

/// From the last packet of a flow that neither has open, and how many of those are kept.
const LINGER: Duration = Duration::from_secs(60);
const MOST_LINGERING: usize = 1 << 16;

pub(super) struct Flow<'a> {
    number: u64,
    pub(super) start: Time,
    /// The clock at its last finding.
    seen: Time,
    /// As its client sent it.
    pub(super) tuple: Tuple,
    pub(super) vlans: Vlans,
    sides: [Side<'a>; 2],
}

#[derive(Default)]
struct Side<'a> {
    judgement: Option<Judgement<'a>>,
    /// More than one only where tunnels or wires hold the same addresses and ports.
    open: u32,
    /// What NAT makes of it.
    far: Option<Box<Tuple>>,
}

impl<'a> Flow<'a> {
    pub(super) fn judgements(&self) -> [Judgement<'a>; 2] {
        self.sides.each_ref().map(|side| side.judgement.unwrap_or(Judgement::UNASKED))
    }

    fn is_open(&self) -> bool {
        self.sides.iter().any(|side| side.open > 0)
    }
}

#[derive(Default)]
pub(super) struct Flows<'a> {
    current: HashMap<FlowKey, Box<Flow<'a>>>,
    /// Those that are not open, by `seen` and `number`.
    lingering: BTreeMap<(Time, u64), FlowKey>,
    ended: Vec<Flow<'a>>,
    count: u64,
    clock: Time,
}

impl<'a> Flows<'a> {
    pub(super) fn advance(&mut self, time: Time) {
        self.clock = self.clock.max(time);
        while let Some((&(seen, _), &key)) = self.lingering.first_key_value()
            && (self.clock.since(seen) > LINGER || self.lingering.len() > MOST_LINGERING)
        {
            self.lingering.pop_first();
            self.end(&key);
        }
    }

    /// Takes any event, and heeds the end of a flow.
    pub(super) fn note_end(&mut self, side: usize, event: &Event) {
        let Detail::Flow { .. } = event.detail else { return };
        let key = key(&near(event), event.vlans);
        let Some(flow) = self.current.get_mut(&key).filter(|it| it.sides[side].open > 0) else {
            return;
        };
        flow.sides[side].open -= 1;
        flow.sides[side].far = None;
        if !flow.is_open() {
            self.end(&key);
        }
    }

    /// Takes what both firewalls made of one frame.
    pub(super) fn note_findings(&mut self, findings: [&[Finding<'a>]; 2], time: Time) {
        for side in SIDES {
            // A flow inside a tunnel that the other did not open has the fate of the frame there.
            let other = findings[1 - side].last().map(|it| it.judgement);
            let fate = Judgement { is_firm: false, ..other.unwrap_or(Judgement::UNASKED) };
            for finding in findings[side] {
                let is_for_both = findings[1 - side].iter().any(|it| it.tuple == finding.tuple);
                self.note(side, finding, (!is_for_both).then_some(fate), time);
            }
        }
    }

    fn note(
        &mut self,
        side: usize,
        finding: &Finding<'a>,
        other: Option<Judgement<'a>>,
        time: Time,
    ) {
        let &Finding { tuple, vlans, judgement, opened_as } = finding;
        let key = key(&tuple, vlans);
        let flow = self.current.entry(key).or_insert_with(|| {
            self.count += 1;
            let (number, sides) = (self.count, Default::default());
            Box::new(Flow { number, start: time, seen: self.clock, tuple, vlans, sides })
        });
        self.lingering.remove(&(flow.seen, flow.number));
        flow.seen = self.clock;
        if judgement.is_firm && !flow.judgements().iter().any(|it| it.is_firm) {
            (flow.tuple, flow.start) = (tuple, time);
        }
        let own = &mut flow.sides[side];
        if own.judgement.is_none_or(|earlier| judgement.overrules(&earlier)) {
            own.judgement = Some(judgement);
        }
        if let Some(far) = opened_as {
            own.open += 1;
            own.far = (far != tuple && tuple == flow.tuple).then(|| Box::new(far));
        }
        flow.sides[1 - side].judgement = flow.sides[1 - side].judgement.or(other);
        if !flow.is_open() {
            self.lingering.insert((flow.seen, flow.number), key);
        }
    }

    pub(super) fn is_refused(&self, side: usize, finding: &Finding<'_>) -> bool {
        let flow = self.current.get(&key(&finding.tuple, finding.vlans));
        flow.is_some_and(|flow| flow.judgements()[side].is_refusal())
    }

    /// What NAT makes of the open flow that a client sends as `near`.
    pub(super) fn translation(&self, side: usize, near: &Tuple) -> Option<Tuple> {
        let flow = self.current.get(&key(near, Vlans::default())).filter(|it| it.tuple == *near)?;
        flow.sides[side].far.as_deref().copied()
    }

    /// Those that have ended since the last call, oldest first.
    pub(super) fn ended(&mut self) -> impl Iterator<Item = Flow<'a>> {
        self.ended.sort_unstable_by_key(|flow| flow.number);
        self.ended.drain(..)
    }

    /// Oldest first.
    pub(super) fn into_rest(self) -> impl Iterator<Item = Box<Flow<'a>>> {
        let mut rest = Vec::from_iter(self.current.into_values());
        rest.sort_unstable_by_key(|flow| flow.number);
        rest.into_iter()
    }

    fn end(&mut self, key: &FlowKey) {
        self.ended.extend(self.current.remove(key).map(|flow| *flow));
    }
}
