use crate::sync::{Consumer, Producer, PushError, RingBuffer};

/// A ring must hold a whole vector, or one heavy bucket would get only a sliver of each of its
/// owner's polls. So a busy ring may borrow the room of its sender's idle ones, up to this.
const LEAST_RING: usize = 256;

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
    /// The ring to be read first.
    turn: usize,
    capacity: usize,
    /// For all outgoing rings together, and how much of that is known to be free.
    allowance: usize,
    credit: usize,
}

impl<M> Handoff<M> {
    /// The ends for each of `workers`. A sender's rings hold `share` messages each, on average.
    pub(crate) fn mesh(workers: usize, share: usize) -> Vec<Self> {
        let allowance = share * workers.saturating_sub(1);
        let capacity = share.max(LEAST_RING).min(allowance);
        let end = |_| Self {
            outgoing: Vec::new(),
            incoming: Vec::new(),
            turn: 0,
            capacity,
            allowance,
            credit: allowance,
        };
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

    /// Gives the message back if there is no room, or if `to` is not another worker.
    #[inline]
    pub(crate) fn send(&mut self, to: usize, message: M) -> Result<(), M> {
        if self.credit == 0 {
            let unread = (0..self.outgoing.len()).map(|to| self.sent(to) - self.taken(to));
            self.credit = self.allowance - unread.sum::<u64>() as usize;
        }
        let ring = self.outgoing.get_mut(to).filter(|_| self.credit > 0);
        let Some(Some(outgoing)) = ring else { return Err(message) };
        outgoing.ring.push(message).map_err(|PushError::Full(message)| message)?;
        outgoing.pushed += 1;
        self.credit -= 1;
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

    /// Takes up to `limit` messages, from the senders in turn. Returns how many.
    #[inline]
    pub(crate) fn receive(&mut self, limit: usize, mut take: impl FnMut(M)) -> usize {
        let mut total = 0;
        let (last, first) = self.incoming.split_at_mut(self.turn);
        let rings = first.len() + last.len();
        for (read, ring) in (1..).zip(first.iter_mut().chain(last)) {
            let count = ring.slots().min(limit - total);
            // An empty read would still write to the cache line that the sender watches.
            if count > 0
                && let Ok(chunk) = ring.read_chunk(count)
            {
                chunk.into_iter().for_each(&mut take);
                total += count;
                if total == limit {
                    self.turn = (self.turn + read) % rings;
                    break;
                }
            }
        }
        total
    }
}
