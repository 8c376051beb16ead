//! A vector in small pieces, so that growing never moves more than one of them: a table of
//! millions must not stop its worker, nor hold twice what it needs.

use std::ops::{Index, IndexMut};

const PAGE: usize = 32;
/// The last page grows by this many.
const STEP: usize = 8;

pub(super) struct Pages<T> {
    /// All but the last are full, and none is empty.
    pages: Vec<Vec<T>>,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self { pages: Vec::new() }
    }
}

impl<T> Pages<T> {
    pub(super) fn len(&self) -> usize {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE + last.len())
    }

    #[inline(always)]
    pub(super) fn get(&self, at: usize) -> Option<&T> {
        self.pages.get(at / PAGE)?.get(at % PAGE)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, at: usize) -> Option<&mut T> {
        self.pages.get_mut(at / PAGE)?.get_mut(at % PAGE)
    }

    pub(super) fn push(&mut self, value: T) {
        match self.pages.last_mut().filter(|last| last.len() < PAGE) {
            Some(last) => {
                if last.len() == last.capacity() {
                    last.reserve_exact(STEP);
                }
                last.push(value);
            }
            None => {
                // In a large table a whole spare page is little.
                let mut page =
                    Vec::with_capacity(if self.pages.len() < PAGE { STEP } else { PAGE });
                page.push(value);
                self.pages.push(page);
            }
        }
    }

    /// Puts the last value in the place of the one removed.
    pub(super) fn swap_remove(&mut self, at: usize) -> T {
        let last = self.pages.last_mut().and_then(Vec::pop).expect("`at` is in use");
        self.pages.pop_if(|page| page.is_empty());
        if self.pages.capacity() > 4 * self.pages.len().max(1) {
            self.pages.shrink_to(2 * self.pages.len());
        }
        match self.get_mut(at) {
            Some(place) => std::mem::replace(place, last),
            None => last,
        }
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.pages.iter().map(Vec::capacity).sum()
    }
}

impl<T> Index<usize> for Pages<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, at: usize) -> &T {
        &self.pages[at / PAGE][at % PAGE]
    }
}

impl<T> IndexMut<usize> for Pages<T> {
    #[inline(always)]
    fn index_mut(&mut self, at: usize) -> &mut T {
        &mut self.pages[at / PAGE][at % PAGE]
    }
}
