//! One worker, with packets and ports that panic on cue.

use std::cell::Cell;
use std::sync::Arc;

use ngfwd_dataplane::{Counter, Detail, Event, Options, Snapshot, Team, Tuning};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{Burst, HeapPacket, Packet, Port};

use crate::frames::{Connection, HANDSHAKE, outbound};
use crate::lab::*;

/// It panics once, when it has been used so many times.
#[derive(Default)]
pub(super) struct Fuse(pub(super) Cell<Option<u32>>);

impl Fuse {
    fn burn(&self) {
        let left = self.0.replace(self.0.get().and_then(|it| it.checked_sub(1)));
        assert_ne!(left, Some(0), "a planted bug");
    }
}

pub(super) fn is_planted(event: &Event) -> bool {
    matches!(&event.detail, Detail::Fault { cause } if cause.contains("a planted bug"))
}

/// Each look at it burns its fuse.
pub(super) struct Mine(HeapPacket, Fuse);

impl Mine {
    fn new(frame: &[u8], fuse: Option<u32>) -> Self {
        Self(HeapPacket::new(frame), Fuse(Cell::new(fuse)))
    }
}

impl Packet for Mine {
    fn frame(&self) -> &[u8] {
        self.1.burn();
        self.0.frame()
    }

    fn frame_mut(&mut self) -> &mut [u8] {
        self.0.frame_mut()
    }

    fn resize_front(&mut self, count: isize) -> bool {
        self.0.resize_front(count)
    }

    fn prefetch(&self) {}

    fn allocate(&self, frame: &[u8]) -> Option<Self> {
        Some(Self::new(frame, None))
    }
}

#[derive(Default)]
pub(super) struct Field {
    incoming: Vec<Mine>,
    pub(super) outgoing: Vec<Vec<u8>>,
    /// Each buffer that it gives burns this.
    pub(super) fuse: Fuse,
}

impl Port for Field {
    type Packet = Mine;

    fn receive(&mut self, burst: &mut Burst<Mine>) {
        burst.extend(self.incoming.drain(..));
    }

    fn transmit(&mut self, burst: &mut Burst<Mine>) {
        self.outgoing.extend(burst.drain(..).map(|it| it.0.frame().to_vec()));
    }

    fn allocate(&mut self, frame: &[u8]) -> Option<Mine> {
        self.fuse.burn();
        Some(Mine::new(frame, None))
    }
}

pub(super) fn snapshot(tables: &str) -> Arc<Snapshot> {
    let rules = engine(r#"drop tcp any any -> any any (content:"attack"; sid:1;)"#);
    Snapshot::new(&config_with(OUTBOUND, tables), rules, &[])
}

pub(super) fn team(snapshot: &Arc<Snapshot>, tuning: Tuning) -> Team<Field> {
    let ports = Vec::from_iter((0..4).map(|_| Field::default()));
    Team::with(snapshot, vec![ports], Options { tuning, ..Options::default() }).unwrap()
}

pub(super) fn port(team: &mut Team<Field>, side: usize) -> &mut Field {
    team.workers[0].port(side).unwrap()
}

pub(super) fn deliver(team: &mut Team<Field>, side: usize, frames: &[(&[u8], Option<u32>)]) {
    port(team, side).incoming.extend(frames.iter().map(|&(frame, fuse)| Mine::new(frame, fuse)));
}

/// Returns all that leaves on the other side.
pub(super) fn play(
    team: &mut Team<Field>,
    side: usize,
    frames: &[(&[u8], Option<u32>)],
) -> Vec<Vec<u8>> {
    deliver(team, side, frames);
    while team.workers[0].poll(START) {}
    std::mem::take(&mut port(team, 1 - side).outgoing)
}

/// Returns how many of the frames cross.
pub(super) fn offer(team: &mut Team<Field>, side: usize, frames: &[(&[u8], Option<u32>)]) -> usize {
    let sent = play(team, side, frames);
    frames.iter().filter(|it| sent.iter().any(|sent| sent == it.0)).count()
}

pub(super) fn connect(team: &mut Team<Field>, source_port: u16) -> Connection {
    let mut connection = Connection::new(outbound(TCP, source_port)[0]);
    for (side, frame) in connection.script(HANDSHAKE) {
        assert_eq!(offer(team, side, &[(&frame, None)]), 1);
    }
    connection
}

#[track_caller]
pub(super) fn assert_accounted_after_one_fault(team: &Team<Field>) {
    let totals = team.counters.totals();
    let [faults, waiting] = [Counter::Faults, Counter::Backlog].map(|it| totals.get(it));
    assert_eq!((faults, waiting, totals.unaccounted()), (1, 0, 0));
}
