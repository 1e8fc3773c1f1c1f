//! The methods of slices and arrays.

use std::cmp::Ordering;
use std::ops::{Range, RangeFrom, RangeInclusive, RangeTo};
use std::slice::{
    Chunks, ChunksExact, ChunksExactMut, ChunksMut, Iter, IterMut, SliceIndex, Windows,
};

use anabranch_macros::builtin;

use crate::iter::indexed;
use crate::memory::{Shared, SharedSlice};
use crate::ops::{DeviceOrd, DevicePartialEq};

/// The element at an index that is in bounds.
#[builtin]
#[intrinsic(Element)]
pub(crate) fn element<'a, T>(slice: &[T], index: usize) -> &'a mut T;

/// The `len` elements from `start` on, which are in bounds.
#[builtin]
#[intrinsic(Part)]
fn part<'a, T>(slice: &[T], start: usize, len: usize) -> &'a mut [T];

/// The positions along an axis, for an index or a range to be checked against. `start` is zero.
///
/// # Safety
/// No element of the result is read. On a device it stands for one of `elements`, which need not be there.
#[builtin]
#[intrinsic(Part)]
#[allow(unsafe_code)]
pub unsafe fn positions<T>(elements: &[T], start: usize, len: usize) -> &'static [()] {
    let _ = elements;
    &[(); usize::MAX][start..len]
}

/// An index or a range, as the argument of `get`.
#[builtin]
#[diagnostic::on_unimplemented(
    message = "kernels cannot `get` by `{Self}`; use an index, or a range with an end or a start"
)]
pub trait Position<T>: SliceIndex<[T]> + Sized {
    fn pick<'a>(self, slice: &[T]) -> Option<&'a mut Self::Output>;
}

#[builtin]
impl<T> Position<T> for usize {
    fn pick<'a>(self, slice: &[T]) -> Option<&'a mut T> {
        if self < slice.len() { Some(element(slice, self)) } else { None }
    }
}

#[builtin]
impl<T> Position<T> for Range<usize> {
    fn pick<'a>(self, slice: &[T]) -> Option<&'a mut [T]> {
        let fits = self.start <= self.end && self.end <= slice.len();
        if fits { Some(part(slice, self.start, self.end - self.start)) } else { None }
    }
}

#[builtin]
impl<T> Position<T> for RangeFrom<usize> {
    fn pick<'a>(self, slice: &[T]) -> Option<&'a mut [T]> {
        (self.start..slice.len()).pick(slice)
    }
}

#[builtin]
impl<T> Position<T> for RangeTo<usize> {
    fn pick<'a>(self, slice: &[T]) -> Option<&'a mut [T]> {
        (0..self.end).pick(slice)
    }
}

#[builtin]
impl<T> Position<T> for RangeInclusive<usize> {
    fn pick<'a>(self, slice: &[T]) -> Option<&'a mut [T]> {
        // An empty range is exhausted unless its ends are the wrong way round.
        let (start, end) = (*self.start(), self.end().checked_add(1)?);
        (if self.is_empty() { start.max(end) } else { start }..end).pick(slice)
    }
}

/// Chunks of `size` elements. Unless they are `exact`, the last may be shorter.
#[builtin]
fn in_chunks<I, T>(slice: &[T], size: usize, exact: bool) -> I {
    assert!(size != 0);
    if exact {
        indexed(slice.len() / size, move |i| part(slice, i * size, size))
    } else {
        indexed(slice.len().div_ceil(size), move |i| {
            part(slice, i * size, size.min(slice.len() - i * size))
        })
    }
}

#[builtin(SliceMethods, SliceLookAlikes)]
impl<T> [T] {
    #[intrinsic(Len)]
    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn get<I: Position<T>>(&self, index: I) -> Option<&I::Output> {
        self.get_mut(index).map(|found| &*found)
    }

    fn get_mut<I: Position<T>>(&mut self, index: I) -> Option<&mut I::Output> {
        index.pick(self)
    }

    #[intrinsic(GetUnchecked)]
    unsafe fn get_unchecked(&self, index: usize) -> &T;

    #[intrinsic(GetUnchecked)]
    unsafe fn get_unchecked_mut(&mut self, index: usize) -> &mut T;

    fn first(&self) -> Option<&T> {
        self.get(0)
    }

    fn last(&self) -> Option<&T> {
        self.get(self.len() - 1)
    }

    fn first_mut(&mut self) -> Option<&mut T> {
        self.get_mut(0)
    }

    fn last_mut(&mut self) -> Option<&mut T> {
        self.get_mut(self.len() - 1)
    }

    fn split_at(&self, middle: usize) -> (&[T], &[T]) {
        (&self[..middle], &self[middle..])
    }

    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]) {
        (&mut self[..middle], &mut self[middle..])
    }

    fn swap(&mut self, a: usize, b: usize) {
        std::mem::swap(&mut self[a], &mut self[b]);
    }

    fn reverse(&mut self) {
        for i in 0..self.len() / 2 {
            std::mem::swap(element(self, i), element(self, self.len() - 1 - i));
        }
    }

    fn fill(&mut self, value: T)
    where
        T: Copy,
    {
        for i in 0..self.len() {
            *element(self, i) = value;
        }
    }

    fn copy_from_slice(&mut self, from: &[T]) {
        assert!(self.len() == from.len());
        for i in 0..self.len() {
            *element(self, i) = *element(from, i);
        }
    }

    fn contains(&self, value: &T) -> bool
    where
        T: DevicePartialEq,
    {
        self.iter().any(|element| *element == *value)
    }

    fn iter(&self) -> Iter<'_, T> {
        indexed(self.len(), move |i| element(self, i))
    }

    fn iter_mut(&mut self) -> IterMut<'_, T> {
        indexed(self.len(), move |i| element(self, i))
    }

    fn windows(&self, size: usize) -> Windows<'_, T> {
        assert!(size != 0);
        indexed(self.len().saturating_sub(size - 1), move |i| part(self, i, size))
    }

    fn chunks(&self, size: usize) -> Chunks<'_, T> {
        in_chunks(self, size, false)
    }

    fn chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
        in_chunks(self, size, false)
    }

    fn chunks_exact(&self, size: usize) -> ChunksExact<'_, T> {
        in_chunks(self, size, true)
    }

    fn chunks_exact_mut(&mut self, size: usize) -> ChunksExactMut<'_, T> {
        in_chunks(self, size, true)
    }

    // It probes where the host's does, so that both find the same one of several equal elements.
    fn binary_search_by<'a, F: FnMut(&'a T) -> Ordering>(
        &'a self,
        mut compare: F,
    ) -> Result<usize, usize>
    where
        T: 'a,
    {
        if self.is_empty() {
            return Err(0);
        }
        let (mut first, mut count) = (0, self.len());
        #[iteration(true)]
        loop {
            if count == 1 {
                break;
            }
            let middle = first + count / 2;
            first = if compare(element(self, middle)).is_gt() { first } else { middle };
            count -= count / 2;
        }
        let order = compare(element(self, first));
        if order.is_eq() { Ok(first) } else { Err(first + order.is_lt() as usize) }
    }

    fn binary_search(&self, value: &T) -> Result<usize, usize>
    where
        T: DeviceOrd,
    {
        self.binary_search_by(|element| Ord::cmp(element, value))
    }

    fn partition_point<P: FnMut(&T) -> bool>(&self, mut is_before: P) -> usize {
        let found = self
            .binary_search_by(|it| if is_before(it) { Ordering::Less } else { Ordering::Greater });
        found.unwrap_or_else(|position| position)
    }
}

impl<T, const N: usize> SliceLookAlikes<T> for [T; N] {}
impl<T, const N: usize> SliceLookAlikes<T> for Shared<T, N> {}
impl<T> SliceLookAlikes<T> for SharedSlice<T> {}

#[builtin(ArrayMethods)]
impl<T, const N: usize> [T; N] {
    fn map<F: FnMut(T) -> U, U>(self, mut convert: F) -> [U; N] {
        std::array::from_fn(|i| convert(*element(&self, i)))
    }

    #[intrinsic(Identity)]
    fn as_slice(&self) -> &[T];

    fn as_mut_slice(&mut self) -> &mut [T] {
        self
    }
}
