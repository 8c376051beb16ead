//! A vector in small pieces, so that growing never moves more than one of them: a table of
//! millions must not stop its worker, nor hold twice what it needs.

use std::ops::{Index, IndexMut};

use ngfwd_wire::{prefetch_all, prefetch_bytes};

const PAGE: usize = 32;
/// While pages are few, the last grows by this many. Later, a whole spare page is little.
const STEP: usize = 8;
const FEW_PAGES: usize = 8;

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

    #[inline(always)]
    pub(super) fn push(&mut self, value: T) {
        let page = self.page_with_room();
        page.push(value);
        // By the next push, its place has been loaded.
        prefetch_bytes(page.as_ptr_range().end.cast(), size_of::<T>());
    }

    fn page_with_room(&mut self) -> &mut Vec<T> {
        let step = if self.pages.len() < FEW_PAGES { STEP } else { PAGE };
        if self.pages.last().is_none_or(|last| last.len() == PAGE) {
            self.pages.push(Vec::with_capacity(step));
        }
        let last = self.pages.last_mut().expect("there is a page");
        if last.len() == last.capacity() {
            last.reserve_exact(STEP);
        }
        last
    }

    /// Puts the last value in the place of the one removed.
    #[inline(always)]
    pub(super) fn swap_remove(&mut self, at: usize) -> T {
        let last = self.pages.last_mut().and_then(Vec::pop).expect("`at` is in use");
        self.pages.pop_if(|page| page.is_empty());
        if self.pages.capacity() > 4 * self.pages.len().max(1) {
            self.pages.shrink_to(2 * self.pages.len());
        }
        // Removals come in runs, and the next one moves this value.
        self.pages.last().and_then(|page| page.last()).inspect(|&next| prefetch_all(next));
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
