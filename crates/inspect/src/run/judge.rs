//! Tries candidate rules, and works out what each that fails is waiting for.

use std::cmp::Reverse;

use ngfwd_protocols::{Field, Shape};
use ngfwd_wire::{Direction, Time};

use super::candidates::{Candidate, Wait};
use super::flow::Facts;
use super::transaction::Contents;
use super::workspace::{Match, Workspace};
use crate::counters::Counter;
use crate::engine::{Bank, Engine, HeaderMask};
use crate::matching::{Floor, Outcome, Surroundings, View, packet};
use crate::pause::Pause;
use crate::profile::Stage;
use crate::rule::{Action, Apps, Carrier, RawScope, Rule, Section, Source, Test};
use crate::{Input, Limit};

/// Alerts from one packet. Rules that drop or pass always count.
const MAX_MATCHES: usize = 256;

/// One direction of a flow at one moment.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) now: Time,
    pub(super) pause: Pause<'a>,
    pub(super) direction: Direction,
    /// `None` when bytes come to light without a packet of their own, as after a gap.
    pub(super) packet: Option<&'a Input<'a>>,
    pub(super) payload: Payload<'a>,
    /// Stream bytes sent so far, by direction.
    pub(super) sent: [u64; 2],
    /// The application protocol may yet be recognised.
    pub(super) undecided: bool,
}

/// The raw bytes that rules may look at.
#[derive(Clone, Copy, Default)]
pub(super) struct Payload<'a> {
    pub(super) packet: &'a [u8],
    /// The packet is no part of a stream, so it stands in for one.
    pub(super) alone: bool,
    pub(super) stream: Option<Stream<'a>>,
}

/// A TCP stream that has just grown.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    pub(super) window: View<'a>,
    /// Where the new bytes start.
    pub(super) fresh: u64,
    /// Where the sender began to speak after the other side last did.
    pub(super) turn: u64,
}

pub(super) struct Judge<'a> {
    pub(super) engine: &'a Engine,
    pub(super) work: &'a mut Workspace,
    pub(super) facts: &'a mut Facts,
    pub(super) scene: Scene<'a>,
}

impl<'a> Judge<'a> {
    pub(super) fn bank(&self) -> &'a Bank {
        &self.engine.banks[self.facts.crossings[self.scene.direction.index()] as usize]
    }

    pub(super) fn mask(&self) -> HeaderMask {
        self.facts.masks[self.scene.direction.index()]
    }

    /// Has this flow pay for the matcher's work. Any left unpaid would fall to the next flow.
    pub(super) fn charge(&mut self) {
        self.facts.allowance -= std::mem::take(&mut self.work.matcher.work) as i64;
    }

    /// Tries the candidates that are due, in order. A match can open a gate by setting a flowbit,
    /// and the rules that `open_gates` then adds take their places among the rest.
    pub(super) fn try_due(&mut self, contents: Option<&Contents>, open_gates: &dyn Fn(&mut Self)) {
        let (mut due, mut known) = (std::mem::take(&mut self.work.due), 0);
        loop {
            let new = &self.work.candidates.list[known..];
            if !new.is_empty() {
                known += new.len();
                due.extend(new.iter().filter(|c| c.wait == Wait::Due).map(|c| c.rule));
                due.sort_unstable_by_key(|&rule| Reverse(rule));
            }
            let Some(index) = due.pop() else { break };
            let Some(mut candidate) = self.work.candidates.get(index).copied() else { continue };
            let rule = &self.engine.rules[index as usize];
            self.work.profiler.enter(Stage::Confirm);
            let failure = self.try_rule(rule, &mut candidate, contents).err();
            self.work.profiler.leave_rule(Stage::Select, index, true, failure.is_none());
            self.charge();
            self.scene.pause.offer();
            candidate.wait = failure.unwrap_or(Wait::Settled);
            self.work.candidates.get(index).into_iter().for_each(|stored| *stored = candidate);
            if failure.is_none() {
                self.record(index, rule);
            }
            if failure.is_none() && !rule.effects.is_empty() {
                // Gates trigger their rules anew, at about a nanosecond for each.
                self.work.matcher.work += known as u64;
                open_gates(self);
                self.charge();
            }
        }
        self.work.due = due;
    }

    fn try_rule(
        &mut self,
        rule: &Rule,
        candidate: &mut Candidate,
        contents: Option<&Contents>,
    ) -> Result<(), Wait> {
        let woken = candidate.woken.take();
        if contents.is_none() && rule.reads_fields() {
            return Err(Wait::Transaction);
        }
        if !rule.directions[self.scene.direction.index()]
            || !self.admits(rule.header, rule.apps, &rule.tests)
        {
            let of_app = rule.apps != Apps::ANY
                || rule.tests.iter().any(|t| matches!(t, Test::App(_) | Test::Service { .. }));
            return Err(if self.scene.undecided && of_app && !rule.sections.is_empty() {
                Wait::Anything
            } else {
                Wait::Nothing
            });
        }
        if self.facts.allowance < 0 && !rule.sections.is_empty() {
            self.work.hit_limit(Limit::Work, self.engine);
            return Err(Wait::Anything);
        }
        self.work.counters.add(Counter::RulesTried, 1);
        let trigger = self.engine.triggers[candidate.rule as usize].as_ref();
        for (index, section) in rule.sections.iter().enumerate() {
            if candidate.done >> index & 1 != 0 {
                continue;
            }
            let trigger = trigger.filter(|trigger| trigger.section() == index);
            let floor =
                trigger.map(|trigger| Floor { op: trigger.op(), offset: candidate.first_hit });
            let woken = woken.filter(|woken| usize::from(woken.0) == index);
            let floor = woken
                .map(|(_, op, offset)| Floor { op: op.into(), offset: offset.into() })
                .or(floor);
            let (outcome, growing_end) = self.try_section(rule, section, floor, contents)?;
            match outcome {
                Outcome::Matched => candidate.done |= u64::from(!rule.has_variables) << index,
                Outcome::GaveUp => {
                    self.work.hit_limit(Limit::Backtracking, self.engine);
                    return Err(Wait::Settled);
                }
                Outcome::Failed(mut mask) => {
                    // The scan will report the trigger's next occurrence, unless it has begun.
                    if let Some((trigger, end)) = trigger.zip(growing_end)
                        && let Some(content) = trigger.content(rule)
                        && candidate.last_hit + (content.needle.len() as u64) <= end + 1
                    {
                        mask &= !(1 << trigger.op());
                    }
                    let repeats = section
                        .source
                        .field()
                        .is_some_and(|field| !matches!(field.shape(), Shape::Once | Shape::Stream));
                    return Err(match growing_end {
                        Some(_) if mask != 0 => Wait::Steps { section: index as u8, mask },
                        _ if repeats && trigger.is_none() => Wait::Field,
                        _ => Wait::Nothing,
                    });
                }
            }
        }
        Ok(())
    }

    /// Also gives the end of the buffer, if it may grow. `Err` when the buffer is not there.
    fn try_section(
        &mut self,
        rule: &Rule,
        section: &Section,
        floor: Option<Floor>,
        contents: Option<&Contents>,
    ) -> Result<(Outcome, Option<u64>), Wait> {
        let Scene { direction, packet, payload, now, pause, .. } = self.scene;
        let around = Surroundings {
            now,
            source: self.facts.ends.addresses[direction.index()],
            dce_big_endian: section.source == Source::Field(Field::DceStubData)
                && contents.is_some_and(|c| {
                    c.values(Field::DceByteOrder, direction).any(|order| order == b"big")
                }),
            learned: &self.work.shared.learned,
            lists: self.work.lists.as_deref(),
            pause,
        };
        let mut run = |view, floor| self.work.matcher.section(section, view, floor, &around);
        match section.source {
            Source::Payload => {
                let outcome = try_payload(rule.raw, payload, floor, run);
                Ok((outcome, payload.stream.map(|stream| stream.window.end())))
            }
            Source::Packet(part) => {
                let bytes =
                    packet.and_then(|packet| packet::part(packet, part)).ok_or(Wait::Nothing)?;
                Ok((run(View::whole(bytes), None), None))
            }
            Source::Field(field) if field.is_stream() => {
                let view =
                    contents.and_then(|c| c.body(field, direction)).ok_or(Wait::Anything)?.view();
                Ok((run(view, floor), (!view.complete).then(|| view.end())))
            }
            Source::Field(field) => {
                let mut outcome = Err(Wait::Field);
                for value in
                    contents.into_iter().flat_map(|contents| contents.values(field, direction))
                {
                    outcome = Ok((run(View::whole(value), None), None));
                    if !matches!(outcome, Ok((Outcome::Failed(_), _))) {
                        break;
                    }
                }
                outcome
            }
        }
    }

    fn record(&mut self, index: u32, rule: &Rule) {
        rule.effects.iter().for_each(|effect| self.apply(effect));
        let on_stream = self.facts.carrier == Carrier::Tcp
            && rule.raw != RawScope::Packet
            && !rule.sections.is_empty();
        let of_flow = |test: &Test| match test {
            Test::App(_) => rule.raw != RawScope::Packet,
            _ => *test == Test::FirstPacket,
        };
        let whole_flow = on_stream || rule.apps != Apps::ANY || rule.tests.iter().any(of_flow);
        if self.work.matches.len() < MAX_MATCHES * if rule.action == Action::Alert { 1 } else { 64 }
        {
            self.work.matches.push(Match {
                rule: index,
                direction: self.scene.direction,
                whole_flow,
            });
        } else {
            self.work.counters.add(Counter::AlertsOverflowed, 1);
            self.work.over_limit |= rule.action != Action::Alert;
        }
    }
}

/// Runs a section over each view of the payload that its rule's scope allows.
fn try_payload<'a>(
    scope: RawScope,
    payload: Payload<'a>,
    floor: Option<Floor>,
    mut run: impl FnMut(View<'a>, Option<Floor>) -> Outcome,
) -> Outcome {
    let stream = payload.stream.filter(|_| scope != RawScope::Packet);
    let anchored = stream.filter(|_| scope == RawScope::Anchored);
    let turn = anchored.filter(|stream| stream.turn >= stream.window.origin.max(1)).map(|stream| {
        let floor =
            floor.map(|floor| Floor { offset: floor.offset.saturating_sub(stream.turn), ..floor });
        (View { bytes: stream.window.from(stream.turn), ..View::default() }, floor)
    });
    let mut waiting = 0;
    for (view, floor) in stream.map(|stream| (stream.window, floor)).into_iter().chain(turn) {
        match run(view, floor) {
            Outcome::Failed(mask) => waiting |= mask,
            settled => return settled,
        }
    }
    let as_packet = match scope {
        RawScope::Packet => true,
        // Unless it is the whole turn, which has just been tried.
        RawScope::Anchored => anchored.is_none_or(|stream| {
            stream.window.end() - stream.turn != payload.packet.len() as u64
                || stream.turn < stream.window.origin
        }),
        RawScope::Stream => payload.alone,
        RawScope::StreamOnly => false,
    };
    match (as_packet && !payload.packet.is_empty()).then(|| run(View::whole(payload.packet), None))
    {
        None | Some(Outcome::Failed(_)) => Outcome::Failed(waiting),
        Some(settled) => settled,
    }
}
