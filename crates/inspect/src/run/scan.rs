//! Runs a group's Hyperscan database and turns its hits into candidates.

use super::candidates::Candidates;
use super::recall::Recall;
use crate::engine::{Bank, Engine, HeaderMask, Scanner};
use crate::pause::Pause;
use crate::{Error, matching::View};
use ngfwd_hyperscan::{ScanFailed, Scratch, Stream};

const MAX_SPARE_STREAMS: usize = 4096;

/// A buffer's place in its scan. It holds a Hyperscan stream only while the buffer may grow.
#[derive(Debug, Default)]
pub(super) struct Progress(Option<OpenStream>);

impl Progress {
    pub(super) fn prefetch(&self) {
        self.0.iter().for_each(|open| open.stream.prefetch());
    }
}

#[derive(Debug)]
struct OpenStream {
    scanner: u32,
    /// The offset in the buffer at which the stream began.
    base: u64,
    stream: Stream,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hit {
    literal: u32,
    first_end: u64,
    last_end: u64,
}

/// Each literal once, however often it occurs, so that a hit costs the same whatever hangs on it.
#[derive(Debug)]
struct Hits {
    list: Vec<Hit>,
    /// By literal: where it is in `list`, if the entry there agrees.
    places: Vec<u32>,
}

impl Hits {
    fn add(&mut self, literal: u32, end: u64) {
        let Some(place) = self.places.get_mut(literal as usize) else { return };
        match self.list.get_mut(*place as usize).filter(|hit| hit.literal == literal) {
            Some(hit) => hit.last_end = end,
            None => {
                *place = self.list.len() as u32;
                self.list.push(Hit { literal, first_end: end, last_end: end });
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Scans {
    scratch: Scratch,
    hits: Hits,
    recall: Recall,
    /// By scanner.
    spare_streams: Vec<Vec<Stream>>,
}

impl Scans {
    pub(super) fn new(engine: &Engine) -> Result<Self, Error> {
        let scanners =
            engine.banks.iter().flat_map(Bank::groups).filter_map(|group| group.scanner.as_ref());
        let literals = scanners.map(Scanner::literals).max().unwrap_or(0);
        Ok(Self {
            scratch: Scratch::new(engine.databases.iter().map(|database| &**database))?,
            hits: Hits { list: Vec::with_capacity(literals), places: vec![0; literals] },
            recall: Recall::new(),
            spare_streams: engine.databases.iter().map(|_| Vec::new()).collect(),
        })
    }

    /// Scans a whole buffer with a block-mode database.
    pub(super) fn block(&mut self, scanner: &Scanner, bytes: &[u8]) -> Result<(), ScanFailed> {
        scanner.database.scan(bytes, &mut self.scratch, |literal, end| self.hits.add(literal, end))
    }

    /// The same for a value that is likely to have been scanned before.
    pub(super) fn recurring(&mut self, scanner: &Scanner, value: &[u8]) -> Result<(), ScanFailed> {
        if let Some(found) = self.recall.get(scanner.id as u32, value) {
            found.iter().for_each(|&(literal, end)| self.hits.add(literal.into(), end.into()));
            return Ok(());
        }
        self.block(scanner, value)?;
        let found = self.hits.list.iter().map(|hit| (hit.literal, hit.first_end));
        self.recall.put(scanner.id as u32, value, found);
        Ok(())
    }

    /// Scans the next bytes of a buffer with a stream-mode database.
    pub(super) fn stream(
        &mut self,
        scanner: &Scanner,
        progress: &mut Progress,
        new: View<'_>,
        pause: Pause<'_>,
    ) -> Result<(), ScanFailed> {
        let open = match &mut progress.0 {
            Some(open) => open,
            unopened => {
                let stream = self.spare_streams[scanner.id]
                    .pop()
                    .filter(|spare| spare.is_of(&scanner.database))
                    .map_or_else(|| Stream::open(&scanner.database), Ok)?;
                unopened.insert(OpenStream { scanner: scanner.id as u32, base: new.origin, stream })
            }
        };
        pause.in_pieces(new.bytes, |piece| {
            open.stream.scan(piece, &mut self.scratch, |literal, end| {
                self.hits.add(literal, open.base + end)
            })
        })
    }

    /// Moves out what has just been found, for another worker to act on.
    pub(super) fn take_hits(&mut self, into: &mut Vec<Hit>) {
        into.append(&mut self.hits.list);
    }

    /// Takes another worker's hits as just found.
    pub(super) fn adopt_hits(&mut self, hits: &[Hit]) {
        self.hits.list.extend_from_slice(hits);
    }

    pub(super) fn close(&mut self, progress: &mut Progress) {
        if let Some(mut open) = progress.0.take()
            && let Some(spares) = self.spare_streams.get_mut(open.scanner as usize)
            && spares.len() < MAX_SPARE_STREAMS
        {
            open.stream.reset();
            spares.push(open.stream);
        }
    }

    /// Triggers the rules of the literals just found.
    pub(super) fn trigger(
        &mut self,
        scanner: &Scanner,
        mask: HeaderMask,
        size: Option<u16>,
        wake: bool,
        candidates: &mut Candidates,
    ) {
        for hit in self.hits.list.drain(..) {
            for target in
                scanner.targets(hit.literal).iter().filter(|target| target.concerns(mask, size))
            {
                candidates.trigger(
                    target.rule,
                    hit.first_end.saturating_sub(target.reach.into()),
                    hit.last_end,
                    wake,
                );
            }
        }
    }
}
