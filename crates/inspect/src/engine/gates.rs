//! Rules with nothing good to scan for, grouped by their other conditions, so that one test of a
//! port, size or flowbit dismisses them all.

use super::{HeaderMask, short};
use crate::rule::{Apps, BitField, BitMode, Measure, Needle, Rule, Test};

const WORDS: usize = 4;
/// Gates in one sieve.
const SIEVE: usize = 64 * WORDS;
const SIZE_CLASSES: usize = 256;
/// All but TCP's ACK and PSH.
const RARE_FLAGS: u16 = !0x18;
const SHORT_STREAM: u16 = 64;

#[derive(Debug, Default)]
pub(crate) struct Gates {
    headers: HeaderMask,
    sieves: Vec<Sieve>,
    /// One for each gate, apart from it so that a packet reads few cache lines.
    screens: Vec<Screen>,
    gates: Vec<Gate>,
}

/// A bit for each gate of a sieve. Its words are worked on together, in vector registers.
type Row = [u64; WORDS];

/// Which gates each coarse fact about a packet leaves.
#[derive(Debug)]
#[repr(align(64))]
struct Sieve {
    by_header: [Row; HeaderMask::BITS],
    by_size: [Row; SIZE_CLASSES],
    by_app: [Row; 64],
    /// By which of the [`conditions`] hold.
    by_conditions: [Row; 16],
}

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) header: u32,
    pub(crate) apps: Apps,
    pub(crate) tests: Box<[Test]>,
    /// Each with what to search for before it is tried.
    pub(crate) rules: Vec<(u32, Option<Needle>)>,
}

/// What screens look at.
#[derive(Clone, Copy)]
pub(crate) struct Glance<'a> {
    pub(crate) app: Apps,
    pub(crate) size: u16,
    /// Whether it is the first packet its way, and then its TCP flags.
    pub(crate) flags: u16,
    pub(crate) sent: [u16; 2],
    pub(crate) flow_bits: &'a [u8],
}

impl Glance<'_> {
    pub(crate) const FIRST_PACKET: u16 = 1 << 8;
}

/// The commonest of a gate's conditions, in a form that takes a few instructions to test.
#[derive(Clone, Copy, Debug)]
struct Screen {
    apps: Apps,
    sizes: [u16; 2],
    flags: u16,
    most_sent: [u16; 2],
    flow_bit: Option<u16>,
}

impl Screen {
    fn new(rule: &Rule) -> Self {
        let mut screen = Self {
            apps: rule.apps,
            sizes: [0, u16::MAX],
            flags: 0,
            most_sent: [u16::MAX; 2],
            flow_bit: None,
        };
        for test in &rule.tests {
            match test {
                Test::Number(Measure::PayloadSize, bounds) if !bounds.negated => {
                    screen.sizes = [bounds.min, bounds.max].map(short);
                }
                Test::Bits {
                    of: BitField::TcpFlags,
                    bits,
                    mode: BitMode::Exactly | BitMode::All,
                    ..
                } => {
                    screen.flags |= u16::from(*bits);
                }
                Test::FirstPacket => screen.flags |= Glance::FIRST_PACKET,
                Test::StreamSize { sides, both: true, bounds } if !bounds.negated => {
                    (0..2)
                        .filter(|&side| sides[side])
                        .for_each(|side| screen.most_sent[side] = short(bounds.max));
                }
                Test::FlowBits { bits, all, set: true } if *all || bits.len() == 1 => {
                    screen.flow_bit = u16::try_from(bits[0]).ok();
                }
                _ => {}
            }
        }
        screen
    }

    fn passes(&self, glance: &Glance<'_>) -> bool {
        let is_set = |bit: u16| {
            glance
                .flow_bits
                .get(usize::from(bit / 8))
                .is_some_and(|byte| byte >> (bit % 8) & 1 != 0)
        };
        self.flow_bit.is_none_or(is_set)
            && glance.size.wrapping_sub(self.sizes[0]) <= self.sizes[1] - self.sizes[0]
            && self.flags & !glance.flags == 0
            && glance.sent[1] <= self.most_sent[1]
            && glance.sent[0] <= self.most_sent[0]
            && !self.apps.and(glance.app).is_empty()
    }
}

/// Small sizes, which rules name exactly, have a class each.
fn size_class(size: u16) -> usize {
    usize::from(size.min(128 + size / 16)).min(SIZE_CLASSES - 1)
}

impl Sieve {
    fn new() -> Self {
        Self {
            by_header: [[0; _]; _],
            by_size: [[0; _]; _],
            by_app: [[0; _]; _],
            by_conditions: [[0; _]; _],
        }
    }

    fn add(&mut self, place: usize, screen: &Screen, header_bit: u8) {
        let set = |row: &mut Row| row[place / 64] |= 1 << (place % 64);
        let set_where = |rows: &mut [Row], holds: &dyn Fn(usize) -> bool| {
            rows.iter_mut().enumerate().filter(|(at, _)| holds(*at)).for_each(|(_, row)| set(row));
        };
        let [least, most] = screen.sizes.map(size_class);
        let needs = conditions(screen.flow_bit.is_some(), screen.flags, screen.most_sent);
        set_where(&mut self.by_header, &|bit| bit == header_bit.into());
        set_where(&mut self.by_size, &|class| (least..=most).contains(&class));
        set_where(&mut self.by_app, &|app| screen.apps.has_index(app));
        set_where(&mut self.by_conditions, &|holding| needs & !holding == 0);
    }

    #[inline]
    fn sift(&self, headers: HeaderMask, glance: &Glance<'_>) -> Row {
        let and = |a: Row, b: &Row| std::array::from_fn(|word| a[word] & b[word]);
        let or = |a: Row, b: &Row| std::array::from_fn(|word| a[word] | b[word]);
        let holding = conditions(!glance.flow_bits.is_empty(), glance.flags, glance.sent);
        let others = [&self.by_app[glance.app.first_index() % 64], &self.by_conditions[holding]];
        let left = others.into_iter().fold(self.by_size[size_class(glance.size)], and);
        if left == [0; WORDS] {
            return left;
        }
        and(
            left,
            &headers.bits().map(|bit| &self.by_header[bit % HeaderMask::BITS]).fold([0; _], or),
        )
    }
}

/// Four things that few packets have, a bit for each.
#[inline]
fn conditions(has_flow_bits: bool, flags: u16, sent: [u16; 2]) -> usize {
    let each =
        [has_flow_bits, flags & RARE_FLAGS != 0, sent[0] <= SHORT_STREAM, sent[1] <= SHORT_STREAM];
    each.into_iter().fold(0, |bits, holds| bits << 1 | usize::from(holds))
}

impl Gates {
    pub(super) fn add(&mut self, index: u32, rule: &Rule, probe: Option<&Needle>, header_bit: u8) {
        let member = (index, probe.cloned());
        let same = |gate: &&mut Gate| {
            (gate.header, gate.apps, &gate.tests) == (rule.header, rule.apps, &rule.tests)
        };
        // Only the latest are compared, which keeps compiling quick.
        if let Some(gate) = self.gates.iter_mut().rev().take(256).find(same) {
            return gate.rules.push(member);
        }
        let (at, screen) = (self.gates.len(), Screen::new(rule));
        self.headers.add(header_bit);
        self.sieves.resize_with(at / SIEVE + 1, Sieve::new);
        self.sieves[at / SIEVE].add(at % SIEVE, &screen, header_bit);
        self.screens.push(screen);
        self.gates.push(Gate {
            header: rule.header,
            apps: rule.apps,
            tests: rule.tests.clone(),
            rules: vec![member],
        });
    }

    pub(crate) fn get(&self, at: usize) -> &Gate {
        &self.gates[at]
    }

    pub(crate) fn concern(&self, mask: HeaderMask) -> bool {
        self.headers.meets(mask)
    }

    /// Reports the gates that may be open to a flow with this mask.
    #[inline]
    pub(crate) fn screen(
        &self,
        mask: HeaderMask,
        glance: &Glance<'_>,
        mut passed: impl FnMut(usize),
    ) {
        let rows = self.sieves.iter().map(|sieve| sieve.sift(self.headers.and(mask), glance));
        for (first, row) in (0..).step_by(SIEVE).zip(rows).filter(|(_, row)| *row != [0; WORDS]) {
            for (word, mut left) in row.into_iter().enumerate() {
                while left != 0 {
                    let at = first + word * 64 + left.trailing_zeros() as usize;
                    left &= left - 1;
                    if self.screens[at].passes(glance) {
                        passed(at);
                    }
                }
            }
        }
    }
}
