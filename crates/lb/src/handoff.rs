use crate::sync::{Consumer, Producer, PushError, RingBuffer};

struct Outgoing<M> {
    ring: Producer<M>,
    pushed: u64,
}

/// One worker's ends of a mesh of rings, one for each ordered pair of workers. Each ring has a
/// single producer and a single consumer, so it needs no lock and keeps its sender's order.
pub(crate) struct Handoff<M> {
    /// By receiver. There is no ring from a worker to itself.
    outgoing: Vec<Option<Outgoing<M>>>,
    incoming: Vec<Consumer<M>>,
    capacity: usize,
}

impl<M> Handoff<M> {
    /// The ends for each of `workers`. Every ring holds `capacity` messages.
    pub(crate) fn mesh(workers: usize, capacity: usize) -> Vec<Self> {
        let end = |_| Self { outgoing: Vec::new(), incoming: Vec::new(), capacity };
        let mut ends: Vec<_> = (0..workers).map(end).collect();
        for from in 0..workers {
            for to in 0..workers {
                let (producer, consumer) = (from != to).then(|| RingBuffer::new(capacity)).unzip();
                ends[from].outgoing.push(producer.map(|ring| Outgoing { ring, pushed: 0 }));
                ends[to].incoming.extend(consumer);
            }
        }
        ends
    }

    /// Gives the message back if the ring is full, or if `to` is not another worker.
    #[inline]
    pub(crate) fn send(&mut self, to: usize, message: M) -> Result<(), M> {
        let Some(Some(outgoing)) = self.outgoing.get_mut(to) else { return Err(message) };
        outgoing.ring.push(message).map_err(|PushError::Full(message)| message)?;
        outgoing.pushed += 1;
        Ok(())
    }

    /// How many messages have ever been sent to a worker.
    pub(crate) fn sent(&self, to: usize) -> u64 {
        self.outgoing[to].as_ref().map_or(0, |it| it.pushed)
    }

    /// How many of those it has taken.
    pub(crate) fn taken(&self, to: usize) -> u64 {
        let unread = |it: &Outgoing<M>| (self.capacity - it.ring.slots()) as u64;
        self.outgoing[to].as_ref().map_or(0, |it| it.pushed - unread(it))
    }

    /// How many messages wait for this worker.
    pub(crate) fn depth(&self) -> usize {
        self.incoming.iter().map(Consumer::slots).sum()
    }

    /// Takes up to `limit` messages from each sender, so that none starves. Returns how many.
    #[inline]
    pub(crate) fn receive(&mut self, limit: usize, mut take: impl FnMut(M)) -> usize {
        let mut total = 0;
        for ring in &mut self.incoming {
            let count = ring.slots().min(limit);
            // An empty read would still write to the cache line that the sender watches.
            if count > 0
                && let Ok(chunk) = ring.read_chunk(count)
            {
                chunk.into_iter().for_each(&mut take);
                total += count;
            }
        }
        total
    }
}
