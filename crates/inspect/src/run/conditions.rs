//! A rule's tests on the packet and flow, and its effects on their state.

use super::judge::Judge;
use crate::counters::Counter;
use crate::matching::{packet, snort};
use crate::rule::{Apps, Carrier, Change, Effect, IntChange, IntOperand, Test};

impl Judge<'_> {
    pub(super) fn admits(&self, header: u32, apps: Apps, tests: &[Test]) -> bool {
        apps.contains(self.facts.app)
            && self.fits(header)
            && tests.iter().all(|test| self.holds(test))
    }

    pub(super) fn fits(&self, header: u32) -> bool {
        self.engine.headers.matches(
            header,
            self.mask(),
            self.facts.carrier,
            &self.facts.ends(self.scene.direction),
        )
    }

    fn holds(&self, test: &Test) -> bool {
        let (facts, scene) = (&*self.facts, &self.scene);
        match *test {
            // Data on a SYN reaches the server like any other, so it must meet the same rules.
            Test::Established(true) => {
                scene.packet.is_none_or(|p| p.established) || scene.payload.stream.is_some()
            }
            Test::Established(false) => scene.packet.is_some_and(|p| !p.established),
            Test::FirstPacket => scene.packet.is_some() && !facts.has_sent[scene.direction.index()],
            Test::Reassembled(wanted) => scene.packet.is_some_and(|p| p.reassembled) == wanted,
            Test::Number(what, bounds) => scene.packet.is_some_and(|p| {
                packet::measure(p, what).is_some_and(|value| bounds.admits(value))
            }),
            Test::Bits { of, bits, ignored, mode } => {
                scene.packet.is_some_and(|p| packet::bits_hold(p, of, bits, ignored, mode))
            }
            Test::IpOption(kind) => scene.packet.is_some_and(|p| packet::has_ip_option(p, kind)),
            Test::SameAddresses => facts.ends.addresses[0] == facts.ends.addresses[1],
            Test::Age(bounds) => bounds.admits(scene.now.since(facts.began).as_secs()),
            Test::StreamSize { sides, both, bounds } => {
                // The SYN takes a sequence number too.
                let mut each = (0..2)
                    .filter(|&side| sides[side])
                    .map(|side| bounds.admits(scene.sent[side] + 1));
                facts.carrier == Carrier::Tcp
                    && if both { each.all(|holds| holds) } else { each.any(|holds| holds) }
            }
            Test::App(apps) => !scene.undecided && apps.contains(facts.app),
            Test::NotOpeningHttp => !scene.payload.stream.is_some_and(|stream| {
                scene.undecided
                    && stream.window.origin == 0
                    && snort::opens_like_http(stream.window.bytes)
            }),
            Test::Service { header, .. } if facts.app.is_none() => self.fits(header),
            Test::Service { apps, .. } => apps.contains(facts.app),
            Test::FlowBits { ref bits, all: true, set } => {
                bits.iter().all(|&bit| facts.bit(bit) == set)
            }
            Test::FlowBits { ref bits, all: false, set } => {
                bits.iter().any(|&bit| facts.bit(bit) == set)
            }
            Test::FlowIntIsSet { int, set } => facts.int(int, self.engine).is_some() == set,
            Test::FlowInt { int, test, negated, value } => {
                let both = facts.int(int, self.engine).zip(self.int_value(value));
                both.is_some_and(|(left, right)| test.holds(left.into(), right.into()) != negated)
            }
            Test::HostBit { name, track, set } => {
                (self
                    .work
                    .shared
                    .host_bits
                    .get((name, facts.key(track, scene.direction)), scene.now)
                    != 0)
                    == set
            }
        }
    }

    pub(super) fn apply(&mut self, effect: &Effect) {
        match *effect {
            Effect::FlowBit { bit, change } => {
                let value = changed(self.facts.bit(bit), change);
                self.facts.set_bit(bit, value, &mut self.work.buffers);
            }
            Effect::FlowInt { int, op, value } => {
                let (old, value) = (
                    self.facts.int(int, self.engine).unwrap_or(0),
                    self.int_value(value).unwrap_or(0),
                );
                let new = match op {
                    IntChange::Assign => value,
                    IntChange::Add => old.wrapping_add(value),
                    IntChange::Subtract => old.wrapping_sub(value),
                };
                self.facts.set_int(int, new, self.engine, &mut self.work.buffers);
            }
            Effect::HostBit { name, track, change, seconds } => {
                let key = (name, self.facts.key(track, self.scene.direction));
                let stored = self.work.shared.host_bits.update(key, self.scene.now, |slot| {
                    slot.restart(changed(slot.count != 0, change).into(), seconds)
                });
                self.work.counters.add(Counter::SharedTableFull, stored.is_none().into());
            }
            // Part of the verdict.
            Effect::Bypass => {}
        }
    }

    fn int_value(&self, operand: IntOperand) -> Option<u32> {
        match operand {
            IntOperand::Fixed(value) => Some(value),
            IntOperand::Int(int) => self.facts.int(int, self.engine),
        }
    }
}

fn changed(old: bool, change: Change) -> bool {
    change == Change::Set || change == Change::Toggle && !old
}
