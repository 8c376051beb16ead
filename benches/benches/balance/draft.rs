//! Weaves flows into a load.

use std::time::Duration;

use fastrand::Rng;
use ngfwd_benches::traffic::{Conversation, Packets};
use ngfwd_lb::first_owner;
use ngfwd_wire::rss::{self, BucketCount};
use ngfwd_wire::{HeapPacket, Packet};

use crate::port::{Buffer, Label, Script, WORKERS};

pub(crate) struct Load {
    pub(crate) script: Script,
    /// How many bodies end in the needle, and so must raise an alert.
    pub(crate) needles: u64,
    pub(crate) is_inspected: bool,
    pub(crate) skips_nothing: bool,
    pub(crate) is_elephant: bool,
}

/// A conversation and what is said in it.
pub(crate) struct Flow {
    pub(crate) talk: Conversation,
    pub(crate) packets: Packets,
    pub(crate) needles: u64,
    pub(crate) is_slow: bool,
}

impl Flow {
    /// A flow whose RSS bucket is one that `fits`.
    pub(crate) fn new(
        (protocol, port): (u8, u16),
        random: &mut Rng,
        fits: impl Fn(usize) -> bool,
    ) -> Self {
        loop {
            let mut talk = Conversation::new(protocol, random);
            talk.tuple.ports[1] = port;
            if fits(bucket(&talk)) {
                return Self { talk, packets: Vec::new(), needles: 0, is_slow: false };
            }
        }
    }
}

fn bucket(talk: &Conversation) -> usize {
    BucketCount::LEAST.bucket(rss::hash(&talk.tuple))
}

/// The buckets that start on `worker`.
pub(crate) fn on(worker: usize) -> impl Fn(usize) -> bool {
    move |bucket| first_owner(bucket, WORKERS) == worker
}

#[derive(Default)]
pub(crate) struct Draft {
    packets: [Vec<(Label, HeapPacket)>; WORKERS],
    lanes: [usize; WORKERS],
    needles: u64,
}

impl Draft {
    /// `due` gives the second at which the flow's nth packet arrives, and must not step back.
    pub(crate) fn add(&mut self, flow: Flow, mut due: impl FnMut(usize) -> f64) {
        let home = first_owner(bucket(&flow.talk), WORKERS);
        for (nth, (side, packet)) in flow.packets.into_iter().enumerate() {
            let (lane, due) = (self.lanes[home] + side, Duration::from_secs_f64(due(nth)));
            self.packets[home].push((Label { home, lane, due, is_slow: flow.is_slow }, packet));
        }
        self.lanes[home] += 2;
        self.needles += flow.needles;
    }

    /// An inspected load that is played once, as fast as the workers take it.
    pub(crate) fn finish(self) -> Load {
        let slots = self.packets.map(|mut packets| {
            packets.sort_by_key(|(label, _)| label.due);
            // Copied, so that they lie in memory in the order in which they are read.
            let placed = packets.iter().enumerate();
            placed.map(|(slot, (label, it))| Some(Buffer::new(it.frame(), *label, slot))).collect()
        });
        Load {
            script: Script { slots, lanes: self.lanes, laps: 1, is_paced: false },
            needles: self.needles,
            is_inspected: true,
            skips_nothing: false,
            is_elephant: false,
        }
    }
}
