//! Rules with nothing good to scan for, grouped by their other conditions, so that one test of a
//! port, size or flowbit dismisses them all.

use super::HeaderMask;
use crate::rule::{Apps, BitField, BitMode, Measure, Needle, Rule, Test};

#[derive(Debug, Default)]
pub(crate) struct Gates {
    headers: HeaderMask,
    /// Where each header bit's gates start, and then where the last one's end.
    starts: Vec<u32>,
    /// One for each gate, apart from it so that a packet reads few cache lines.
    screens: Vec<Screen>,
    gates: Vec<Gate>,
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

/// The commonest of a gate's conditions, in a form that is tested without branches.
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
        let short = |value: u64| u16::try_from(value).unwrap_or(u16::MAX);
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
        (!self.apps.and(glance.app).is_empty()
            & (self.sizes[0] <= glance.size)
            & (glance.size <= self.sizes[1])
            & (self.flags & !glance.flags == 0)
            & (glance.sent[0] <= self.most_sent[0])
            & (glance.sent[1] <= self.most_sent[1]))
            && self.flow_bit.is_none_or(is_set)
    }
}

impl Gates {
    pub(super) fn add(&mut self, index: u32, rule: &Rule, probe: Option<&Needle>, header_bit: u8) {
        let member = (index, probe.cloned());
        let bit = usize::from(header_bit);
        self.headers.add(header_bit);
        self.starts.resize(self.starts.len().max(bit + 2), self.gates.len() as u32);
        let (start, end) = (self.starts[bit] as usize, self.starts[bit + 1] as usize);
        let same = |gate: &&mut Gate| {
            (gate.header, gate.apps, &gate.tests) == (rule.header, rule.apps, &rule.tests)
        };
        // Only the latest are compared, which keeps compiling quick.
        if let Some(gate) = self.gates[start..end].iter_mut().rev().take(256).find(same) {
            return gate.rules.push(member);
        }
        self.gates.insert(
            end,
            Gate {
                header: rule.header,
                apps: rule.apps,
                tests: rule.tests.clone(),
                rules: vec![member],
            },
        );
        self.screens.insert(end, Screen::new(rule));
        self.starts[bit + 1..].iter_mut().for_each(|start| *start += 1);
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
        for bit in self.headers.and(mask).bits() {
            for at in self.starts[bit] as usize..self.starts[bit + 1] as usize {
                if self.screens[at].passes(glance) {
                    passed(at);
                }
            }
        }
    }
}
