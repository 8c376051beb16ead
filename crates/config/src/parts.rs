//! Named sets, each expanded once into parts that all who name it share.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Set;
use crate::document::Value;
use crate::error::Checked;
use crate::sets::{Item, Member, Sets};

/// A set of more small parts than this has them joined, or a group of ten thousand named
/// hosts would cost every rule that names it ten thousand pointers.
const FEW_PARTS: usize = 8;
const SMALL_PART: usize = 256;
/// Joining copies. Each entry written in a set pays for this many, which keeps memory linear.
const COPIES_PER_ENTRY: usize = 16;

pub(crate) struct Parts<T>(Vec<Set<T>>);

impl<T: Member> Parts<T> {
    pub(crate) fn new(sets: &Sets<'_>) -> Checked<Self> {
        let entries: usize = sets.innermost_first().map(|(_, list)| list.items().len()).sum();
        let mut copies_left = entries * COPIES_PER_ENTRY;
        let mut parts = Self(vec![Vec::new(); sets.innermost_first().len()]);
        for (set, list) in sets.innermost_first() {
            parts.0[set] = join_small(parts.gather(list, sets, |_| ())?, &mut copies_left);
        }
        Ok(parts)
    }

    /// What a rule's list holds or names.
    pub(crate) fn of(&self, list: Value<'_>, sets: &Sets<'_>) -> Checked<Set<T>> {
        self.gather(list, sets, |set| sets.note_use(set))
    }

    fn gather(&self, list: Value<'_>, sets: &Sets<'_>, named: impl Fn(usize)) -> Checked<Set<T>> {
        let (mut own, mut parts, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for item in list.some_items()? {
            match sets.item(item)? {
                Item::Member(member) => own.push(member),
                Item::Set(set) => {
                    named(set);
                    let new = self.0[set].iter().filter(|part| seen.insert(Arc::as_ptr(part)));
                    parts.extend(new.cloned());
                }
            }
        }
        if !own.is_empty() {
            parts.insert(0, own.into());
        }
        Ok(parts)
    }
}

fn join_small<T: Clone>(parts: Set<T>, copies_left: &mut usize) -> Set<T> {
    let is_small = |part: &Arc<[T]>| part.len() < SMALL_PART;
    let sizes = Vec::from_iter(parts.iter().filter(|part| is_small(part)).map(|part| part.len()));
    let copies: usize = sizes.iter().sum();
    if sizes.len() <= FEW_PARTS || copies > *copies_left {
        return parts;
    }
    *copies_left -= copies;
    let (small, mut large): (Set<T>, Set<T>) = parts.into_iter().partition(is_small);
    large.push(small.concat().into());
    large
}
