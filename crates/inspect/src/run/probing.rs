//! Finds the rules without a literal to scan for whose other conditions hold, and searches for each.

use super::growth::Growth;
use super::judge::{Judge, Scene};
use super::pairs::Pairs;
use crate::engine::{Gate, Gates, Glance, short};
use crate::profile::Stage;
use crate::rule::{Apps, Needle};

impl Judge<'_> {
    #[inline]
    pub(super) fn open_gates(&mut self, gates: &Gates, growth: Option<Growth<'_>>) {
        if !gates.concern(self.mask()) {
            return;
        }
        let Scene { packet, direction, sent, .. } = self.scene;
        let tcp_flags =
            packet.and_then(|packet| packet.transport.get(13)).map_or(0, |&flags| flags.into());
        let glance = Glance {
            app: Apps::just(self.facts.app),
            size: packet.map_or(0, |packet| short(packet.payload.len() as u64)),
            flags: tcp_flags
                | if self.facts.has_sent[direction.index()] { 0 } else { Glance::FIRST_PACKET },
            sent: [short(sent[0]), short(sent[1])],
            flow_bits: &self.facts.marks,
        };
        let mut open = std::mem::take(&mut self.work.gates);
        gates.screen(self.mask(), &glance, |at| open.push(at));
        for at in open.drain(..) {
            self.open_gate(gates.get(at), growth);
        }
        self.work.gates = open;
    }

    fn open_gate(&mut self, gate: &Gate, growth: Option<Growth<'_>>) {
        if !self.admits(gate.header, gate.apps, &gate.tests) {
            return;
        }
        match growth.filter(|_| gate.rules.len() >= Pairs::WORTHWHILE) {
            Some(crowded) => self.open_crowded(gate, crowded),
            None => self.probe(gate.rules.iter(), growth),
        }
    }

    #[inline(never)]
    fn open_crowded(&mut self, gate: &Gate, growth: Growth<'_>) {
        let bytes = growth.view.from(growth.fresh.saturating_sub(1).max(growth.view.origin));
        let pairs = Pairs::of(bytes);
        self.work.matcher.work += bytes.len() as u64;
        let may_be_there =
            |it: &&(u32, Option<Needle>)| it.1.as_ref().is_none_or(|it| pairs.may_end(it));
        self.probe(gate.rules.iter().filter(may_be_there), Some(growth));
    }

    fn probe<'g>(
        &mut self,
        rules: impl Iterator<Item = &'g (u32, Option<Needle>)>,
        growth: Option<Growth<'_>>,
    ) {
        for &(rule, ref probe) in rules {
            let probe = probe.as_ref().zip(growth);
            self.work.profiler.enter(Stage::Confirm);
            let hit = probe.map_or(Some(0), |(needle, growth)| {
                growth.find(needle, &mut self.work.matcher.work)
            });
            self.work.profiler.leave_rule(Stage::Select, rule, false, false);
            self.scene.pause.offer_after(probe.map_or(0, |(_, growth)| growth.new_len()));
            if let Some(hit) = hit {
                self.work.candidates.trigger(
                    rule,
                    hit,
                    growth.map_or(0, |growth| growth.view.end()),
                    false,
                );
            }
        }
    }
}
