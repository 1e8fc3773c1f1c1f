//! The bytes of an allocation that an access touches, and how it touches them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Replaces every byte.
    Write,
    ReadWrite,
}

impl Mode {
    #[inline]
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }

    #[inline]
    pub(crate) fn reads(self) -> bool {
        self != Self::Write
    }
}

/// The most pieces that are looked at to treat one strided footprint exactly. Beyond that it counts as its span.
pub(crate) const MAX_PIECES: usize = 1 << 14;

/// A set of bytes: a range, or equal rows at a pitch, each of which is again such a set.
///
/// Nothing here takes time in proportion to the number of rows, unless two pitches have no small common multiple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    span: Range<usize>,
    rows: Option<Arc<Rows>>,
}

/// At least two.
#[derive(Debug, PartialEq, Eq)]
struct Rows {
    pitch: usize,
    /// It starts at zero, and ends within the pitch.
    row: Footprint,
}

/// What is left of a footprint that has been cut.
type Parts = SmallVec<[Footprint; 3]>;

/// Is given some rows of a grid, by their numbers, and the bytes that a footprint has in each of those.
type VisitRows<'a> = &'a mut dyn FnMut(Range<usize>, Footprint) -> ControlFlow<()>;

impl Footprint {
    #[inline]
    pub(crate) fn contiguous(bytes: Range<usize>) -> Self {
        Self { span: bytes, rows: None }
    }

    /// `count` of these, each `pitch` bytes after the one before it. The span must fit into the pitch.
    pub(crate) fn repeated(self, count: usize, pitch: usize) -> Self {
        let start = self.span.start;
        if count == 0 || self.is_empty() {
            return Self::contiguous(start..start);
        }
        let goes_on = match &self.rows {
            None => self.span.len() == pitch,
            Some(rows) => self.count() * rows.pitch == pitch,
        };
        let span = start..self.span.end + (count - 1) * pitch;
        match count == 1 || goes_on {
            true => Self { span, ..self },
            false => Self { span, rows: Some(Arc::new(Rows { pitch, row: self.moved_to(0) })) },
        }
    }

    /// From its first byte to its last.
    #[inline]
    pub(crate) fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The number of its bytes.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.rows.as_ref().map_or(self.span.len(), |rows| self.count() * rows.row.len())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.span.is_empty()
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        self.rows.is_none()
    }

    /// The distance between its outermost rows, if it has rows.
    pub(super) fn pitch(&self) -> Option<usize> {
        self.rows.as_ref().map(|rows| rows.pitch)
    }

    fn count(&self) -> usize {
        self.rows.as_ref().map_or(1, |it| (self.span.len() - it.row.span.end) / it.pitch + 1)
    }

    /// Its rows, their rows and so on, the outermost first.
    fn nested(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |outer| Some(&outer.rows.as_ref()?.row))
    }

    /// The number of rows and their pitch at each level, the outermost first.
    pub(crate) fn levels(&self) -> impl Iterator<Item = (usize, usize)> {
        self.nested().filter_map(|level| Some((level.count(), level.pitch()?)))
    }

    /// Its first range of adjoining bytes. All have this length.
    pub(crate) fn first_run(&self) -> Range<usize> {
        self.span.start..self.span.start + self.nested().last().map_or(0, |run| run.span.len())
    }

    /// The same shape, with another first byte.
    pub(crate) fn moved_to(&self, start: usize) -> Self {
        Self { span: start..start + self.span.len(), rows: self.rows.clone() }
    }

    /// Its bytes that lie in a range, in order. No part is empty.
    pub(crate) fn within(&self, range: &Range<usize>) -> Parts {
        let Some(shared) = overlap(&self.span, range) else { return Parts::new() };
        let Some(Rows { pitch, row }) = self.rows.as_deref().filter(|_| shared != self.span) else {
            return Parts::from_elem(Self { span: shared, rows: self.rows.clone() }, 1);
        };
        let row_at = |index: usize| row.moved_to(self.span.start + index * pitch);
        let (from, to) = (shared.start - self.span.start, shared.end - self.span.start);
        let first_whole = from.div_ceil(*pitch);
        let after_whole = first_whole.max((to + pitch - row.span.end) / pitch);
        let mut parts = Parts::new();
        if from / pitch < first_whole {
            parts.extend(row_at(from / pitch).within(&shared));
        }
        if first_whole < after_whole {
            parts.push(row_at(first_whole).repeated(after_whole - first_whole, *pitch));
        }
        parts.extend(row_at(after_whole).within(&shared));
        parts
    }

    /// The pitch at which to compare it with rows at `pitch`: their common multiple, if it repeats at that.
    pub(super) fn period(&self, pitch: usize) -> usize {
        let Some(own) = self.pitch() else { return pitch };
        let multiple = (own / greatest_common_divisor(own, pitch)).checked_mul(pitch);
        multiple.filter(|multiple| *multiple < self.span.len()).unwrap_or(pitch)
    }

    /// Lays it on a grid whose rows have `pitch` bytes from byte zero on. If its own pitch divides that, it takes only a
    /// few visits, and else one for each row.
    pub(super) fn fold(&self, pitch: usize, visit: VisitRows<'_>) -> ControlFlow<()> {
        let (first, end) = (self.span.start / pitch, self.span.end.div_ceil(pitch));
        let in_row = |index: usize| {
            let parts = self.within(&(index * pitch..(index + 1) * pitch)).into_iter();
            parts.map(move |part| part.moved_to(part.span.start - index * pitch))
        };
        match self.rows.as_deref() {
            // Each of its rows spans some of the grid's, and is laid there by itself.
            Some(own) if own.pitch > pitch => (0..self.count()).try_for_each(|index| {
                own.row.moved_to(self.span.start + index * own.pitch).fold(pitch, visit)
            }),
            // Each row of the grid gets another pattern.
            Some(own) if !pitch.is_multiple_of(own.pitch) => (first..end)
                .try_for_each(|index| in_row(index).try_for_each(|it| visit(index..index + 1, it))),
            _ => {
                // Only the first and the last row can differ from the others.
                let last = end.saturating_sub(1).max(first + 1);
                let mut found = SmallVec::<[(Range<usize>, Self); 4]>::new();
                for rows in [first..first + 1, first + 1..last, last..end] {
                    for part in in_row(rows.start).filter(|_| !rows.is_empty()) {
                        match found.iter_mut().find(|it| it.0.end == rows.start && it.1 == part) {
                            Some((known, _)) => known.end = rows.end,
                            None => found.push((rows.clone(), part)),
                        }
                    }
                }
                found.into_iter().try_for_each(|(rows, part)| visit(rows, part))
            }
        }
    }

    /// Whether both have a byte in common, or finding out would take more than [`MAX_PIECES`].
    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        overlap(&self.span, &other.span).is_some()
            && self.find_shared(other, &mut { MAX_PIECES }).is_break()
    }

    fn find_shared(&self, other: &Self, budget: &mut usize) -> ControlFlow<()> {
        spend(budget)?;
        self.within(&other.span).into_iter().try_for_each(|part| {
            let Some(Rows { pitch, row }) = other.rows.as_deref() else {
                return ControlFlow::Break(());
            };
            let period = part.period(*pitch);
            let rows = row.clone().repeated(period / pitch, *pitch);
            let from_other = part.moved_to(part.span.start - other.span.start);
            from_other.fold(period, &mut |_, folded| folded.find_shared(&rows, budget))
        })
    }

    /// Both as one, if `next` lies beside this or goes on with its rows.
    pub(crate) fn joined(&self, next: &Self) -> Option<Self> {
        let start = self.span.start;
        let distance = next.span.start.checked_sub(start)?;
        let Some(pitch) = self.pitch().max(next.pitch()) else {
            return (distance == self.span.len()).then(|| Self::contiguous(start..next.span.end));
        };
        let as_rows = |whole: &Self| match whole.rows.as_deref() {
            Some(rows) if rows.pitch == pitch => (rows.row.clone(), whole.count()),
            _ => (whole.moved_to(0), 1),
        };
        let ((row, count), (next_row, next_count)) = (as_rows(self), as_rows(next));
        if row == next_row && distance == count * pitch {
            return Some(row.moved_to(start).repeated(count + next_count, pitch));
        }
        let wider = row.joined(&next_row.moved_to(distance))?;
        (count == next_count && wider.span.end <= pitch)
            .then(|| wider.moved_to(start).repeated(count, pitch))
    }
}

/// Takes one from a budget, or breaks if that is spent.
pub(super) fn spend(budget: &mut usize) -> ControlFlow<()> {
    budget.checked_sub(1).map_or(ControlFlow::Break(()), |rest| {
        *budget = rest;
        ControlFlow::Continue(())
    })
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// The bytes that two ranges share, if any.
#[inline]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}
