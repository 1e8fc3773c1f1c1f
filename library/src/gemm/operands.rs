//! The factors and the result, as all kernels of a product see them.
//!
//! A place is `[batch, row, column]`, whether or not the views have an axis for the batch. The *depth* is the axis that
//! is summed over, and a factor's *lines* are the rows of `a` or the columns of `b`.

use anabranch::prelude::*;
use anabranch::{Call, Result};

use crate::steps::Steps;

/// What is applied to each sum.
pub(super) trait Finish<A, const N: usize>:
    Fn(A, A, [usize; N]) -> A + Copy + 'static
{
}

impl<A, const N: usize, F: Fn(A, A, [usize; N]) -> A + Copy + 'static> Finish<A, N> for F {}

/// The arguments of a product whose shapes fit.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, T: Number, U: Number, F, const N: usize> {
    pub(super) a: &'a BufferView<T, N>,
    pub(super) b: &'a BufferView<T, N>,
    pub(super) finish: DeviceFn<F>,
    pub(super) output: &'a OutputBuffers<U, N>,
}

impl<T: Number, U: Number, F, const N: usize> Product<'_, T, U, F, N> {
    /// The number of blocks of this size in the result.
    pub(super) fn blocks(&self, [rows, columns]: [usize; 2]) -> usize {
        let shape = in_three(self.output.c.shape());
        shape[0] * shape[1].div_ceil(rows) * shape[2].div_ceil(columns)
    }

    /// Whether the result has whole blocks of this size, and enough to keep most of the device busy.
    pub(super) fn fills(&self, steps: &Steps<'_>, block: [usize; 2]) -> bool {
        let shape = in_three(self.output.c.shape());
        shape[1] >= block[0]
            && shape[2] >= block[1]
            && 3 * self.blocks(block) >= 2 * steps.device().compute_units()
    }
}

/// A launch that a device allows.
pub(super) struct Planned {
    pub(super) call: Call,
    pub(super) groups: usize,
    pub(super) size: [usize; 3],
}

impl Planned {
    #[track_caller]
    pub(super) fn enqueue(self, steps: &mut Steps<'_>) -> Result<Event> {
        steps.launch(self.call, self.groups, self.size)
    }
}

/// A shape, with a batch of one if it has no axis for that.
#[device]
pub(super) fn in_three<const N: usize>(shape: [usize; N]) -> [usize; 3] {
    [if N == 3 { shape[0] } else { 1 }, shape[N - 2], shape[N - 1]]
}

#[device]
fn index_of<const N: usize>(place: [usize; 3]) -> [usize; N] {
    std::array::from_fn(|axis| place[axis + 3 - N])
}

/// This item's number in its group.
#[device]
pub(super) fn rank() -> usize {
    (local_id_z() * group_size_y() + local_id_y()) * group_size() + local_id()
}

/// One matrix of a factor.
#[device]
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T, const N: usize> {
    pub(super) view: View<'a, T, N>,
    batch: usize,
}

#[device]
impl<'a, T: Number, const N: usize> Matrix<'a, T, N> {
    /// The matrix for this one of the results.
    pub(super) fn new(view: View<'a, T, N>, batch: usize) -> Self {
        Self { view, batch: batch % in_three(view.shape())[0] }
    }

    pub(super) fn transposed(self) -> Self {
        Self { view: self.view.transposed(), batch: self.batch }
    }

    /// The same, or its transpose if that has adjoining elements along its rows and this has not.
    pub(super) fn row_major(self) -> Self {
        if self.view.is_row_major() { self } else { self.transposed() }
    }

    pub(super) fn columns(self) -> usize {
        self.view.shape()[N - 1]
    }

    pub(super) fn index(self, [row, column]: [usize; 2]) -> [usize; N] {
        index_of([self.batch, row, column])
    }

    /// What lies below and to the right of a place, which may be beyond the edges.
    pub(super) fn rest(self, corner: [usize; 2]) -> Self {
        let (first, shape) = (self.index(corner), self.view.shape());
        let ranges: [_; N] = std::array::from_fn(|axis| first[axis].min(shape[axis])..);
        Self { view: self.view.slice(ranges), batch: 0 }
    }

    /// Whether a block of this size, which is not empty, lies within it.
    pub(super) fn has(self, corner: [usize; 2], size: [usize; 2]) -> bool {
        corner[0] + size[0] <= self.view.shape()[N - 2] && corner[1] + size[1] <= self.columns()
    }

    /// Some neighbours in a row.
    pub(super) fn load<const LEN: usize>(self, first: [usize; 2]) -> [T; LEN] {
        self.view.load_vector(self.index(first))
    }

    /// The same, with zeros for any beyond the edges.
    pub(super) fn load_padded<const LEN: usize>(self, [row, column]: [usize; 2]) -> [T; LEN] {
        let mut elements = [T::ZERO; LEN];
        #[unroll(8)]
        for (i, element) in elements.iter_mut().enumerate() {
            *element = self.view.get(self.index([row, column + i])).copied().unwrap_or(T::ZERO);
        }
        elements
    }
}

/// Where the results go, and what is combined with them.
#[device]
pub(super) struct Output<'a, U: Number, const N: usize> {
    /// Empty if there are none, or if they are `c`.
    pub(super) others: View<'a, U, N>,
    pub(super) is_in_place: bool,
    pub(super) c: ViewMut<'a, U, N>,
}

#[device]
impl<U: Number, const N: usize> Output<'_, U, N> {
    /// The first place of a block of this size, by its number.
    pub(super) fn corner(&self, block: usize, [rows, columns]: [usize; 2]) -> [usize; 3] {
        let shape = in_three(self.c.shape());
        let (down, across) = (shape[1].div_ceil(rows), shape[2].div_ceil(columns));
        [block / across / down, block / across % down * rows, block % across * columns]
    }

    /// What the sums of some neighbours in a row are combined with.
    fn others_from<const LEN: usize>(&self, [batch, row, column]: [usize; 3]) -> [U; LEN] {
        let others = if self.is_in_place { self.c.as_view() } else { self.others };
        let (mut elements, shape) = ([U::ZERO; LEN], others.shape());
        if shape[0] > 0 {
            #[unroll(8)]
            for (i, element) in elements.iter_mut().enumerate() {
                let index: [usize; N] = index_of([batch, row, column + i]);
                let repeated =
                    std::array::from_fn(|axis| if shape[axis] == 1 { 0 } else { index[axis] });
                *element = others.get(repeated).copied().unwrap_or(U::ZERO);
            }
        }
        elements
    }

    /// Finishes and stores the sums of some neighbours in a row, as far as those exist.
    pub(super) fn store<const LEN: usize>(
        &mut self,
        [batch, row, column]: [usize; 3],
        sums: [U::Accumulator; LEN],
        finish: impl Fn(U::Accumulator, U::Accumulator, [usize; N]) -> U::Accumulator,
    ) {
        let shape = in_three(self.c.shape());
        if batch >= shape[0] || row >= shape[1] {
            return;
        }
        let others: [U; LEN] = self.others_from([batch, row, column]);
        let result = |i: usize| {
            finish(sums[i], others[i].cast(), index_of([batch, row, column + i])).cast::<U>()
        };
        if column + LEN <= shape[2] {
            let mut results = [U::ZERO; LEN];
            #[unroll(8)]
            for (i, element) in results.iter_mut().enumerate() {
                *element = result(i);
            }
            self.c.store_vector(index_of([batch, row, column]), results);
        } else {
            #[unroll(8)]
            for i in 0..LEN - 1 {
                if column + i < shape[2] {
                    self.c[index_of([batch, row, column + i])] = result(i);
                }
            }
        }
    }
}
