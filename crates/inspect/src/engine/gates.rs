//! Rules with nothing good to scan for, grouped by their other conditions, so that one test of a
//! port, size or flowbit dismisses them all.

use super::HeaderMask;
use crate::rule::{Apps, Rule, Test};

#[derive(Debug, Default)]
pub(crate) struct Gates {
    headers: HeaderMask,
    /// Indexed by header bit.
    gates: Vec<Vec<Gate>>,
}

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) header: u32,
    pub(crate) apps: Apps,
    pub(crate) tests: Box<[Test]>,
    pub(crate) rules: Vec<u32>,
}

impl Gates {
    pub(super) fn add(&mut self, index: u32, rule: &Rule, header_bit: u8) {
        self.headers.add(header_bit);
        self.gates.resize_with(self.gates.len().max(usize::from(header_bit) + 1), Vec::new);
        let gates = &mut self.gates[usize::from(header_bit)];
        // Only the latest are compared, which keeps compiling linear.
        let same = |gate: &&mut Gate| {
            (gate.header, gate.apps, &gate.tests) == (rule.header, rule.apps, &rule.tests)
        };
        match gates.iter_mut().rev().take(256).find(same) {
            Some(gate) => gate.rules.push(index),
            None => gates.push(Gate {
                header: rule.header,
                apps: rule.apps,
                tests: rule.tests.clone(),
                rules: vec![index],
            }),
        }
    }

    /// The gates whose headers may match a flow with this mask.
    pub(crate) fn within(&self, mask: HeaderMask) -> impl Iterator<Item = &Gate> {
        self.headers.and(mask).bits().flat_map(|bit| &self.gates[bit])
    }
}
