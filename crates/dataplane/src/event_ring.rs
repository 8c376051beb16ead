//! Carries a worker's events to the control thread. The bytes of their records go by a ring of
//! their own, so that the worker keeps its buffers.

use std::io::{Read, Write};

use rtrb::{Consumer, Producer, RingBuffer};

use crate::Event;

const EVENTS: usize = 8192;
const RECORD_BYTES: usize = 4 << 20;

pub(crate) fn ring() -> (Sender, Receiver) {
    let (events, bytes) = (RingBuffer::new(EVENTS), RingBuffer::new(RECORD_BYTES));
    (Sender { events: events.0, bytes: bytes.0 }, Receiver { events: events.1, bytes: bytes.1 })
}

pub(crate) struct Sender {
    /// Each with the length of its record.
    events: Producer<(Event, usize)>,
    bytes: Producer<u8>,
}

impl Sender {
    pub(crate) fn room(&self) -> usize {
        self.events.slots()
    }

    /// False if the event is lost. Either way, its record's buffer goes to `spares`.
    pub(crate) fn send(&mut self, mut event: Event, spares: &mut Vec<Vec<u8>>) -> bool {
        let packed = event.record.as_mut().map(|record| std::mem::take(&mut record.packed));
        let bytes = packed.as_deref().unwrap_or_default();
        let sent = !self.events.is_full()
            && (bytes.is_empty() || self.bytes.slots() >= bytes.len())
            && self.bytes.write_all(bytes).is_ok()
            && self.events.push((event, bytes.len())).is_ok();
        spares.extend(packed);
        sent
    }
}

pub(crate) struct Receiver {
    events: Consumer<(Event, usize)>,
    bytes: Consumer<u8>,
}

impl Receiver {
    fn receive(&mut self) -> Option<Event> {
        let (mut event, length) = self.events.pop().ok()?;
        if let Some(record) = &mut event.record {
            record.packed.resize(length, 0);
            self.bytes.read_exact(&mut record.packed).expect("a record is sent before its event");
        }
        Some(event)
    }
}

/// The reading end of every worker's event ring.
pub struct Events(pub(crate) Vec<Receiver>);

impl Events {
    /// The events that are waiting now. One flow's are in order.
    pub fn drain(&mut self) -> impl Iterator<Item = Event> {
        self.0.iter_mut().flat_map(|ring| (0..ring.events.slots()).map_while(|_| ring.receive()))
    }
}
