//! What the benchmarks need from inside an engine. Inspection itself uses none of it.

use ngfwd_protocols::Field;
use ngfwd_wire::Direction;

use crate::engine::{Crossing, Scanner};
use crate::rule::{Carrier, Op, Source};
use crate::{Engine, Error};
use ngfwd_hyperscan::{Scratch, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Haystack {
    Stream,
    Datagram,
    /// A field that is [streamed](Field::is_stream).
    Body(Field),
}

/// Runs an engine's Hyperscan databases and nothing else.
#[derive(Debug)]
pub struct BareScanner<'a> {
    engine: &'a Engine,
    scratch: Scratch,
    /// By database.
    streams: Vec<Option<Stream>>,
}

impl<'a> BareScanner<'a> {
    pub fn new(engine: &'a Engine) -> Result<Self, Error> {
        let scratch = Scratch::new(engine.databases.iter().map(|database| &**database))?;
        Ok(Self { engine, scratch, streams: engine.databases.iter().map(|_| None).collect() })
    }

    /// Scans a whole buffer in one call. Returns its hits, or `None` if no rule has a pattern there.
    pub fn scan(&mut self, kind: Haystack, direction: Direction, bytes: &[u8]) -> Option<u64> {
        let Scanner { id, database, .. } = self.scanner(kind, direction)?;
        let mut hits = 0;
        let scanned = if kind == Haystack::Datagram {
            database.scan(bytes, &mut self.scratch, |_, _| hits += 1)
        } else {
            let open = || Stream::open(database).expect("the database is for streams");
            let stream = self.streams[*id].get_or_insert_with(open);
            stream.reset();
            stream.scan(bytes, &mut self.scratch, |_, _| hits += 1)
        };
        scanned.expect("the scratch space fits every database");
        Some(hits)
    }

    fn scanner(&self, kind: Haystack, direction: Direction) -> Option<&'a Scanner> {
        // As for a client in `HOME_NET` and a server outside it.
        let side = direction.index();
        let bank = &self.engine.banks[[Crossing::Outbound, Crossing::Inbound][side] as usize];
        let group = match kind {
            Haystack::Stream => &bank.payloads[Carrier::Tcp as usize][side],
            Haystack::Datagram => &bank.payloads[Carrier::Udp as usize][side],
            Haystack::Body(field) => {
                let groups = &bank.fields[field as usize][side].groups;
                groups.iter().find(|group| group.transforms.is_empty())?
            }
        };
        group.scanner.as_ref()
    }
}

/// The bytes that make an engine try one rule.
#[derive(Clone, Debug)]
pub struct Bait<'a> {
    pub sid: u32,
    /// Where they must be; `None` is the raw payload.
    pub field: Option<Field>,
    /// By [`Direction::index`].
    pub directions: [bool; 2],
    pub fast_pattern: &'a [u8],
    /// All that the rule looks for in that buffer, in its order.
    pub contents: Vec<&'a [u8]>,
    /// It also runs a regular expression there.
    pub has_regex: bool,
}

/// One for each rule that has a fast pattern in a payload or a field.
pub fn baits(engine: &Engine) -> impl Iterator<Item = Bait<'_>> {
    engine.rules.iter().zip(&engine.triggers).filter_map(|(rule, trigger)| {
        let trigger = trigger.as_ref()?;
        let section = &rule.sections[trigger.section()];
        let contents = section.ops.iter().filter_map(|op| match op {
            Op::Content(content) if !content.negated => Some(content.needle.bytes()),
            _ => None,
        });
        let bait = Bait {
            sid: rule.signature.sid,
            field: section.source.field(),
            directions: rule.directions,
            fast_pattern: trigger.content(rule)?.needle.bytes(),
            contents: contents.collect(),
            has_regex: section.ops.iter().any(|op| matches!(op, Op::Regex { .. })),
        };
        (!matches!(section.source, Source::Packet(_))).then_some(bait)
    })
}
