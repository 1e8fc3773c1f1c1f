//! A map by first byte that is quick for a buffer which is only ever used whole.

use std::collections::BTreeMap;

pub(super) struct Segments<T> {
    /// The one at byte zero, if there is no other and it has not been moved to the map.
    only: Option<T>,
    all: BTreeMap<usize, T>,
}

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self { only: None, all: BTreeMap::new() }
    }
}

impl<T> Segments<T> {
    #[inline(always)]
    pub(super) fn get(&self, start: usize) -> Option<&T> {
        match &self.only {
            Some(only) => (start == 0).then_some(only),
            None => self.all.get(&start),
        }
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, start: usize) -> Option<&mut T> {
        match &mut self.only {
            Some(only) => (start == 0).then_some(only),
            None => self.all.get_mut(&start),
        }
    }

    /// Those that start before `end`, which is not zero, from the last to the first.
    pub(super) fn before(&self, end: usize) -> impl Iterator<Item = (usize, &T)> {
        let others = self.all.range(..end).rev().map(|(start, it)| (*start, it));
        others.chain(self.only.iter().map(|only| (0, only)))
    }

    /// Adds one that overlaps none.
    pub(super) fn insert(&mut self, start: usize, segment: T) {
        if start == 0 && self.all.is_empty() {
            self.only = Some(segment);
        } else {
            self.map().insert(start, segment);
        }
    }

    /// All of them, for any other change.
    pub(super) fn map(&mut self) -> &mut BTreeMap<usize, T> {
        self.all.extend(self.only.take().map(|only| (0, only)));
        &mut self.all
    }

    pub(super) fn len(&self) -> usize {
        self.all.len() + usize::from(self.only.is_some())
    }
}
