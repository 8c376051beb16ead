//! Next hops that are being resolved, and the items that wait for them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use ngfwd_wire::DropReason::{self, NeighbourQueueFull, NeighbourUnreachable, Shutdown};
use ngfwd_wire::{Mac, Time};

use super::{Hop, MAX_AWAITING, Outlet, SOLICITATIONS};

const MAX_PER_HOP: usize = 128;
/// Gateways may exceed it.
const MAX_HOPS: usize = 8192;
const RETRANSMIT: Duration = Duration::from_secs(1);
/// Seconds for which a failure is remembered.
const REMEMBERED: u8 = 3;
const TIMERS_PER_TICK: usize = 128;
/// Each port starts 500 resolutions a second, and 250 at once. Gateways are not counted.
const SPACING: Duration = Duration::from_millis(2);
const BURST: Duration = Duration::from_millis(500);

struct Resolution<T> {
    /// Tells it from earlier resolutions of the same hop.
    serial: u64,
    gateway: bool,
    /// In seconds. From `SOLICITATIONS` on, it has failed.
    age: u8,
    items: Vec<T>,
}

pub(super) struct Pending<T> {
    hops: HashMap<Hop, Resolution<T>>,
    /// In order of time, since all wait equally long. Those of ended resolutions stay until due.
    timers: VecDeque<(Time, Hop, u64)>,
    /// By serial, the hops other than gateways that have items.
    displaceable: BTreeMap<u64, Hop>,
    /// By port, the time up to which its allowance of resolutions is spent.
    spent: Box<[Time]>,
    items: usize,
    serial: u64,
}

impl<T> Pending<T> {
    pub(super) fn new(ports: usize) -> Self {
        Self {
            hops: HashMap::new(),
            timers: VecDeque::new(),
            displaceable: BTreeMap::new(),
            spent: vec![Time::default(); ports].into(),
            items: 0,
            serial: 0,
        }
    }

    pub(super) fn contains(&self, hop: Hop) -> bool {
        self.hops.contains_key(&hop)
    }

    /// Starts a resolution, or a gateway's anew. If so, the caller sends the first solicitation.
    pub(super) fn start(&mut self, hop: Hop, gateway: bool, now: Time) -> bool {
        if !gateway {
            let Some(spent) = self.spent.get_mut(usize::from(hop.port)) else { return false };
            if spent.since(now) >= BURST || self.timers.len() >= MAX_HOPS {
                return false;
            }
            *spent = now.max(*spent) + SPACING;
        }
        self.serial += 1;
        let items = self.hops.remove(&hop).map(|earlier| earlier.items).unwrap_or_default();
        self.hops.insert(hop, Resolution { serial: self.serial, gateway, age: 0, items });
        self.timers.push_back((now + RETRANSMIT, hop, self.serial));
        true
    }

    /// Fails the item if no resolution of its hop was started.
    pub(super) fn hold(&mut self, hop: Hop, item: T, out: &mut impl Outlet<T>) {
        match self.hops.get(&hop) {
            Some(it) if it.age >= SOLICITATIONS => return out.failed(item, NeighbourUnreachable),
            Some(it) if it.items.len() < MAX_PER_HOP => {}
            _ => return out.failed(item, NeighbourQueueFull),
        }
        // A live neighbour answers at once, so the longest wait is the least likely to end well.
        if self.items >= MAX_AWAITING
            && let Some(&oldest) = self.displaceable.values().find(|&&other| other != hop)
        {
            self.fail(oldest, NeighbourQueueFull, out);
        }
        let Some(resolution) = self.hops.get_mut(&hop).filter(|_| self.items < MAX_AWAITING) else {
            return out.failed(item, NeighbourQueueFull);
        };
        if !resolution.gateway {
            self.displaceable.insert(resolution.serial, hop);
        }
        resolution.items.push(item);
        self.items += 1;
    }

    pub(super) fn resolve(&mut self, hop: Hop, mac: Mac, out: &mut impl Outlet<T>) {
        self.take_items(hop).into_iter().for_each(|item| out.resolved(item, mac));
        self.hops.remove(&hop);
    }

    fn fail(&mut self, hop: Hop, reason: DropReason, out: &mut impl Outlet<T>) {
        self.take_items(hop).into_iter().for_each(|item| out.failed(item, reason));
    }

    fn take_items(&mut self, hop: Hop) -> Vec<T> {
        let Some(resolution) = self.hops.get_mut(&hop) else { return Vec::new() };
        self.displaceable.remove(&resolution.serial);
        self.items -= resolution.items.len();
        std::mem::take(&mut resolution.items)
    }

    pub(super) fn tick<O: Outlet<T>>(
        &mut self,
        now: Time,
        out: &mut O,
        mut solicit: impl FnMut(Hop, &mut O),
    ) {
        for _ in 0..TIMERS_PER_TICK {
            let Some((_, hop, serial)) = self.timers.pop_front_if(|timer| timer.0 <= now) else {
                return;
            };
            let Some(resolution) = self.hops.get_mut(&hop).filter(|it| it.serial == serial) else {
                continue;
            };
            resolution.age = (resolution.age + 1) % (SOLICITATIONS + REMEMBERED);
            let Resolution { age, gateway, .. } = *resolution;
            // A gateway is asked every second until it answers.
            if age == 0 && !gateway {
                self.hops.remove(&hop);
                continue;
            }
            if age == SOLICITATIONS {
                self.fail(hop, NeighbourUnreachable, out);
            }
            if age < SOLICITATIONS || gateway {
                solicit(hop, out);
            }
            self.timers.push_back((now + RETRANSMIT, hop, serial));
        }
    }

    pub(super) fn abandon(&mut self, out: &mut impl Outlet<T>) {
        let ended = std::mem::replace(self, Self::new(self.spent.len()));
        let items = ended.hops.into_values().flat_map(|resolution| resolution.items);
        items.for_each(|item| out.failed(item, Shutdown));
    }
}
