//! Carries a worker's events to the control thread. The bytes of their records go by a ring of
//! their own, so that the worker keeps its buffers.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rtrb::{Consumer, Producer, RingBuffer};

use crate::{Detail, Event};

const EVENTS: usize = 8192;
const RECORD_BYTES: usize = 4 << 20;

/// Numbers the batches of all workers. A worker sends a flow's events before it gives the flow
/// away, so the numbers put them in order wherever they were raised.
#[derive(Clone, Default)]
pub(crate) struct Tickets(Arc<AtomicU64>);

impl Tickets {
    pub(crate) fn draw(&self) -> u64 {
        self.0.fetch_add(1, Ordering::AcqRel)
    }
}

struct Parcel {
    event: Event,
    ticket: u64,
    record_length: usize,
}

pub(crate) struct Sender {
    events: Producer<Parcel>,
    bytes: Producer<u8>,
    tickets: Tickets,
}

impl Sender {
    pub(crate) fn room(&self) -> usize {
        self.events.slots()
    }

    /// Returns how many are lost. Either way, their records' buffers go to `spares`.
    pub(crate) fn send(&mut self, events: &mut Vec<Event>, spares: &mut Vec<Vec<u8>>) -> u64 {
        let (ticket, mut lost) = (self.tickets.draw(), 0);
        for mut event in events.drain(..) {
            let packed = event.record.as_mut().map(|record| std::mem::take(&mut record.packed));
            let bytes = packed.as_deref().unwrap_or_default();
            // A flood of drops leaves room for alerts.
            let reserved = if let Detail::Drop { .. } = event.detail { EVENTS / 4 } else { 0 };
            let sent = self.events.slots() > reserved
                && (bytes.is_empty() || self.bytes.slots() >= bytes.len())
                && self.bytes.write_all(bytes).is_ok()
                && self.events.push(Parcel { event, ticket, record_length: bytes.len() }).is_ok();
            spares.extend(packed);
            lost += u64::from(!sent);
        }
        lost
    }
}

struct Receiver {
    events: Consumer<Parcel>,
    bytes: Consumer<u8>,
}

impl Receiver {
    fn receive(&mut self, before: u64) -> Option<Parcel> {
        self.events.peek().ok().filter(|parcel| parcel.ticket < before)?;
        let mut parcel = self.events.pop().ok()?;
        if let Some(record) = &mut parcel.event.record {
            record.packed.resize(parcel.record_length, 0);
            self.bytes.read_exact(&mut record.packed).expect("a record is sent before its event");
        }
        Some(parcel)
    }
}

/// The reading end of every worker's event ring.
pub struct Events {
    rings: Vec<Receiver>,
    tickets: Tickets,
}

impl Events {
    pub(crate) fn from_workers(count: usize) -> (Vec<Sender>, Self) {
        let tickets = Tickets::default();
        let ring = |_| {
            let (events, bytes) = (RingBuffer::new(EVENTS), RingBuffer::new(RECORD_BYTES));
            let sender = Sender { events: events.0, bytes: bytes.0, tickets: tickets.clone() };
            (sender, Receiver { events: events.1, bytes: bytes.1 })
        };
        let (senders, rings) = (0..count).map(ring).unzip();
        (senders, Self { rings, tickets })
    }

    /// The events that are waiting now. One flow's are in order.
    pub fn drain(&mut self) -> impl Iterator<Item = Event> {
        let (before, mut parcels) = (self.tickets.0.load(Ordering::Acquire), Vec::new());
        for ring in &mut self.rings {
            parcels.extend(std::iter::from_fn(|| ring.receive(before)));
        }
        parcels.sort_by_key(|parcel| parcel.ticket);
        parcels.into_iter().map(|parcel| parcel.event)
    }
}
