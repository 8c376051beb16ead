//! Finds the rules that new bytes make worth trying, and has the judge try them.

use ngfwd_protocols::Field;

use super::candidates::{Candidate, Wait};
use super::flow::PayloadScan;
use super::growth::Growth;
use super::judge::Judge;
use super::notes::Loan;
use super::scan::{Progress, Scans};
use super::transaction::{Contents, Transaction};
use crate::Limit;
use crate::counters::Counter;
use crate::engine::{Anchors, Group, short};
use crate::matching::View;
use crate::profile::Stage;
use crate::rule::Carrier;
use ngfwd_hyperscan::ScanFailed;

impl<'a> Judge<'a> {
    /// Tries the rules about packets and raw payload, which a scout has scanned if there is a loan.
    pub(super) fn packet_rules(&mut self, scan: &mut PayloadScan, loan: Option<&Loan>) {
        let (engine, payload) = (self.engine, self.scene.payload);
        let (carrier, side) = (self.facts.carrier as usize, self.scene.direction.index());
        let bank = self.bank();
        let group = &bank.payloads[carrier][side];
        let growth = self.payload_growth();
        if let Some(growth) = growth {
            self.note_buffer(growth.new_bytes().bytes.len());
            if let Some(stream) = payload.stream {
                self.resume(&mut scan.waiting, None);
                match loan {
                    None => self.scan_stream(group, &mut scan.progress, growth.new_bytes(), true),
                    Some(loan) => self.adopt_scan(group, loan, growth.new_len()),
                }
                self.anchors(&group.anchors, growth, 0, None);
                if stream.turn != 0 {
                    self.anchors(&group.anchors, growth, stream.turn, None);
                }
            } else if self.facts.carrier == Carrier::Tcp {
                let mut progress = Progress::default();
                self.scan_stream(group, &mut progress, growth.view, true);
                self.work.scans.close(&mut progress);
            } else {
                self.scan_block(group, payload.packet, None);
            }
            if payload
                .stream
                .is_none_or(|stream| growth.view.end() - stream.turn != payload.packet.len() as u64)
            {
                // These hits are for the packet's own view, which takes no offsets from the stream.
                let (mask, candidates, end) =
                    (self.mask(), &mut self.work.candidates, growth.view.end());
                group.anchors.find(payload.packet, 0, mask, |target, _| {
                    candidates.trigger(target.rule, growth.fresh, end, true);
                });
            }
        }
        if self.facts.is_listed {
            for rule in self
                .facts
                .ends
                .addresses
                .into_iter()
                .flat_map(|address| engine.addresses.rules(address))
            {
                self.work.candidates.trigger(rule, 0, 0, false);
            }
        }
        self.try_all(None, |judge| {
            judge.open_gates(&bank.packets[carrier][side], None);
            if growth.is_some() {
                judge.open_gates(&group.gates, growth);
            }
        });
        let is_handed = |candidate: &&Candidate| candidate.wait == Wait::Transaction;
        self.work.handed.clear();
        if payload.stream.is_some() {
            self.park(&mut scan.waiting, false);
            self.work.handed.extend(scan.waiting.iter().filter(is_handed));
        } else {
            self.work.handed.extend(
                self.work.candidates.list.drain(..).filter(|candidate| is_handed(&candidate)),
            );
        }
    }

    /// Tries the rules about what is new in a transaction.
    pub(super) fn transaction_rules(&mut self, transaction: &mut Transaction) {
        let Transaction { contents, scans, waiting, .. } = transaction;
        let (bank, direction) = (self.bank(), self.scene.direction);
        let groups = |field: Field| &bank.fields[field as usize][direction.index()].groups;
        let grown = || {
            let bodies =
                contents.bodies.iter().enumerate().filter(|(_, body)| body.direction == direction);
            bodies.map(|(at, body)| {
                (at, body.field, Growth { view: body.view(), fresh: body.inspected })
            })
        };
        self.resume(&mut waiting[direction.index()], Some(contents));
        for handed in &self.work.handed {
            self.work.candidates.trigger(handed.rule, handed.first_hit, handed.last_hit, true);
        }
        for (field, value) in contents.new_values() {
            self.note_buffer(value.len());
            self.scan_value(groups(field), value);
        }
        for (at, field, growth) in grown().filter(|(_, _, growth)| growth.fresh < growth.view.end())
        {
            self.note_buffer(growth.new_bytes().bytes.len());
            self.scan_body(groups(field), &mut scans[at], growth);
        }
        self.try_all(Some(contents), |judge| {
            for group in contents.new_values().flat_map(|(field, _)| groups(field)) {
                judge.open_gates(&group.gates, None);
            }
            for (_, field, growth) in grown() {
                groups(field).iter().for_each(|group| judge.open_gates(&group.gates, Some(growth)));
            }
        });
        self.park(&mut waiting[direction.index()], true);
        contents.mark_inspected();
    }

    #[inline]
    pub(super) fn scan_value(&mut self, groups: &[Group], value: &[u8]) {
        let size = Some(short(value.len() as u64));
        for group in groups {
            self.scan_block(group, value, size);
            self.anchors(&group.anchors, Growth::whole(value), 0, size);
        }
    }

    #[inline]
    pub(super) fn scan_body(
        &mut self,
        groups: &[Group],
        progress: &mut Progress,
        growth: Growth<'_>,
    ) {
        for group in groups {
            if group.transforms.is_empty() {
                self.scan_stream(group, progress, growth.new_bytes(), false);
                self.anchors(&group.anchors, growth, 0, None);
            } else {
                self.scan_transformed(group, growth);
            }
        }
    }

    pub(super) fn payload_growth(&self) -> Option<Growth<'a>> {
        let payload = self.scene.payload;
        let packet = (!payload.packet.is_empty()).then(|| Growth::whole(payload.packet));
        payload.stream.map(|stream| Growth { view: stream.window, fresh: stream.fresh }).or(packet)
    }

    fn note_buffer(&mut self, len: usize) {
        self.work.counters.add(Counter::BufferBytes, len);
        self.facts.earn(len);
    }

    fn try_all(&mut self, contents: Option<&Contents>, open_gates: impl Fn(&mut Self)) {
        open_gates(self);
        self.charge();
        if !self.work.candidates.list.is_empty() {
            self.try_due(contents, &open_gates);
        }
    }

    /// This may go over old bytes on every packet, so only a flow that can pay for it has it done.
    fn scan_transformed(&mut self, group: &Group, growth: Growth<'_>) {
        if group.scanner_for(self.mask()).is_none() {
            return;
        }
        if self.facts.allowance < 0 {
            return self.work.hit_limit(Limit::Work, self.engine);
        }
        self.scan_block(group, growth.to_transform(&group.transforms), None);
    }

    fn scan_block(&mut self, group: &Group, bytes: &[u8], size: Option<u16>) {
        let Some(scanner) = group.scanner_for(self.mask()) else { return };
        self.work.profiler.enter(Stage::Scan);
        let (scans, pause) = (&mut self.work.scans, self.scene.pause);
        let scanned = self.work.matcher.transformed(&group.transforms, bytes, |_, bytes| {
            pause.offer_after(bytes.len());
            let scan = if group.values_recur { Scans::recurring } else { Scans::block };
            (scan(scans, scanner, bytes), bytes.len())
        });
        self.work.profiler.enter(Stage::Select);
        if let Some((result, len)) = scanned {
            self.count_scan(result, len);
            self.work.scans.trigger(scanner, self.mask(), size, true, &mut self.work.candidates);
        }
        pause.offer();
    }

    pub(super) fn scan_stream(
        &mut self,
        group: &Group,
        progress: &mut Progress,
        new: View<'_>,
        wake: bool,
    ) {
        let Some(scanner) = group.scanner_for(self.mask()) else { return };
        self.work.profiler.enter(Stage::Scan);
        let result = self.work.scans.stream(scanner, progress, new, self.scene.pause);
        self.work.profiler.enter(Stage::Select);
        self.count_scan(result, new.bytes.len());
        self.work.scans.trigger(scanner, self.mask(), None, wake, &mut self.work.candidates);
    }

    fn adopt_scan(&mut self, group: &Group, loan: &Loan, len: usize) {
        let Some(scanner) = group.scanner_for(self.mask()) else { return };
        let (result, hits) = loan.scan();
        self.count_scan(result, len);
        self.work.scans.adopt_hits(hits);
        self.work.scans.trigger(scanner, self.mask(), None, true, &mut self.work.candidates);
    }

    fn count_scan(&mut self, result: Result<(), ScanFailed>, len: usize) {
        if result.is_err() {
            self.work.hit_limit(Limit::Memory, self.engine);
        }
        self.work.counters.add(Counter::ScannedBytes, len);
    }

    fn anchors(&mut self, anchors: &Anchors, growth: Growth<'_>, anchor: u64, size: Option<u16>) {
        if anchor < growth.view.origin || growth.fresh >= anchor + Anchors::REACH {
            return;
        }
        let (mask, candidates) = (self.mask(), &mut self.work.candidates);
        anchors.find(
            growth.view.from(anchor),
            growth.fresh.saturating_sub(anchor) as usize,
            mask,
            |target, end| {
                if target.concerns(mask, size) {
                    let end = anchor + end as u64;
                    candidates.trigger(target.rule, end - u64::from(target.reach), end, true);
                }
            },
        );
    }
}
