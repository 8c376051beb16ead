//! Takes a flow from one engine to another.
//!
//! An unchanged rule has the same trigger in both, so what it was waiting for needs only a new
//! number, and its hits in the bytes that are scanned again are old news. Only new and changed
//! rules act on those: they become the flow's backlog, which is tried at its next packet.

use ngfwd_protocols::Field;
use ngfwd_wire::Direction;

use super::candidates::{Candidate, MAX_WAITING, Wait};
use super::core::{Core, Moment};
use super::flow::{Flow, PayloadScan};
use super::growth::Growth;
use super::judge::{Judge, Payload, Scene};
use super::scan::Progress;
use super::tcp::Side;
use super::transaction::Transaction;
use crate::Limit;
use crate::engine::{Heir, Succession};
use crate::matching::View;
use crate::profile::Stage;
use crate::rule::Carrier;

/// No literal that is scanned for is longer.
const OVERLAP: u64 = 256;
/// Set in a flow's generation, so that one comparison for each packet finds a backlog too.
const BACKLOG: u64 = 1;

impl Core {
    #[inline]
    pub(super) fn migrate(&mut self, flow: &mut Flow) {
        if flow.facts.generation & !BACKLOG != self.engine.generation {
            self.adopt(flow);
        }
    }

    /// Migrates the flow if need be, and tries its backlog. The caller decides on the matches.
    #[cold]
    pub(super) fn catch_up(&mut self, flow: &mut Flow, moment: Moment<'_>) {
        self.migrate(flow);
        let Flow { facts, sides, transactions, .. } = flow;
        if facts.generation & BACKLOG == 0 {
            return;
        }
        facts.generation &= !BACKLOG;
        for direction in Direction::BOTH {
            let scene = still_scene(sides, direction, moment);
            let mut judge = Judge { engine: &self.engine, work: &mut self.work, facts, scene };
            transactions.open.iter_mut().for_each(|transaction| judge.try_backlog(transaction));
        }
    }

    #[cold]
    fn adopt(&mut self, flow: &mut Flow) {
        let Flow { facts, sides, payloads, transactions, .. } = flow;
        let (engine, work) = (&*self.engine, &mut self.work);
        let generations = [facts.generation & !BACKLOG, engine.generation];
        let succession = self.succession.as_deref().filter(|it| it.generations == generations);
        facts.migrate(engine, succession, &mut work.buffers);
        sides.iter_mut().for_each(|side| side.stream.set_limit(engine.settings.stream_depth));
        for direction in Direction::BOTH {
            let scene = still_scene(sides, direction, Moment::unbroken(facts.began));
            let mut judge = Judge { engine, work, facts, scene };
            let side = direction.index();
            judge.adopt_payload(&mut payloads[side], &sides[side], succession);
            for transaction in &mut transactions.open {
                judge.adopt_transaction(transaction, succession);
            }
        }
        // No packet is being judged, so these would fall to another flow's.
        (work.matcher.work, work.over_limit) = (0, false);
        work.profiler.enter(Stage::Outside);
    }
}

/// One direction with no packet and no new bytes.
fn still_scene<'a>(
    sides: &'a [Side; 2],
    direction: Direction,
    Moment { now, pause }: Moment<'a>,
) -> Scene<'a> {
    let side = &sides[direction.index()];
    let end = side.stream.window.end();
    let payload = Payload { stream: (end != 0).then(|| side.grown(end)), ..Payload::default() };
    let sent = sides.each_ref().map(|side| side.stream.sent());
    Scene { now, pause, direction, packet: None, payload, sent, undecided: false }
}

/// Takes the last bytes as new, which is enough to find a literal that later ones complete.
fn tail(view: View<'_>) -> Growth<'_> {
    Growth { view, fresh: view.end().saturating_sub(OVERLAP).max(view.origin) }
}

/// Gives the rules their new numbers. One that has changed is to `restart`, unless it is settled.
fn renumber(
    waiting: &mut Vec<Candidate>,
    succession: Option<&Succession>,
    restart: impl Fn(Candidate) -> Candidate,
) {
    waiting.retain_mut(|candidate| {
        let heir = succession.and_then(|it| it.heirs[candidate.rule as usize]);
        let Some(Heir { rule, is_unchanged }) = heir else { return false };
        candidate.rule = rule;
        if !is_unchanged && candidate.wait != Wait::Settled {
            *candidate = restart(Candidate { done: 0, woken: None, ..*candidate });
        }
        true
    });
}

impl Judge<'_> {
    fn adopt_payload(&mut self, scan: &mut PayloadScan, side: &Side, by: Option<&Succession>) {
        renumber(&mut scan.waiting, by, |candidate| match candidate.wait {
            Wait::Transaction => candidate,
            _ => Candidate { wait: Wait::Anything, ..candidate },
        });
        // Dropped rather than closed: it is of no use as a spare for this engine's databases.
        scan.progress = Progress::default();
        if let Some(stream) = self.scene.payload.stream
            && !side.stream.is_stopped()
        {
            let group = &self.bank().payloads[Carrier::Tcp as usize][self.scene.direction.index()];
            self.scan_stream(group, &mut scan.progress, tail(stream.window).new_bytes(), false);
            self.work.candidates.list.clear();
        }
    }

    fn adopt_transaction(&mut self, transaction: &mut Transaction, by: Option<&Succession>) {
        let Transaction { contents, scans, waiting, .. } = transaction;
        let (bank, direction) = (self.bank(), self.scene.direction);
        let groups = |field: Field| &bank.fields[field as usize][direction.index()].groups;
        let waiting = &mut waiting[direction.index()];
        renumber(waiting, by, |candidate| Candidate { wait: Wait::Due, first_hit: 0, ..candidate });

        let news = by.filter(|succession| succession.has_new_readers);
        let bodies = contents.bodies.iter().zip(scans);
        for (body, progress) in bodies.filter(|(body, _)| body.direction == direction) {
            let (view, groups) = (body.view(), groups(body.field));
            let growth =
                if news.is_some() { Growth { view, fresh: view.origin } } else { tail(view) };
            *progress = Progress::default();
            self.scan_body(groups, progress, growth);
            if news.is_some() {
                groups.iter().for_each(|group| self.open_gates(&group.gates, Some(growth)));
            }
        }
        if let Some(succession) = news {
            for (field, _, value) in contents.all().filter(|value| value.1 == direction) {
                self.scan_value(groups(field), value);
                groups(field).iter().for_each(|group| self.open_gates(&group.gates, None));
            }
            self.enlist(waiting, succession);
        }
        self.work.candidates.list.clear();
        if waiting.iter().any(|candidate| candidate.wait == Wait::Due) {
            self.facts.generation |= BACKLOG;
        }
    }

    /// Has the new rules among those just triggered wait for the next packet.
    fn enlist(&mut self, waiting: &mut Vec<Candidate>, succession: &Succession) {
        let triggered = self.work.candidates.list.iter();
        for new in triggered.filter(|candidate| succession.is_new[candidate.rule as usize]) {
            if let Some(known) = waiting.iter_mut().find(|known| known.rule == new.rule) {
                known.last_hit = known.last_hit.max(new.last_hit);
            } else if waiting.len() < MAX_WAITING {
                waiting.push(*new);
            } else {
                return self.work.counters.add(Limit::Work, 1);
            }
        }
    }

    fn try_backlog(&mut self, transaction: &mut Transaction) {
        let earlier = self.work.matches.len();
        let waiting = &mut transaction.waiting[self.scene.direction.index()];
        waiting.drain(..).for_each(|candidate| self.work.candidates.insert(candidate));
        self.try_due(Some(&transaction.contents), &|_| {});
        self.park(waiting, true);
        self.work.journal.note_matches(transaction, &self.work.matches[earlier..]);
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::sync::Arc;

    use ngfwd_wire::Time;

    use super::*;
    use crate::*;

    struct Silence;

    impl Report for Silence {
        fn alert(&mut self, alert: Alert<'_>) {
            panic!("{alert:?}");
        }
    }

    #[test]
    fn the_old_databases_are_freed_when_the_last_flow_has_moved() {
        let file = tempfile::NamedTempFile::with_suffix(".rules").unwrap();
        let rules = r#"alert tcp any any -> any any (content:"raw needle"; sid:1;)
            alert http any any -> any any (http.request_body; content:"body needle"; sid:2;)"#;
        std::fs::write(&file, rules).unwrap();
        let options = RuleOptions { paths: vec![file.path().into()], ..RuleOptions::default() };
        let load = || RuleSet::load(&options).unwrap();
        let first = Engine::compile(load(), Settings::default()).unwrap();
        let second = Engine::compile_after(load(), Settings::default(), &first).unwrap();
        let packet = Input {
            now: Time::from_secs(1),
            direction: Direction::ToServer,
            established: true,
            reassembled: false,
            source: Ipv4Addr::new(10, 0, 0, 2).into(),
            destination: Ipv4Addr::new(198, 51, 100, 7).into(),
            ports: [40000, 80],
            protocol: 6,
            network: &[],
            transport: &[0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0x50, 0x10, 0, 0, 0, 0, 0, 0],
            payload: b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nbody nee",
        };
        let mut old = Inspector::new(Arc::clone(&first)).unwrap();
        let [mut open, mut ended] = <[FlowState; 2]>::default();
        old.inspect(&mut open, &packet, &mut Silence);
        old.inspect(&mut ended, &packet, &mut Silence);
        old.end(&mut ended, packet.now, &mut Silence);

        let succession = Succession::new(&first, &second);
        let mut new = Inspector::new(second).unwrap().succeeding(succession);
        new.inherit(&mut old);
        let engine = Arc::downgrade(&first);
        let databases = Vec::from_iter(first.databases.iter().map(Arc::downgrade));
        let alive = || databases.iter().filter(|database| database.strong_count() != 0).count();
        drop((first, old));
        assert_eq!((engine.strong_count(), alive()), (0, 2));
        new.migrate(&mut open);
        assert_eq!(alive(), 0);
    }
}
