//! Runs the pipeline a frame at a time, and tells all that became of each.

mod notes;
mod packet;

use std::mem::take;
use std::sync::Arc;

use ngfwd_config::{Config, EventKind};
use ngfwd_inspect::{Engine, Error};
use ngfwd_wire::{Burst, DropReason, HeapPacket, Time};

use crate::pipeline::Pipeline;
use crate::{Entry, Event, Snapshot};
pub(crate) use notes::Notebook;
pub use notes::{NatChoice, Opening, Ruled};
use packet::Traced;

/// A firewall of its own: it changes no table or count that another can see.
pub struct Tracer {
    pipeline: Pipeline<Traced>,
    notebook: Arc<Notebook>,
    frames: u64,
    clock: Time,
}

/// What one frame caused.
pub struct Passage {
    /// A tunnel's comes before that of the flow inside.
    pub openings: Vec<Opening>,
    /// Alerts, drops and the ends of flows.
    pub events: Vec<Event>,
    pub dropped: Option<DropReason>,
    /// With the devices that they leave by.
    pub sent: Vec<(usize, HeapPacket)>,
}

impl Tracer {
    /// It copies the blocks and objects of a `live` snapshot, and which links and gateways are down there.
    pub fn new(
        config: &Config,
        engine: Arc<Engine>,
        live: Option<&Snapshot>,
    ) -> Result<Self, Error> {
        let mut snapshot =
            Snapshot::new(config, engine, &[EventKind::Alert, EventKind::Drop, EventKind::Flow]);
        if let Some(live) = live {
            snapshot.network.take_health_of(&live.network);
            let own = Arc::make_mut(&mut snapshot);
            own.blocks = live.blocks.clone();
            own.objects.take_after(&live.objects);
        }
        let pipeline = Pipeline::for_tracing(&snapshot)?;
        Ok(Self { pipeline, notebook: Arc::default(), frames: 0, clock: Time::default() })
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.pipeline.out.snapshot
    }

    /// Moves the clock, never backwards, and tells what has timed out.
    pub fn advance(&mut self, time: Time) -> Vec<Event> {
        self.clock = self.clock.max(time);
        while !self.pipeline.expire(self.clock, usize::MAX) {}
        let events = take(&mut self.pipeline.out.events);
        if !events.is_empty() {
            self.take_drop();
        }
        events
    }

    /// Takes a frame to its verdict. `time` is its timestamp, and does not move the clock.
    pub fn send(&mut self, entry: Entry, packet: HeapPacket, time: Time) -> Passage {
        self.frames += 1;
        let packet = Traced(packet.captured(self.frames, time), self.notebook.clone());
        let origin = entry.origin(self.clock);
        self.pipeline.admit_burst(&mut Burst::from_iter([packet]), origin, |_| origin.clock);
        self.pipeline.run();
        let (dropped, out) = (self.take_drop(), &mut self.pipeline.out);
        Passage {
            openings: take(&mut *self.notebook.pages()),
            events: take(&mut out.events),
            dropped,
            sent: out.sent.drain(..).map(|(device, packet)| (device.into(), packet.0)).collect(),
        }
    }

    /// From the counts, since not every drop raises an event.
    fn take_drop(&mut self) -> Option<DropReason> {
        let tally = &mut self.pipeline.out.tally;
        DropReason::ALL.iter().fold(None, |found, &reason| {
            if take(&mut tally[reason]) == 0 { found } else { Some(reason) }
        })
    }
}
