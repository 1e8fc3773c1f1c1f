//! Values for disjoint ranges of bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::footprint::overlap;

/// By its first byte, each range's end and value. No range is empty.
#[derive(Clone)]
pub(super) struct RangeMap<T>(BTreeMap<usize, (usize, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> RangeMap<T> {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The value of just this range.
    #[inline]
    pub(super) fn exact(&mut self, bytes: &Range<usize>) -> Option<&mut T> {
        self.0.get_mut(&bytes.start).filter(|(end, _)| *end == bytes.end).map(|(_, value)| value)
    }

    /// The parts of `bytes` that have values, from the last to the first.
    #[inline]
    pub(super) fn overlapping(
        &self,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, &T)> {
        // Most accesses have the range of an earlier one, and a lookup is far quicker than a search.
        let mut exact =
            self.0.get_key_value(&bytes.start).filter(|(_, (end, _))| *end == bytes.end);
        let mut before = (exact.is_none() && !self.0.is_empty()).then(|| self.0.range(..bytes.end));
        std::iter::from_fn(move || {
            let (start, (end, value)) = exact.take().or_else(|| before.as_mut()?.next_back())?;
            Some((overlap(&(*start..*end), &bytes)?, value))
        })
    }

    /// The same, with the gaps between those parts.
    pub(super) fn stretches(
        &self,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Option<&T>)> {
        let (mut parts, mut end) = (self.overlapping(bytes.clone()).peekable(), bytes.end);
        std::iter::from_fn(move || {
            let (start, value) = match parts.next_if(|(part, _)| part.end == end) {
                Some((part, value)) => (part.start, Some(value)),
                None => (parts.peek().map_or(bytes.start, |(part, _)| part.end), None),
            };
            (start < end).then(|| (start..std::mem::replace(&mut end, start), value))
        })
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().map(|(_, value)| value)
    }

    /// Adds a range that overlaps none.
    pub(super) fn insert(&mut self, bytes: Range<usize>, value: T) {
        self.0.insert(bytes.start, (bytes.end, value));
    }

    /// Removes and gives all within `bytes`, from the first to the last. `prepare` sees a value before it is cloned,
    /// because its range reaches beyond `bytes`.
    pub(super) fn take(
        &mut self,
        bytes: &Range<usize>,
        mut prepare: impl FnMut(&mut T),
    ) -> impl Iterator<Item = (Range<usize>, T)> {
        for at in [bytes.start, bytes.end] {
            if let Some((_, (end, value))) =
                self.0.range_mut(..at).next_back().filter(|(_, (end, _))| *end > at)
            {
                prepare(value);
                let rest = (std::mem::replace(end, at), value.clone());
                self.0.insert(at, rest);
            }
        }
        self.0
            .extract_if(bytes.clone(), |_, _| true)
            .map(|(start, (end, value))| (start..end, value))
    }

    /// Replaces each value by what `thin` leaves of it, and joins neighbours whose values are then the same.
    pub(super) fn compact(
        &mut self,
        mut thin: impl FnMut(T) -> Option<T>,
        is_same: impl Fn(&T, &T) -> bool,
    ) {
        let mut kept: Vec<(usize, (usize, T))> = Vec::new();
        for (start, (end, value)) in std::mem::take(&mut self.0) {
            let Some(value) = thin(value) else { continue };
            match kept.last_mut() {
                Some((_, left)) if left.0 == start && is_same(&left.1, &value) => left.0 = end,
                _ => kept.push((start, (end, value))),
            }
        }
        self.0 = kept.into_iter().collect();
    }
}
