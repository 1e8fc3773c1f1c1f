//! Values for disjoint sets of bytes, which may be strided.
//!
//! A range of the map has one value, or *rows*: a pitch, and another such map for the bytes of every row. Byte `b` has
//! the value that the inner map has for `b % pitch`. So a column is one entry there, however many rows it has.

#[cfg(test)]
mod tests;

use std::ops::{ControlFlow, Range};

use smallvec::SmallVec;

use super::footprint::{Footprint, MAX_PIECES, overlap, spend};
use super::range_map::RangeMap;

#[derive(Clone)]
enum Segment<T> {
    Value(T),
    /// A segment that is shorter than its pitch has only some of these values.
    Rows {
        pitch: usize,
        row: Box<Segments<T>>,
    },
}

type Segments<T> = RangeMap<Segment<T>>;

/// Is given a part of a footprint, and the value of all its bytes.
type VisitPiece<'v, 'a, T> = &'v mut dyn FnMut(Footprint, Option<&'a T>);

pub(crate) struct FootprintMap<T> {
    segments: Segments<T>,
    /// No fewer than the segments within rows.
    nested: usize,
}

impl<T> Default for FootprintMap<T> {
    fn default() -> Self {
        Self { segments: Segments::default(), nested: 0 }
    }
}

impl<T: Clone> FootprintMap<T> {
    /// About the number of its entries, and never fewer.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.segments.len() + self.nested
    }

    /// The value of just these bytes, if they are a range.
    #[inline]
    pub(crate) fn exact(&mut self, bytes: &Footprint) -> Option<&mut T> {
        match self.segments.exact(&bytes.span()) {
            Some(Segment::Value(value)) if bytes.is_contiguous() => Some(value),
            _ => None,
        }
    }

    /// Visits the values of a footprint's bytes, each with some adjoining bytes that have it. Ranges come from the last
    /// to the first.
    #[inline]
    pub(crate) fn overlapping<'a>(
        &'a self,
        footprint: &Footprint,
        mut visit: impl FnMut(Range<usize>, &'a T),
    ) {
        for (bytes, segment) in self.segments.overlapping(footprint.span()) {
            match segment {
                Segment::Value(value) if footprint.is_contiguous() => visit(bytes, value),
                _ => segment.values(footprint, &bytes, &mut visit),
            }
        }
    }

    /// Cuts a footprint into pieces whose bytes have one value or none, and visits those.
    pub(crate) fn pieces<'a>(
        &'a self,
        footprint: &Footprint,
        mut visit: impl FnMut(Footprint, Option<&'a T>),
    ) {
        let _ = pieces(&self.segments, footprint, &mut { usize::MAX }, &mut visit);
    }

    /// The steps that it takes to visit or change a strided footprint, unless they are over [`MAX_PIECES`].
    pub(crate) fn effort(&self, footprint: &Footprint) -> Option<usize> {
        let mut budget = MAX_PIECES;
        pieces(&self.segments, footprint, &mut budget, &mut |_, _| {}).continue_value()?;
        Some(MAX_PIECES - budget)
    }

    /// Gives all bytes of a footprint one value, or none. `prepare` sees a value before it is cloned.
    pub(crate) fn set(
        &mut self,
        footprint: &Footprint,
        value: Option<T>,
        mut prepare: impl FnMut(&mut T),
    ) {
        let (edit, made) = (Edit::Set(value), &mut self.nested);
        Editor { edit, prepare: &mut prepare, made }.apply(&mut self.segments, footprint);
    }

    /// Replaces each value of a footprint's bytes, or the lack of one. `prepare` is as for [`FootprintMap::set`].
    pub(crate) fn update(
        &mut self,
        footprint: &Footprint,
        mut change: impl FnMut(Option<T>) -> Option<T>,
        mut prepare: impl FnMut(&mut T),
    ) {
        let (edit, made) = (Edit::Change(&mut change), &mut self.nested);
        Editor { edit, prepare: &mut prepare, made }.apply(&mut self.segments, footprint);
    }

    /// Drops the values that `keep` refuses, and joins neighbours whose values are then the same.
    pub(crate) fn compact(
        &mut self,
        mut keep: impl FnMut(&mut T) -> bool,
        is_same: impl Fn(&T, &T) -> bool,
    ) {
        compact(&mut self.segments, &mut keep, &is_same);
        self.nested = 0;
        for segment in self.segments.values_mut() {
            self.nested += segment.for_each(&mut |_| {});
        }
    }
}

impl<T: Clone> Segment<T> {
    /// Visits each value, and returns the number of segments within this one.
    fn for_each(&mut self, visit: &mut dyn FnMut(&mut T)) -> usize {
        match self {
            Self::Value(value) => {
                visit(value);
                0
            }
            Self::Rows { row, .. } => row.values_mut().map(|inner| 1 + inner.for_each(visit)).sum(),
        }
    }

    /// Visits the values that a footprint has in `bytes` of this segment.
    #[inline(never)]
    fn values<'a>(
        &'a self,
        footprint: &Footprint,
        bytes: &Range<usize>,
        visit: &mut dyn FnMut(Range<usize>, &'a T),
    ) {
        for part in footprint.within(bytes) {
            let _ = self.pieces(&part, &mut { usize::MAX }, &mut |piece, value| {
                value.into_iter().for_each(|value| visit(piece.first_run(), value));
            });
        }
    }

    /// Visits the pieces of a footprint that lies within this segment.
    fn pieces<'a>(
        &'a self,
        footprint: &Footprint,
        budget: &mut usize,
        visit: VisitPiece<'_, 'a, T>,
    ) -> ControlFlow<()> {
        let (pitch, row) = match self {
            Self::Value(value) => {
                visit(footprint.clone(), Some(value));
                return ControlFlow::Continue(());
            }
            Self::Rows { pitch, row } => (*pitch, row),
        };
        let period = footprint.period(pitch);
        footprint.fold(period, &mut |rows, folded| {
            let unfolded = &mut |piece: Footprint, value: Option<&'a T>| {
                let first = piece.moved_to(rows.start * period + piece.span().start);
                visit(first.repeated(rows.len(), period), value);
            };
            match period == pitch {
                true => pieces(row, &folded, budget, unfolded),
                false => self.pieces(&folded, budget, unfolded),
            }
        })
    }

    /// The same values in the simplest form, unless there are none.
    fn simplified(self) -> Option<Self> {
        let Self::Rows { pitch, mut row } = self else { return Some(self) };
        // Rows within a row count from its start, which only some pitches allow to forget.
        let is_whole = |inner: &mut Self| match inner {
            Self::Value(_) => true,
            Self::Rows { pitch: inner, .. } => pitch.is_multiple_of(*inner),
        };
        if row.exact(&(0..pitch)).is_some_and(is_whole) {
            return row.take(&(0..pitch), |_| {}).next().map(|(_, inner)| inner);
        }
        (row.len() > 0).then_some(Self::Rows { pitch, row })
    }

    fn is_same(&self, other: &Self, is_same: &dyn Fn(&T, &T) -> bool) -> bool {
        match (self, other) {
            (Self::Value(own), Self::Value(other)) => is_same(own, other),
            (Self::Rows { pitch, row }, Self::Rows { pitch: other_pitch, row: other }) => {
                let mut pairs = row.overlapping(0..*pitch).zip(other.overlapping(0..*pitch));
                (pitch, row.len()) == (other_pitch, other.len())
                    && pairs.all(|(a, b)| a.0 == b.0 && a.1.is_same(b.1, is_same))
            }
            _ => false,
        }
    }
}

fn pieces<'a, T: Clone>(
    segments: &'a Segments<T>,
    footprint: &Footprint,
    budget: &mut usize,
    visit: VisitPiece<'_, 'a, T>,
) -> ControlFlow<()> {
    segments.stretches(footprint.span()).try_for_each(|(bytes, segment)| {
        spend(budget)?;
        for part in footprint.within(&bytes) {
            match segment {
                Some(segment) => segment.pieces(&part, budget, visit)?,
                None => visit(part, None),
            }
        }
        ControlFlow::Continue(())
    })
}

fn compact<T: Clone>(
    segments: &mut Segments<T>,
    keep: &mut dyn FnMut(&mut T) -> bool,
    is_same: &dyn Fn(&T, &T) -> bool,
) {
    let thinned = |mut segment: Segment<T>| {
        match &mut segment {
            Segment::Value(value) => keep(value).then_some(())?,
            Segment::Rows { row, .. } => compact(row, keep, is_same),
        }
        segment.simplified()
    };
    segments.compact(thinned, |a, b| a.is_same(b, is_same));
}

enum Edit<'a, T> {
    Set(Option<T>),
    Change(&'a mut dyn FnMut(Option<T>) -> Option<T>),
}

/// Carries out an edit.
struct Editor<'a, T> {
    edit: Edit<'a, T>,
    prepare: &'a mut dyn FnMut(&mut T),
    /// Counts the segments that are made within rows.
    made: &'a mut usize,
}

impl<T: Clone> Editor<'_, T> {
    fn take<'s>(
        &'s mut self,
        segments: &'s mut Segments<T>,
        bytes: &Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Segment<T>)> {
        segments.take(bytes, |cloned| *self.made += cloned.for_each(self.prepare))
    }

    /// Edits the bytes of a footprint. A strided one is first cut where the segments change. Each part then lies in one
    /// stretch, which becomes rows of a pitch that suits both, and the edit goes to the places within a row.
    fn apply(&mut self, segments: &mut Segments<T>, footprint: &Footprint) {
        let span = footprint.span();
        let Some(pitch) = footprint.pitch() else { return self.apply_to_range(segments, span) };
        let rounded = |pitch: usize| span.start / pitch * pitch..span.end.next_multiple_of(pitch);
        let stretches = segments.stretches(span.clone());
        if segments.stretches(span.clone()).nth(1).is_some() {
            let parts = Vec::from_iter(stretches.flat_map(|(bytes, _)| footprint.within(&bytes)));
            return parts.iter().for_each(|part| self.apply(segments, part));
        }
        let known = stretches.last().and_then(|(_, segment)| match segment {
            Some(Segment::Rows { pitch, .. }) => Some(*pitch),
            _ => None,
        });
        let pitch = known.map_or(pitch, |known| footprint.period(known));
        // Whole rows where the neighbours allow, so that the next column finds the same segment.
        let mut around = segments.stretches(rounded(pitch)).map(|(bytes, _)| bytes);
        let Some(own) = around.find(|bytes| bytes.contains(&span.start)) else { return };
        drop(around);
        if known != Some(pitch) {
            let mut row = Box::new(Segments::default());
            self.take(segments, &own).for_each(|(_, earlier)| row.insert(0..pitch, earlier));
            segments.insert(own.clone(), Segment::Rows { pitch, row });
        }
        let _ = footprint.fold(pitch, &mut |rows, folded| {
            let bytes = overlap(&(rows.start * pitch..rows.end * pitch), &own).unwrap_or_default();
            for (bytes, mut segment) in Vec::from_iter(self.take(segments, &bytes)) {
                self.apply_to_rows(&mut segment, &folded);
                segments.insert(bytes, segment);
            }
            ControlFlow::Continue(())
        });
    }

    fn apply_to_rows(&mut self, segment: &mut Segment<T>, in_row: &Footprint) {
        if let Segment::Rows { row, .. } = segment {
            let before = row.len();
            self.apply(row, in_row);
            *self.made += 1 + row.len().saturating_sub(before);
        }
    }

    fn apply_to_range(&mut self, segments: &mut Segments<T>, bytes: Range<usize>) {
        if bytes.is_empty() {
            return;
        }
        if let Edit::Set(value) = &self.edit {
            let value = value.clone();
            self.take(segments, &bytes).for_each(drop);
            return value
                .into_iter()
                .for_each(|it| segments.insert(bytes.clone(), Segment::Value(it)));
        }
        let (mut at, mut all) = (bytes.start, SmallVec::<[_; 3]>::new());
        for (part, segment) in self.take(segments, &bytes) {
            all.push((std::mem::replace(&mut at, part.end)..part.start, None));
            all.push((part, Some(segment)));
        }
        all.push((at..bytes.end, None));
        for (part, segment) in all.into_iter().filter(|(part, _)| !part.is_empty()) {
            let changed = match segment {
                None => self.changed(None),
                Some(Segment::Value(value)) => self.changed(Some(value)),
                Some(mut rows @ Segment::Rows { pitch, .. }) => {
                    self.apply_to_rows(&mut rows, &Footprint::contiguous(0..pitch));
                    rows.simplified()
                }
            };
            changed.into_iter().for_each(|changed| segments.insert(part.clone(), changed));
        }
    }

    fn changed(&mut self, value: Option<T>) -> Option<Segment<T>> {
        match &mut self.edit {
            Edit::Set(value) => value.clone(),
            Edit::Change(change) => change(value),
        }
        .map(Segment::Value)
    }
}
