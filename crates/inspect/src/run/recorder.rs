//! The sink of a parser that reads ahead. It answers as a `Pass` will when the tape is played.

use std::collections::VecDeque;

use ngfwd_protocols::{Announcement, Field, Limit, Protocol, Shape, Sink, Tx};
use ngfwd_wire::Direction;
use smallvec::SmallVec;

use super::tape::{Call, Tape};
use super::transaction::{MAX_OPEN, Transactions};
use crate::profile::{Profiler, Stage};

/// How long each of a transaction's open bodies is.
type Bodies = SmallVec<[(Field, Direction, u64); 4]>;

/// As much of a flow's transactions as a sink's answers depend on.
#[derive(Default)]
pub(super) struct Outline {
    /// By direction and field.
    wanted: [Vec<bool>; 2],
    /// The oldest first.
    open: VecDeque<(Tx, Bodies)>,
    next_id: u32,
}

impl Outline {
    pub(super) fn draw(
        &mut self,
        transactions: &Transactions,
        wants: impl Fn(Direction, Field) -> bool,
    ) {
        for direction in Direction::BOTH {
            let wanted = &mut self.wanted[direction.index()];
            wanted.resize(Field::ALL.len(), false);
            Field::ALL.into_iter().for_each(|it| wanted[it as usize] = wants(direction, it));
        }
        self.open.clear();
        self.open.extend(transactions.open.iter().map(|transaction| {
            let bodies = transaction.contents.bodies.iter();
            (Tx(transaction.id), bodies.map(|it| (it.field, it.direction, it.len())).collect())
        }));
        self.next_id = transactions.next_id;
    }

    fn position(&self, tx: Tx) -> Option<usize> {
        self.open.iter().rposition(|open| open.0 == tx)
    }

    fn bodies(&mut self, tx: Tx) -> Option<&mut Bodies> {
        self.position(tx).map(|at| &mut self.open[at].1)
    }
}

pub(super) struct Recorder<'a> {
    pub(super) direction: Direction,
    pub(super) body_depth: u64,
    pub(super) outline: &'a mut Outline,
    pub(super) tape: &'a mut Tape,
    pub(super) profiler: &'a mut Profiler,
}

impl Recorder<'_> {
    fn forget_bodies(&mut self, tx: Tx, which: impl Fn(Field) -> bool) {
        if let Some(bodies) = self.outline.bodies(tx) {
            bodies.retain(|&mut (field, way, _)| way != self.direction || !which(field));
        }
    }
}

impl Sink for Recorder<'_> {
    fn recognised(&mut self, protocol: Protocol) {
        self.tape.push(Call::Recognised(protocol));
    }

    fn wants(&self, field: Field) -> bool {
        self.outline.wanted[self.direction.index()][field as usize]
    }

    fn begin(&mut self) -> Tx {
        self.tape.push(Call::Begin);
        let Outline { open, next_id, .. } = self.outline;
        if open.len() >= MAX_OPEN {
            open.pop_front();
        }
        let tx = Tx(std::mem::replace(next_id, next_id.wrapping_add(1)));
        open.push_back((tx, Bodies::new()));
        tx
    }

    fn field(&mut self, tx: Tx, field: Field, value: &[u8]) {
        if self.wants(field) {
            self.tape.push_with(value, |value| Call::Field(tx, field, value));
        }
    }

    fn stream(&mut self, tx: Tx, field: Field, piece: &[u8]) -> bool {
        if !self.wants(field) {
            return false;
        }
        self.tape.push_with(piece, |piece| Call::Stream(tx, field, piece));
        let Some(bodies) = self.outline.bodies(tx) else { return false };
        let at = bodies.iter().position(|body| (body.0, body.1) == (field, self.direction));
        let at = at.unwrap_or_else(|| {
            bodies.push((field, self.direction, 0));
            bodies.len() - 1
        });
        let len = bodies[at].2 + piece.len() as u64;
        bodies[at].2 = len.min(self.body_depth);
        len <= self.body_depth
    }

    fn skipped(&mut self, bytes: usize) {
        self.tape.push(Call::Skipped(bytes));
    }

    fn end_file(&mut self, tx: Tx) {
        self.tape.push(Call::EndFile(tx));
        self.forget_bodies(tx, |field| field.shape() == Shape::FileStream);
    }

    fn end_message(&mut self, tx: Tx) {
        self.tape.push(Call::EndMessage(tx));
        self.forget_bodies(tx, |_| true);
    }

    fn end(&mut self, tx: Tx) {
        self.tape.push(Call::End(tx));
        if let Some(at) = self.outline.position(tx) {
            self.outline.open.remove(at);
        }
    }

    fn limit(&mut self, limit: Limit, bytes: usize) {
        self.tape.push(Call::Limit(limit, bytes));
    }

    fn decompressing(&mut self, begins: bool) {
        self.profiler.enter(if begins { Stage::Decompress } else { Stage::Parse });
    }

    fn announce(&mut self, Announcement { active, address, port, note }: Announcement<'_>) {
        self.tape.push_with(note, |note| Call::Announce { active, address, port, note });
    }
}
