//! Keeps many connections going. A server knows its script by its own address, since a device may
//! change anything about the client's.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use ngfwd_tcp::Outgoing;
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{BURST, Datagram, Frame, Port, Time, Tuple};
use slab::Slab;

use super::end::{CHUNK, End, Stage, Status};
use super::script::{CLIENT, SERVER};
use super::{Credentials, Script, Tally};
use crate::addresses::{HOSTS, SERVERS};
use crate::{Rig, esp};

const PLANTING_PAUSE: Duration = Duration::from_millis(50);
/// The last server has the planted script.
const PLANTED_HOST: u32 = HOSTS - 1;
const CLIENT_PORTS: u64 = 64_000;
const SEGMENT_SIZE: u16 = 1460;
/// No timer is set further ahead, which bounds how many outdated ones there are.
const FURTHEST: Duration = Duration::from_millis(250);
const TURNS: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Load<'a> {
    /// Taken in turn.
    pub(crate) scripts: &'a [Script],
    /// Played now and then, beside the others.
    pub(crate) planted: Option<&'a Script>,
    pub(crate) clients: Ipv4Addr,
    pub(crate) tls: Option<&'a Credentials>,
    /// The most that are busy at once, that open in a second, and that open at all.
    pub(crate) concurrency: usize,
    pub(crate) rate: f64,
    pub(crate) total: u64,
    /// Each waits after its first transaction, until all are [resumed](Crowd::resume).
    pub(crate) waits: bool,
}

struct Slot<'a> {
    end: End<'a>,
    status: Status,
    due: Option<Time>,
    is_listed: bool,
}

/// The ends, apart from the ports.
struct Ends<'a> {
    load: Load<'a>,
    stage: Stage<'a>,
    slots: Slab<Slot<'a>>,
    /// By what each receives.
    index: HashMap<Tuple, usize, ahash::RandomState>,
    ready: std::collections::VecDeque<usize>,
    timers: BinaryHeap<Reverse<(Time, usize)>>,
    busy: usize,
    waiting: Vec<usize>,
}

pub(crate) struct Crowd<'a, T: Port> {
    rig: &'a mut Rig<T>,
    ends: Ends<'a>,
    /// Counts the connections of all crowds, so that no device sees the same addresses again soon.
    serial: &'a mut u64,
    opened: u64,
    next_opening: Time,
    next_planting: Time,
    frame: Vec<u8>,
}

impl<'a, T: Port> Crowd<'a, T> {
    pub(crate) fn new(rig: &'a mut Rig<T>, load: Load<'a>, serial: &'a mut u64) -> Result<Self> {
        let overhead = rig.sides[CLIENT].tunnel.as_ref().map_or(0, |_| esp::OVERHEAD as u16);
        let (now, (pool, tally)) = (rig.now()?, Default::default());
        let (buffer, segment_size) = (Box::new([0; CHUNK]), SEGMENT_SIZE - overhead);
        let stage = Stage { now, pool, buffer, tally, tls: load.tls, segment_size };
        let (slots, ready, timers, waiting) = Default::default();
        let index = HashMap::with_hasher(ahash::RandomState::with_seeds(1, 2, 3, 4));
        let ends = Ends { load, stage, slots, index, ready, timers, busy: 0, waiting };
        Ok(Self {
            rig,
            ends,
            serial,
            opened: 0,
            next_opening: now,
            next_planting: now,
            frame: Vec::new(),
        })
    }

    pub(crate) fn tally(&mut self) -> &mut Tally {
        &mut self.ends.stage.tally
    }

    pub(crate) fn waiting(&self) -> usize {
        self.ends.waiting.len()
    }

    /// Opens no more, and leaves those that wait idle for `time`.
    pub(crate) fn pause(&mut self, time: Duration) -> Result<()> {
        self.ends.load.total = self.opened;
        let spent = self.run(time, |_| false)?;
        self.rig.idle(time.saturating_sub(spent))
    }

    /// Those that wait go on, a few at a time.
    pub(crate) fn resume(&mut self) {
        self.ends.load.waits = false;
    }

    /// Runs for `time`, or until all are over or waiting, or `is_enough`. Returns how long that was.
    pub(crate) fn run(
        &mut self,
        time: Duration,
        is_enough: impl Fn(&Tally) -> bool,
    ) -> Result<Duration> {
        let start = self.rig.now()?;
        loop {
            let now = self.rig.now()?;
            self.ends.stage.now = now;
            let Ends { load, busy, waiting, stage, .. } = &self.ends;
            let is_over =
                self.opened >= load.total && *busy == 0 && (load.waits || waiting.is_empty());
            if now >= start + time || is_over && load.planted.is_none() || is_enough(&stage.tally) {
                return Ok(now.since(start));
            }
            for (side, port) in self.rig.sides.iter_mut().enumerate() {
                (0..8).find(|_| port.receive(|frame| _ = self.ends.take(side, frame)) < BURST);
            }
            self.open_more(now);
            self.ends.ring_timers(now);
            for _ in 0..TURNS {
                let Some(at) = self.ends.ready.pop_front() else { break };
                self.ends.stage.now = self.rig.now()?;
                self.take_turn(at);
            }
            self.rig.sides.iter_mut().for_each(|side| side.flush());
        }
    }

    /// Resets all that are open, and waits for the device to fall silent.
    pub(crate) fn close(mut self, settling: Duration) -> Result<()> {
        for (count, at) in
            Vec::from_iter(self.ends.slots.iter().map(|it| it.0)).into_iter().enumerate()
        {
            self.ends.slots[at].end.abort(&mut self.ends.stage.pool);
            self.transmit(at);
            if count % BURST == 0 {
                self.rig.idle(Duration::from_micros(100))?;
            }
        }
        self.rig.idle(settling)
    }

    fn open_more(&mut self, now: Time) {
        let load = self.ends.load;
        while self.ends.busy < load.concurrency && now >= self.next_opening {
            if let Some(at) = self.ends.waiting.pop_if(|_| !load.waits) {
                self.ends.resume(at);
                continue;
            } else if self.opened >= load.total {
                break;
            }
            let hosts = PLANTED_HOST as usize / load.scripts.len() * load.scripts.len();
            self.open((self.opened % hosts as u64) as u32);
            (self.opened, self.ends.busy) = (self.opened + 1, self.ends.busy + 1);
            // Time that was lost is not made up for.
            let behind = Time::from_nanos(now.nanos().saturating_sub(1_000_000));
            self.next_opening =
                self.next_opening.max(behind) + Duration::from_secs_f64(load.rate.recip());
        }
        if load.planted.is_some() && now >= self.next_planting {
            self.next_planting = now + PLANTING_PAUSE;
            self.open(PLANTED_HOST);
        }
    }

    fn open(&mut self, host: u32) {
        let Some(script) = self.ends.script_at(host) else { return };
        let (load, hosts) = (&self.ends.load, u64::from(HOSTS));
        *self.serial += 1;
        // By an odd step, so that clients and servers do not advance together.
        let (client, port) = (*self.serial * 2741 % hosts, *self.serial / hosts % CLIENT_PORTS);
        let tuple = Tuple {
            addresses: [load.clients.to_bits() + client as u32, SERVERS.to_bits() + host]
                .map(u128::from),
            ports: [1024 + port as u16, load.tls.map_or(script.0.port, |_| 443)],
            protocol: TCP,
            ipv6: false,
        };
        let mut end = End::new(CLIENT, tuple, script, self.ends.stage.now);
        end.is_to_wait = load.waits;
        self.ends.insert(end);
    }

    fn take_turn(&mut self, at: usize) {
        let Some(slot) = self.ends.slots.get_mut(at) else { return };
        slot.is_listed = false;
        let status = slot.end.advance(&mut self.ends.stage);
        let due = self.transmit(at);
        self.ends.settle(at, status, due);
    }

    fn transmit(&mut self, at: usize) -> Option<Time> {
        let (end, frame) = (&mut self.ends.slots[at].end, &mut self.frame);
        let (side, tuple) = (&mut self.rig.sides[end.side], end.tuple);
        let link = side.link();
        end.transmit(&mut self.ends.stage, &mut |segment| {
            let Outgoing { sequence, acknowledgement, flags, window, options, payload } = *segment;
            let header = Transport::Tcp { sequence, acknowledgement, flags, window, options };
            build::frame_of(frame, &link, (&tuple, 0), header, &payload);
            side.queue(frame)
        })
    }
}

impl<'a> Ends<'a> {
    fn script_at(&self, host: u32) -> Option<(&'a Script, Option<usize>)> {
        let place = host as usize % self.load.scripts.len();
        match host {
            PLANTED_HOST => Some((self.load.planted?, None)),
            _ => Some((&self.load.scripts[place], Some(place))),
        }
    }

    fn insert(&mut self, end: End<'a>) -> usize {
        let key = end.tuple.reverse();
        let at = self.slots.insert(Slot { end, status: Status::Busy, due: None, is_listed: false });
        self.index.insert(key, at);
        self.list(at);
        at
    }

    fn list(&mut self, at: usize) {
        if !std::mem::replace(&mut self.slots[at].is_listed, true) {
            self.ready.push_back(at);
        }
    }

    fn resume(&mut self, at: usize) {
        let slot = &mut self.slots[at];
        slot.end.resume(self.stage.now);
        (slot.status, self.busy) = (Status::Busy, self.busy + 1);
        self.list(at);
    }

    #[inline]
    fn take(&mut self, side: usize, frame: &[u8]) -> Option<()> {
        let Ok(Frame::Ip(layout)) = &ngfwd_wire::parse(frame) else { return None };
        let (datagram, tuple) = (Datagram { frame, layout }, &layout.tuple);
        let header = datagram.tcp()?;
        self.stage.tally.ip_bytes += datagram.ip_packet().len() as u64;
        let at = match self.index.get(tuple) {
            Some(&at) => at,
            None if side == SERVER && header.flags() & (SYN | ACK) == SYN => {
                let script =
                    self.script_at((tuple.addresses[1] as u32).checked_sub(SERVERS.to_bits())?)?;
                self.insert(End::new(SERVER, tuple.reverse(), script, self.stage.now))
            }
            None => return None,
        };
        self.slots[at].end.receive(&header, datagram.payload(), &mut self.stage);
        self.list(at);
        Some(())
    }

    fn ring_timers(&mut self, now: Time) {
        while let Some(&Reverse((due, at))) = self.timers.peek().filter(|next| next.0.0 <= now) {
            self.timers.pop();
            if self
                .slots
                .get_mut(at)
                .is_some_and(|slot| slot.due.take_if(|it| *it == due).is_some())
            {
                self.list(at);
            }
        }
    }

    /// After an end's turn.
    fn settle(&mut self, at: usize, status: Status, due: Option<Time>) {
        let (slot, tally) = (&mut self.slots[at], &mut self.stage.tally);
        let was = std::mem::replace(&mut slot.status, status);
        if let Some(place) = slot.end.place.filter(|_| slot.end.side == CLIENT && was != status) {
            match was {
                Status::Waiting => self.waiting.retain(|&other| other != at),
                _ => self.busy -= 1,
            }
            match status {
                Status::Waiting => self.waiting.push(at),
                Status::Done => tally.completed += 1,
                _ => (tally.failed, _) = (tally.failed + 1, tally.failed_scripts.insert(place)),
            }
        }
        if matches!(status, Status::Done | Status::Failed) {
            self.index.remove(&self.slots.remove(at).end.tuple.reverse());
        } else if let Some(due) = due.map(|due| due.min(self.stage.now + FURTHEST))
            && slot.due.is_none_or(|set| due < set)
        {
            slot.due = Some(due);
            self.timers.push(Reverse((due, at)));
        }
    }
}
