//! Products by plain arithmetic. Each item keeps some squares of sums in registers.
//!
//! A group goes along the depth in steps. While it multiplies one step's lines from shared memory, the next step's are
//! on their way to its registers.

use anabranch::prelude::*;

use super::operands::{Finish, Matrix, Output, Planned, Product, rank};
use crate::steps::Steps;

/// The side of a square of sums, and the number of neighbours in an access.
const SQUARE: usize = 4;

/// The side of a group.
const SIDE: usize = 16;

/// The number of lines in a *band*, of which each item has a square's.
const BAND: usize = SIDE * SQUARE;

/// The depth of a step, with which each item fetches one vector of each band.
const DEPTH: usize = SIDE;

/// Unless the device's groups or shared memory are too small.
pub(super) fn plan<T: Number, U: Number, F: Finish<U::Accumulator, N>, const N: usize>(
    steps: &Steps<'_>,
    product: Product<'_, T, U, F, N>,
) -> Option<Planned> {
    let extents = steps.device().max_group_extent();
    (steps.device().max_group_size() >= SIDE * SIDE && extents[0].min(extents[1]) >= SIDE)
        .then_some(())?;
    let large =
        product.fills(steps, [2 * BAND; 2]).then(|| with_bands::<T, U, F, N, 2, 2>(steps, product));
    large.flatten().or_else(|| with_bands::<T, U, F, N, 1, 1>(steps, product))
}

fn with_bands<
    T: Number,
    U: Number,
    F: Finish<U::Accumulator, N>,
    const N: usize,
    const DOWN: usize,
    const ACROSS: usize,
>(
    steps: &Steps<'_>,
    product @ Product { a, b, finish, output }: Product<'_, T, U, F, N>,
) -> Option<Planned> {
    let [left, right] =
        [DOWN, ACROSS].map(|bands| shape_in_shared(bands).iter().product::<usize>());
    let fits = (left + right) * size_of::<U::Accumulator>() <= steps.device().max_shared_memory();
    fits.then(|| Planned {
        call: multiply_blocks::<T, U, F, N, DOWN, ACROSS>(a, b, left, right, finish, output),
        groups: product.blocks([DOWN * BAND, ACROSS * BAND]),
        size: [SIDE, SIDE, 1],
    })
}

/// Two steps, each with a row for each depth. The spare columns spread the rows over the banks.
#[device]
fn shape_in_shared(bands: usize) -> [usize; 2] {
    [2 * DEPTH, bands * BAND + SQUARE]
}

/// A group's lines of one factor.
#[device]
struct Lines<'a, T, A, const N: usize, const BANDS: usize> {
    /// With a row for each line.
    matrix: Matrix<'a, T, N>,
    first: usize,
    stages: ViewMut<'a, A, 2>,
}

#[device]
impl<'a, T: Number, A: Number, const N: usize, const BANDS: usize> Lines<'a, T, A, N, BANDS> {
    fn new(matrix: Matrix<'a, T, N>, first: usize, shared: &'a mut [A]) -> Self {
        let shape = shape_in_shared(BANDS);
        Self { matrix, first, stages: ViewMut::new(&mut shared[..shape[0] * shape[1]], shape) }
    }

    /// The line and the depth at which this item's vector of a band starts. It runs along whichever adjoins in memory.
    fn own(&self, band: usize) -> [usize; 2] {
        match self.matrix.view.is_row_major() {
            true => [band * BAND + rank() / SQUARE, rank() % SQUARE * SQUARE],
            false => [band * BAND + rank() % SIDE * SQUARE, rank() / SIDE],
        }
    }

    fn fetch(&self, step: usize) -> [[T; SQUARE]; BANDS] {
        let start = |band: usize| {
            let [line, depth] = self.own(band);
            let [line, depth] = [self.first + line, step * DEPTH + depth];
            if self.matrix.view.is_row_major() { [line, depth] } else { [depth, line] }
        };
        let matrix = self.matrix.row_major();
        if self.matrix.has([self.first, step * DEPTH], [BANDS * BAND, DEPTH]) {
            std::array::from_fn(|band| matrix.load(start(band)))
        } else {
            std::array::from_fn(|band| matrix.load_padded(start(band)))
        }
    }

    fn share(&mut self, step: usize, fetched: [[T; SQUARE]; BANDS]) {
        #[unroll]
        for (band, vector) in fetched.into_iter().enumerate() {
            let ([line, depth], vector) = (self.own(band), vector.map(|it| it.cast::<A>()));
            let row = step % 2 * DEPTH + depth;
            if self.matrix.view.is_row_major() {
                #[unroll]
                for (i, element) in vector.into_iter().enumerate() {
                    self.stages[[row + i, line]] = element;
                }
            } else {
                self.stages.store_vector([row, line], vector);
            }
        }
    }

    /// The elements at one depth of the lines of the squares at `position` in each band.
    fn at(&self, step: usize, depth: usize, position: usize) -> [[A; SQUARE]; BANDS] {
        let row = step % 2 * DEPTH + depth;
        std::array::from_fn(|band| {
            self.stages.as_view().load_vector([row, band * BAND + position * SQUARE])
        })
    }
}

/// A group has `DOWN` bands of `a` and `ACROSS` of `b`.
#[kernel]
fn multiply_blocks<
    T: Number,
    U: Number,
    F: Fn(U::Accumulator, U::Accumulator, [usize; N]) -> U::Accumulator,
    const N: usize,
    const DOWN: usize,
    const ACROSS: usize,
>(
    a: View<T, N>,
    b: View<T, N>,
    mut shared_a: SharedSlice<U::Accumulator>,
    mut shared_b: SharedSlice<U::Accumulator>,
    finish: DeviceFn<F>,
    mut output: Output<'_, U, N>,
) {
    let [batch, top, left] = output.corner(group_id(), [DOWN * BAND, ACROSS * BAND]);
    let steps = a.shape()[N - 1].div_ceil(DEPTH);
    let mut a = Lines::<T, U::Accumulator, N, DOWN>::new(Matrix::new(a, batch), top, &mut shared_a);
    let mut b = Lines::<T, U::Accumulator, N, ACROSS>::new(
        Matrix::new(b, batch).transposed(),
        left,
        &mut shared_b,
    );
    // Eight neighbours share a column of squares and four a row, so that a subgroup's loads are few.
    let (x, y) = (rank() % 8 + rank() / 32 % 2 * 8, rank() / 8 % 4 + rank() / 64 * 4);
    let mut sums = [[[[U::Accumulator::ZERO; SQUARE]; ACROSS]; SQUARE]; DOWN];
    let mut fetched = (a.fetch(0), b.fetch(0));
    for step in 0..steps {
        a.share(step, fetched.0);
        b.share(step, fetched.1);
        barrier();
        fetched = (a.fetch(step + 1), b.fetch(step + 1));
        #[unroll(16)]
        for depth in 0..DEPTH {
            let (lefts, rights) = (a.at(step, depth, y), b.at(step, depth, x));
            #[unroll]
            for row in 0..DOWN * SQUARE {
                #[unroll]
                for column in 0..ACROSS * SQUARE {
                    let (down, across) = (row / SQUARE, column / SQUARE);
                    sums[down][row % SQUARE][across][column % SQUARE] +=
                        lefts[down][row % SQUARE] * rights[across][column % SQUARE];
                }
            }
        }
    }
    // A loop over the rows has the code that finishes them only once, and choosing keeps the sums in registers.
    for turn in 0..DOWN * SQUARE {
        let mut own = sums[0][0];
        #[unroll]
        for row in 1..DOWN * SQUARE {
            if row == turn {
                own = sums[row / SQUARE][row % SQUARE];
            }
        }
        let row = top + turn / SQUARE * BAND + y * SQUARE + turn % SQUARE;
        #[unroll]
        for (band, sums) in own.into_iter().enumerate() {
            output.store([batch, row, left + band * BAND + x * SQUARE], sums, &*finish);
        }
    }
}
