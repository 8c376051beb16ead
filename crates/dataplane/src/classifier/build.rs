//! Compiles an [`Index`] in one sweep over the ends of all ranges.

use std::collections::HashMap;
use std::ptr;

use super::index::{Cell, Index, Key, SLOTS};
use super::rows::{Holder, Rows, RowsBuilder, width};

struct Span<K> {
    first: K,
    last: K,
    holder: Holder,
    /// Whether the tally counts it.
    counted: bool,
}

/// The first value in a span, or the first after it, and the span's number.
type Edge<K> = (K, u32);

/// Each of `rules` lists its parts, or is `None` to accept anything. A part that several rules
/// share is read once. `bounds` leaves out the members that belong in another index.
pub(super) fn index<'a, T: 'a, K: Key>(
    rules: impl ExactSizeIterator<Item = Option<impl IntoIterator<Item = &'a [T]>>>,
    bounds: impl Fn(&T) -> Option<(K, K)>,
) -> Option<Index<K>> {
    let count = rules.len();
    let (mut wild, mut parts, mut places) = (Vec::new(), Vec::new(), HashMap::new());
    for (rule, list) in rules.enumerate() {
        wild.extend(list.is_none().then_some(rule));
        for part in list.into_iter().flatten() {
            let place = *places.entry(ptr::from_ref(part)).or_insert(parts.len());
            if place == parts.len() {
                parts.push((part, Vec::new()));
            }
            parts[place].1.push(rule);
        }
    }
    if wild.len() == count {
        return None;
    }

    let mut rows = RowsBuilder::new(count);
    let span = |(first, last), holder| Span { first, last, holder, counted: false };
    let mut spans = vec![span((0.into(), K::MAX), rows.holder(&wild))];
    for (part, rules) in parts {
        let mut holder = None;
        for range in part.iter().filter_map(&bounds) {
            spans.push(span(range, *holder.get_or_insert_with(|| rows.holder(&rules))));
        }
    }
    Some(sweep(spans, rows, Tally::new(count)))
}

fn sweep<K: Key>(mut spans: Vec<Span<K>>, mut rows: RowsBuilder, mut tally: Tally) -> Index<K> {
    let mut edges: Vec<Edge<K>> = Vec::with_capacity(2 * spans.len());
    for (span, number) in spans.iter().zip(0..) {
        edges.push((span.first, number));
        edges.extend((span.last < K::MAX).then(|| (span.last + 1.into(), number)));
    }
    edges.sort_unstable_by_key(|&(key, _)| key);

    let (mut cells, mut lasts) = (Vec::new(), Vec::new());
    let (mut ahead, mut listed_before, mut throughout) = (&edges[..], Vec::new(), 0);
    while let Some(&(first, _)) = ahead.first() {
        let (taken, listed) = next_cell(ahead, &spans);
        let (inside, beyond) = ahead.split_at(taken);
        let last = beyond.first().map_or(K::MAX, |&(key, _)| key - 1.into());
        // Only a span with an edge in this cell or the one before can start or cease to cover.
        let mut changed = false;
        for number in inside.iter().map(|&(_, number)| number).chain(listed_before) {
            let span = &mut spans[number as usize];
            let covers = span.first <= first && last <= span.last;
            if covers != span.counted {
                tally.count(&rows.rows, span.holder, covers);
                (span.counted, changed) = (covers, true);
            }
        }
        if changed {
            throughout = rows.add(&tally.row());
        }
        cells.push(cell(listed.iter().map(|&number| &spans[number as usize]), throughout));
        lasts.push(last);
        (ahead, listed_before) = (beyond, listed);
    }
    Index::new(cells, lasts, rows.finish())
}

/// How many edges the cell that starts at the first of them takes, and the spans it must list.
fn next_cell<K: Key>(edges: &[Edge<K>], spans: &[Span<K>]) -> (usize, Vec<u32>) {
    let (mut taken, mut listed) = (0, Vec::with_capacity(SLOTS));
    for together in edges.chunk_by(|a, b| a.0 == b.0) {
        if taken > 0 {
            let before = listed.len();
            let is_new = |&&(key, number): &&Edge<K>| {
                let first = spans[number as usize].first;
                first == key || first <= edges[0].0
            };
            listed.extend(together.iter().filter(is_new).map(|&(_, number)| number));
            if listed.len() > SLOTS {
                listed.truncate(before);
                break;
            }
        }
        taken += together.len();
    }
    (taken, listed)
}

fn cell<'a, K: Key + 'a>(listed: impl Iterator<Item = &'a Span<K>>, throughout: u32) -> Cell<K> {
    let (firsts, lasts) = ([K::MAX; SLOTS], [0.into(); SLOTS]);
    let mut cell = Cell { firsts, lasts, holders: Default::default(), throughout };
    for (slot, span) in listed.enumerate() {
        cell.firsts[slot] = span.first;
        cell.lasts[slot] = span.last;
        cell.holders[slot] = span.holder;
    }
    cell
}

/// How many spans of each rule cover a cell. For each word of a row it keeps a word for each
/// binary digit, lowest first, so that one step counts for 64 rules.
struct Tally(Vec<Vec<u64>>);

impl Tally {
    fn new(rules: usize) -> Self {
        Self(vec![Vec::new(); width(rules)])
    }

    fn count(&mut self, rows: &Rows, holder: Holder, up: bool) {
        rows.each_word(holder, &mut self.0, |digits, mut carry| {
            for digit in digits.iter_mut() {
                *digit ^= carry;
                carry &= if up { !*digit } else { *digit };
            }
            digits.extend((carry != 0).then_some(carry));
        });
    }

    /// The rules whose count is not zero.
    fn row(&self) -> Vec<u64> {
        self.0.iter().map(|digits| digits.iter().fold(0, |any, digit| any | digit)).collect()
    }
}
