//! What the numbers of one engine are in another.

use std::collections::HashMap;
use std::sync::Arc;

use super::Engine;

/// Takes flows from one engine to another, older or newer, and keeps neither alive.
#[derive(Debug)]
pub struct Succession {
    /// From and to.
    pub(crate) generations: [u64; 2],
    /// These three are by the old number.
    pub(crate) flow_bits: Box<[Option<u32>]>,
    pub(crate) flow_ints: Box<[Option<u32>]>,
    pub(crate) heirs: Box<[Option<Heir>]>,
    /// By the new number: the rule is new or changed.
    pub(crate) is_new: Box<[bool]>,
    /// Some rule on transactions is.
    pub(crate) has_new_readers: bool,
}

/// The rule with the same gid and sid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heir {
    pub(crate) rule: u32,
    pub(crate) is_unchanged: bool,
}

/// Gid, sid, whether it reads fields, and which it is of the rules that one has been split into.
type Identity = (u32, u32, bool, u8);

impl Succession {
    pub fn new(from: &Engine, to: &Engine) -> Arc<Succession> {
        let successors: HashMap<_, _> =
            identities(to).zip(0..).map(|((id, digest), rule)| (id, (rule, digest))).collect();
        let heir = |(id, digest)| {
            successors.get(&id).map(|&(rule, new)| Heir { rule, is_unchanged: new == digest })
        };
        let heirs: Box<[_]> = identities(from).map(heir).collect();
        let mut is_new: Box<[_]> = vec![true; to.rules.len()].into();
        heirs.iter().flatten().for_each(|heir| is_new[heir.rule as usize] = !heir.is_unchanged);
        Arc::new(Self {
            generations: [from.generation, to.generation],
            flow_bits: from.flow_bits.numbers_in(&to.flow_bits),
            flow_ints: from.flow_ints.numbers_in(&to.flow_ints),
            heirs,
            has_new_readers: to.rules.iter().zip(&is_new).any(|(r, &new)| new && r.reads_fields()),
            is_new,
        })
    }
}

/// Each rule's identity and digest, in order.
fn identities(engine: &Engine) -> impl Iterator<Item = (Identity, u64)> {
    let digests: HashMap<_, _> =
        engine.listing.iter().map(|it| ((it.signature.gid, it.signature.sid), it.digest)).collect();
    let mut parts = HashMap::new();
    engine.rules.iter().map(move |rule| {
        let (gid, sid, reads) = (rule.signature.gid, rule.signature.sid, rule.reads_fields());
        let part = *parts.entry((gid, sid, reads)).and_modify(|part| *part += 1).or_insert(0);
        ((gid, sid, reads, part), digests[&(gid, sid)])
    })
}
