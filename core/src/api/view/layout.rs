//! Finds the elements of a view in a kernel. All of it is written in the kernel language, and runs on the host too.

use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};
use std::slice::SliceIndex;

use anabranch_lang::__private::{Record, device, positions};
use anabranch_lang::lang::{global_id, global_id_y, global_id_z};

mod sealed {
    pub trait Sealed {}
}

/// A range of `usize` along one axis of a view: `a..b`, `a..`, `..b`, `..`, `a..=b` or `..=b`.
#[device(crate = "crate")]
pub trait AxisRange:
    RangeBounds<usize> + SliceIndex<[()], Output = [()]> + sealed::Sealed + Sized
{
    #[doc(hidden)]
    fn first(&self) -> usize;
}

/// A block of a view with `N` axes: a tuple or an array with an [`AxisRange`] for each. One axis needs neither.
#[device(crate = "crate")]
pub trait Ranges<const N: usize>: Bounded<N> + Sized {
    /// The first index and the length along each axis, which are checked against `shape`.
    #[doc(hidden)]
    #[track_caller]
    fn cut<T>(self, elements: &[T], shape: [usize; N]) -> [(usize, usize); N];
}

/// What the host needs of [`Ranges`]. No other crate can name it.
pub trait Bounded<const N: usize> {
    fn bounds(&self) -> [(Bound<usize>, Bound<usize>); N];
}

macro_rules! axis_ranges {
    ($($ty:ty, |$range:ident| $first:expr;)*) => {$(
        impl sealed::Sealed for $ty {}

        #[device(crate = "crate")]
        impl AxisRange for $ty {
            fn first(&self) -> usize {
                let $range = self;
                $first
            }
        }

        impl Bounded<1> for $ty {
            fn bounds(&self) -> [(Bound<usize>, Bound<usize>); 1] {
                [bounds_of(self)]
            }
        }

        #[device(crate = "crate")]
        impl Ranges<1> for $ty {
            #[track_caller]
            fn cut<T>(self, elements: &[T], shape: [usize; 1]) -> [(usize, usize); 1] {
                [cut_axis(self, elements, shape[0])]
            }
        }
    )*};
}

axis_ranges! {
    Range<usize>, |range| range.start;
    RangeFrom<usize>, |range| range.start;
    RangeInclusive<usize>, |range| *range.start();
    RangeTo<usize>, |_range| 0;
    RangeToInclusive<usize>, |_range| 0;
    RangeFull, |_range| 0;
}

macro_rules! tuples {
    ($($axes:literal: $($range:ident $axis:tt)*;)*) => {$(
        impl<$($range: AxisRange),*> Bounded<$axes> for ($($range,)*) {
            fn bounds(&self) -> [(Bound<usize>, Bound<usize>); $axes] {
                [$(bounds_of(&self.$axis)),*]
            }
        }

        #[device(crate = "crate")]
        impl<$($range: AxisRange),*> Ranges<$axes> for ($($range,)*) {
            #[track_caller]
            fn cut<T>(self, elements: &[T], shape: [usize; $axes]) -> [(usize, usize); $axes] {
                [$(cut_axis(self.$axis, elements, shape[$axis])),*]
            }
        }
    )*};
}

tuples! {
    1: A 0;
    2: A 0 B 1;
    3: A 0 B 1 C 2;
    4: A 0 B 1 C 2 D 3;
}

impl<R: AxisRange, const N: usize> Bounded<N> for [R; N] {
    fn bounds(&self) -> [(Bound<usize>, Bound<usize>); N] {
        self.each_ref().map(bounds_of)
    }
}

#[device(crate = "crate")]
impl<R: AxisRange, const N: usize> Ranges<N> for [R; N] {
    #[track_caller]
    fn cut<T>(self, elements: &[T], shape: [usize; N]) -> [(usize, usize); N] {
        let mut cuts = [(0, 0); N];
        #[unroll]
        for (axis, range) in self.into_iter().enumerate() {
            cuts[axis] = cut_axis(range, elements, shape[axis]);
        }
        cuts
    }
}

fn bounds_of(range: &impl AxisRange) -> (Bound<usize>, Bound<usize>) {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

#[device(crate = "crate")]
#[track_caller]
fn cut_axis<R: AxisRange, T>(range: R, elements: &[T], len: usize) -> (usize, usize) {
    // SAFETY: only a length is taken.
    (range.first(), unsafe { positions(elements, 0, len) }[range].len())
}

/// Where a view's elements are in a slice.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<const N: usize> {
    pub(super) shape: [usize; N],
    pub(super) strides: [usize; N],
    /// Present if the stride of the last axis is known to be one, or that of the axis before it. A kernel is compiled
    /// for each case.
    pub(super) row_major: Option<()>,
    pub(super) column_major: Option<()>,
}

impl<const N: usize> Record for Layout<N> {}

#[device(crate = "crate")]
impl<const N: usize> Layout<N> {
    /// For all of `len` elements, the last axis fastest.
    #[track_caller]
    pub(super) fn dense(shape: [usize; N], len: usize) -> Self {
        let (mut strides, mut size) = ([0; N], 1usize);
        #[unroll]
        for back in 0..N {
            strides[N - 1 - back] = size;
            size = size.saturating_mul(shape[N - 1 - back]);
        }
        assert!(size == len, "the shape does not have as many elements as the slice");
        Self { shape, strides, row_major: Some(()), column_major: None }
    }

    pub(super) fn stride(&self, axis: usize) -> usize {
        let is_one = axis + 1 == N && self.row_major.is_some()
            || axis + 2 == N && self.column_major.is_some();
        if is_one { 1 } else { self.strides[axis] }
    }

    pub(super) fn contains(&self, index: [usize; N]) -> bool {
        let mut is_inside = true;
        #[unroll]
        for (axis, index) in index.into_iter().enumerate() {
            is_inside = is_inside && index < self.shape[axis];
        }
        is_inside
    }

    #[track_caller]
    fn checked_step<T>(&self, elements: &[T], axis: usize, index: usize) -> usize {
        // SAFETY: nothing is read through the reference.
        let _checked = &unsafe { positions(elements, 0, self.shape[axis]) }[index];
        index * self.stride(axis)
    }

    /// Checks each axis.
    #[track_caller]
    pub(super) fn offset<T>(&self, elements: &[T], index: [usize; N]) -> usize {
        let mut offset = 0;
        #[unroll]
        for (axis, index) in index.into_iter().enumerate() {
            offset += self.checked_step(elements, axis, index);
        }
        offset
    }

    /// The same for the first of `len` neighbours along the last axis, which is at least one.
    #[track_caller]
    pub(super) fn offset_of_run<T>(&self, elements: &[T], index: [usize; N], len: usize) -> usize {
        let offset = self.offset(elements, index);
        self.checked_step(elements, N - 1, index[N - 1] + (len - 1));
        offset
    }

    /// The offset of a block, and its layout.
    #[track_caller]
    pub(super) fn block<T, R: Ranges<N>>(&self, elements: &[T], ranges: R) -> (usize, Self) {
        let (cuts, mut offset, mut block) = (ranges.cut(elements, self.shape), 0usize, *self);
        #[unroll]
        for (axis, (start, len)) in cuts.into_iter().enumerate() {
            offset = offset.wrapping_add(start.wrapping_mul(self.stride(axis)));
            block.shape[axis] = len;
        }
        // An empty block may start beyond the last element.
        (offset.min(elements.len()), block)
    }

    /// The same for the elements with one index along the first axis.
    #[track_caller]
    pub(super) fn row<T, const FEWER: usize>(
        &self,
        elements: &[T],
        index: usize,
    ) -> (usize, Layout<FEWER>) {
        let shape = std::array::from_fn(|axis| self.shape[axis + 1]);
        let strides = std::array::from_fn(|axis| self.strides[axis + 1]);
        let offset = self.checked_step(elements, 0, index).min(elements.len());
        (
            offset,
            Layout { shape, strides, row_major: self.row_major, column_major: self.column_major },
        )
    }

    pub(super) fn transposed(&self) -> Self {
        let (before, mut exchanged) = (N.saturating_sub(2), *self);
        exchanged.shape.swap(before, N - 1);
        exchanged.strides.swap(before, N - 1);
        if N > 1 {
            (exchanged.row_major, exchanged.column_major) = (self.column_major, self.row_major);
        }
        exchanged
    }

    pub(super) fn global_index(&self) -> [usize; N] {
        // With four axes, the first two share z.
        let inner = self.shape[N.saturating_sub(3)].max(1);
        std::array::from_fn(|axis| match N - 1 - axis {
            0 => global_id(),
            1 => global_id_y(),
            2 if N == 3 => global_id_z(),
            2 => global_id_z() % inner,
            _ => global_id_z() / inner,
        })
    }
}
