//! Which interface each presentation context stands for.

use super::Ndr;
use crate::Limit;

/// More than one bind can propose.
const MAX_CONTEXTS: usize = 256;
/// What a spare parser keeps room for.
const USUAL_CONTEXTS: usize = 8;
const SYNTAX_LEN: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Interface {
    pub(super) uuid: u128,
    pub(super) major: u16,
}

struct Proposal {
    call: u32,
    context: u16,
    interface: Interface,
}

#[derive(Default)]
pub(super) struct Bindings {
    /// Oldest first, the order in which they are answered.
    proposed: Vec<Proposal>,
    accepted: Vec<(u16, Interface)>,
}

impl Bindings {
    pub(super) fn interface(&self, context: u16) -> Option<Interface> {
        self.accepted.iter().rev().find(|entry| entry.0 == context).map(|entry| entry.1)
    }

    pub(super) fn propose(&mut self, call: u32, mut ndr: Ndr<'_>) -> Result<(), Limit> {
        let [.., count, _, _, _] = ndr.reader.array::<12>().ok_or(Limit::Malformed)?;
        if self.proposed.len() + usize::from(count) > MAX_CONTEXTS {
            return Err(Limit::Oversized);
        }
        let mut next = || {
            let (context, [syntaxes, _]) = (ndr.u16()?, ndr.reader.array()?);
            let interface = Interface { uuid: ndr.uuid()?, major: ndr.u32()? as u16 };
            self.proposed.push(Proposal { call, context, interface });
            ndr.reader.take(SYNTAX_LEN * usize::from(syntaxes)).map(drop)
        };
        (0..count).try_for_each(|_| next()).ok_or(Limit::Malformed)
    }

    pub(super) fn answer(&mut self, mut ndr: Ndr<'_>) -> Result<(), Limit> {
        let mut results = || {
            let (_sizes_and_group, address_len) = (ndr.reader.take(8)?, usize::from(ndr.u16()?));
            ndr.reader.take((2 + address_len).next_multiple_of(4) - 2)?;
            Some(ndr.reader.array::<4>()?[0])
        };
        let count = usize::from(results().ok_or(Limit::Malformed)?).min(self.proposed.len());
        for Proposal { context, interface, .. } in self.proposed.drain(..count) {
            if ndr.u16() == Some(0) {
                self.accepted.push((context, interface));
            }
            ndr.reader.take(2 + SYNTAX_LEN);
        }
        match self.accepted.drain(..self.accepted.len().saturating_sub(MAX_CONTEXTS)).count() {
            0 => Ok(()),
            _ => Err(Limit::Oversized),
        }
    }

    pub(super) fn refuse(&mut self, call: u32) {
        self.proposed.retain(|proposal| proposal.call != call);
    }

    pub(super) fn clear(&mut self) {
        self.proposed.clear();
        self.proposed.shrink_to(USUAL_CONTEXTS);
        self.accepted.clear();
        self.accepted.shrink_to(USUAL_CONTEXTS);
    }
}
