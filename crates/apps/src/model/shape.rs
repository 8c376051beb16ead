//! What a model knows of a flow. Saved models depend on every number here, so a change needs a new
//! version of their format.

use arrayvec::ArrayVec;
use ngfwd_wire::{Time, Tuple};

use super::ROWS;
use crate::Sample;

/// With payload: how many are measured, and the fewest that are worth a guess.
pub const PACKETS: usize = 8;
const FEWEST: usize = 3;

#[derive(Clone, Default)]
pub struct Shape {
    /// A direction, a size, and the time since the one before as a power of eight microseconds.
    packets: ArrayVec<(u8, u16, u8), PACKETS>,
    last: Time,
    /// Each direction's first bytes.
    openings: [Option<[u8; 3]>; 2],
    /// A digest of the client's ciphers, extensions and versions, where it has said hello.
    hello: u32,
}

/// The rows that a flow picks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Features(ArrayVec<u16, { 4 * PACKETS + 10 }>);

impl Features {
    pub(super) fn rows(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|&row| usize::from(row) % ROWS)
    }

    fn add(&mut self, kind: u8, values: [u32; 3]) {
        let words = values.map(u32::to_le_bytes);
        let hash = digest([kind].iter().chain(words.as_flattened()));
        self.0.push(((hash ^ hash >> 16) as usize % ROWS) as u16);
    }
}

/// FNV-1a, which is the same on every machine and in every release.
pub(super) fn digest<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u32 {
    bytes
        .into_iter()
        .fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl Shape {
    pub(crate) fn note(&mut self, &Sample { direction, payload, now, .. }: &Sample<'_>) {
        let pause = if self.packets.is_empty() { 0 } else { now.since(self.last).as_micros() };
        let size = u16::try_from(payload.len()).unwrap_or(u16::MAX);
        _ = self.packets.try_push((direction.index() as u8, size, (pause | 1).ilog(8) as u8));
        self.last = now;
        let opening = || std::array::from_fn(|at| payload.get(at).copied().unwrap_or(0));
        self.openings[direction.index()].get_or_insert_with(opening);
    }

    pub(crate) fn note_hello(&mut self, fingerprint: &[u8]) {
        // JA4's fourth letter says whether there is a name, and flows to be guessed have none.
        self.hello = digest(fingerprint.iter().take(3).chain(fingerprint.iter().skip(8).take(15)));
    }

    pub fn is_full(&self) -> bool {
        self.packets.is_full()
    }

    /// `None` for a flow that is too short to tell.
    pub fn features(&self, flow: &Tuple) -> Option<Features> {
        let (mut all, protocol) = (Features(ArrayVec::new()), flow.protocol.into());
        all.add(0, [protocol, 0, 0]);
        all.add(1, [protocol, flow.ports[1].into(), 0]);
        all.add(2, [self.hello, 0, 0]);
        for (way, opening) in (0..).zip(self.openings) {
            let [first, second, third] = opening.map_or([256; 3], |it| it.map(u32::from));
            all.add(3, [protocol, way, first]);
            all.add(4, [protocol, way, first << 18 | second << 9 | third]);
        }
        all.add(
            5,
            [self.packets.iter().fold(1, |turns, it| turns << 1 | u32::from(it.0)), protocol, 0],
        );
        for (place, &(way, size, pause)) in (0..).zip(&self.packets) {
            let (way, size) = (u32::from(way), u32::from(size));
            all.add(6, [way, size, 0]);
            all.add(7, [place, way, (size * size).ilog2()]);
            all.add(8, [place, way, size / 32]);
            all.add(9, [place, way, pause.into()]);
        }
        (self.packets.len() >= FEWEST).then_some(all)
    }
}
