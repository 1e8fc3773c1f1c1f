//! Products with matrix units. Each subgroup keeps some tiles of sums in registers.
//!
//! A group goes along the depth in steps. Shared memory has a few stages, into which the lines of later steps are copied
//! while those of one are multiplied.

use anabranch::TileElement;
use anabranch::prelude::*;

use super::operands::{Finish, Matrix, Output, Planned, Product, rank};
use crate::steps::Steps;

/// The number of neighbours in an access of 16 bytes. So many spare columns spread a stage's rows over the banks.
const VECTOR: usize = 8;

/// The same for the tile in which a subgroup hands its sums to the lanes that store them.
const SUMS_PITCH: usize = TILE_SIDE + 4;

/// With the largest block that fills the device and fits its shared memory, if any does.
pub(super) fn plan<H: TileElement, U: Number, F: Finish<U::Accumulator, N>, const N: usize>(
    steps: &Steps<'_>,
    product: Product<'_, H, U, F, N>,
) -> Option<Planned> {
    let mut planned = None;
    if product.fills(steps, [128, 256]) {
        planned = with_tiles::<H, U, F, N, 4, 4, 64, 4>(steps, product, [2, 4]);
    }
    if product.fills(steps, [128, 128]) {
        planned = planned
            .or_else(|| with_tiles::<H, U, F, N, 4, 2, 64, 3>(steps, product, [2, 4]))
            .or_else(|| with_tiles::<H, U, F, N, 4, 4, 32, 2>(steps, product, [2, 2]));
    }
    planned.or_else(|| with_tiles::<H, U, F, N, 2, 2, 32, 4>(steps, product, [2, 2]))
}

/// For a group with so many `subgroups` down and across, unless the device is too small. See [`multiply_tiles`].
fn with_tiles<
    H: TileElement,
    U: Number,
    F: Finish<U::Accumulator, N>,
    const N: usize,
    const DOWN: usize,
    const ACROSS: usize,
    const DEPTH: usize,
    const STAGES: usize,
>(
    steps: &Steps<'_>,
    product @ Product { a, b, finish, output }: Product<'_, H, U, F, N>,
    subgroups: [usize; 2],
) -> Option<Planned> {
    let block = [subgroups[0] * DOWN * TILE_SIDE, subgroups[1] * ACROSS * TILE_SIDE];
    // Room for either way in which the lines may lie.
    let [left, right] = block.map(|lines| STAGES * (lines * DEPTH + VECTOR * lines.max(DEPTH)));
    let (device, count) = (steps.device(), subgroups[0] * subgroups[1]);
    let sums = count * TILE_SIDE * SUMS_PITCH;
    let fits = (left + right) * size_of::<H>() + sums * size_of::<f32>()
        <= device.max_shared_memory()
        && device.subgroup_size() >= TILE_SIDE * TILE_SIDE / VECTOR
        && count * device.subgroup_size() <= device.max_group_size();
    fits.then(|| Planned {
        call: multiply_tiles::<H, U, F, N, DOWN, ACROSS, DEPTH, STAGES>(
            a, b, left, right, sums, finish, output,
        ),
        groups: product.blocks(block),
        size: [device.subgroup_size(), subgroups[1], subgroups[0]],
    })
}

/// A group's lines of one factor. The stages have them as memory does: as rows, or as columns.
#[device]
struct Lines<'a, H, const N: usize, const DEPTH: usize> {
    /// With a row for each line.
    matrix: Matrix<'a, H, N>,
    first: usize,
    count: usize,
    /// What this item copies from: the factor as memory has it, from the item's first vector on. All items then use the
    /// same indices, which a GPU computes once for a subgroup.
    own: Matrix<'a, H, N>,
    stages: ViewMut<'a, H, 2>,
}

/// A line and a depth as a row and a column of a stage.
#[device]
fn oriented<H, const N: usize>(matrix: Matrix<'_, H, N>, [line, depth]: [usize; 2]) -> [usize; 2] {
    if matrix.view.is_row_major() { [line, depth] } else { [depth, line] }
}

/// The row and the column of this item's first vector in a stage with so many columns.
#[device]
fn first_vector(columns: usize) -> [usize; 2] {
    [rank() / (columns / VECTOR), rank() % (columns / VECTOR) * VECTOR]
}

#[device]
impl<'a, H: TileElement, const N: usize, const DEPTH: usize> Lines<'a, H, N, DEPTH> {
    fn new(
        matrix: Matrix<'a, H, N>,
        [first, count]: [usize; 2],
        stages: usize,
        shared: &'a mut [H],
    ) -> Self {
        let [rows, columns] = oriented(matrix, [count, DEPTH]);
        let shape = [stages * rows, columns + VECTOR];
        let ([top, left], [row, column]) = (oriented(matrix, [first, 0]), first_vector(columns));
        let own = matrix.row_major().rest([top + row, left + column]);
        Self {
            matrix,
            first,
            count,
            own,
            stages: ViewMut::new(&mut shared[..shape[0] * shape[1]], shape),
        }
    }

    /// Whether all of a step lies within the factor.
    fn has_whole(&self, step: usize) -> bool {
        self.matrix.has([self.first, step * DEPTH], [self.count, DEPTH])
    }

    /// The number of vectors that an item copies in a step.
    fn turns(&self) -> usize {
        self.count * DEPTH / VECTOR / (subgroup_size() * subgroup_count())
    }

    /// Where one of those is in `own`, and where it goes in a stage.
    fn vector(&self, step: usize, stage: usize, turn: usize) -> [[usize; 2]; 2] {
        let [top, left] = oriented(self.matrix, [0, step * DEPTH]);
        let [rows, columns] = oriented(self.matrix, [self.count, DEPTH]);
        let ([row, column], lower) = (first_vector(columns), turn * (rows / self.turns()));
        [[top + lower, left], [stage * rows + row + lower, column]]
    }

    /// Starts one of so many `parts` of a whole step's copies.
    fn fetch_part(&mut self, step: usize, stage: usize, part: usize, parts: usize) {
        #[unroll]
        for turn in part * self.turns() / parts..(part + 1) * self.turns() / parts {
            let [from, to] = self.vector(step, stage, turn);
            self.stages.copy_async::<VECTOR, N>(to, self.own.view, self.own.index(from));
        }
    }

    /// Starts all copies of a step, and pads it with zeros if it is not whole.
    fn fetch(&mut self, step: usize, stage: usize) {
        if self.has_whole(step) {
            return self.fetch_part(step, stage, 0, 1);
        }
        let (matrix, [top, left]) =
            (self.matrix.row_major(), oriented(self.matrix, [self.first, 0]));
        let [row, column] = first_vector(oriented(self.matrix, [self.count, DEPTH])[1]);
        #[unroll(1)]
        for turn in 0..self.turns() {
            let [from, to] = self.vector(step, stage, turn);
            let from = [top + row + from[0], left + column + from[1]];
            if matrix.has(from, [1, VECTOR]) {
                self.stages.copy_async::<VECTOR, N>(to, matrix.view, matrix.index(from));
            } else {
                self.stages.store_vector(to, matrix.load_padded::<VECTOR>(from));
            }
        }
    }

    /// The stages with a row for each line, and the corner of a tile in that.
    fn tile(&self, stage: usize, line: usize, depth: usize) -> (View<'_, H, 2>, [usize; 2]) {
        match self.matrix.view.is_row_major() {
            true => (self.stages.as_view(), [stage * self.count + line, depth]),
            false => (self.stages.as_view().transposed(), [line, stage * DEPTH + depth]),
        }
    }
}

/// A subgroup's tiles of both factors, at one depth.
#[device]
struct Factors<H: TileElement, const DOWN: usize, const ACROSS: usize> {
    lefts: [LeftTile<H>; DOWN],
    rights: [RightTile<H>; ACROSS],
}

#[device]
impl<H: TileElement, const DOWN: usize, const ACROSS: usize> Factors<H, DOWN, ACROSS> {
    /// `first` has the subgroup's first line of each factor.
    fn load<const N: usize, const DEPTH: usize>(
        a: &Lines<'_, H, N, DEPTH>,
        b: &Lines<'_, H, N, DEPTH>,
        stage: usize,
        first: [usize; 2],
        depth: usize,
    ) -> Self {
        let rights = std::array::from_fn(|column| {
            let (lines, [line, depth]) = b.tile(stage, first[1] + column * TILE_SIDE, depth);
            RightTile::load(lines.transposed(), [depth, line])
        });
        let lefts = std::array::from_fn(|row| {
            let (lines, corner) = a.tile(stage, first[0] + row * TILE_SIDE, depth);
            LeftTile::load(lines, corner)
        });
        Self { lefts, rights }
    }
}

/// Adds the products of a step to `sums`, and leaves the first `factors` of the next step. Tiles are loaded before the
/// previous ones are multiplied, which hides the time that they and the barrier take.
///
/// If it `FETCHES`, it also starts the copies of a later step, which is whole, into the stage that is free.
#[device]
fn multiply_step<
    H: TileElement,
    const N: usize,
    const DOWN: usize,
    const ACROSS: usize,
    const DEPTH: usize,
    const STAGES: usize,
    const FETCHES: bool,
>(
    a: &mut Lines<'_, H, N, DEPTH>,
    b: &mut Lines<'_, H, N, DEPTH>,
    step: usize,
    first: [usize; 2],
    factors: &mut Factors<H, DOWN, ACROSS>,
    sums: &mut [[SumTile; ACROSS]; DOWN],
) {
    let (later, last) = (step + (STAGES - 1), DEPTH / TILE_SIDE - 1);
    #[unroll]
    for part in 0..DEPTH / TILE_SIDE {
        let next = if part < last {
            Factors::load(a, b, step % STAGES, first, (part + 1) * TILE_SIDE)
        } else {
            wait_for_copies(STAGES - 2);
            barrier();
            Factors::load(a, b, (step + 1) % STAGES, first, 0)
        };
        // All copies at once would hold up the loads of tiles, which share their way.
        if FETCHES && part < last {
            a.fetch_part(later, later % STAGES, part, last);
            b.fetch_part(later, later % STAGES, part, last);
        }
        let Factors { lefts, rights } = std::mem::replace(factors, next);
        #[unroll]
        for tile in 0..DOWN * ACROSS {
            sums[tile / ACROSS][tile % ACROSS]
                .add_product(&lefts[tile / ACROSS], &rights[tile % ACROSS]);
        }
    }
}

/// A subgroup has `DOWN` by `ACROSS` tiles. The group has its lanes along x, and its subgroups along y and z.
#[kernel]
fn multiply_tiles<
    H: TileElement,
    U: Number,
    F: Fn(U::Accumulator, U::Accumulator, [usize; N]) -> U::Accumulator,
    const N: usize,
    const DOWN: usize,
    const ACROSS: usize,
    const DEPTH: usize,
    const STAGES: usize,
>(
    a: View<H, N>,
    b: View<H, N>,
    mut shared_a: SharedSlice<H>,
    mut shared_b: SharedSlice<H>,
    mut shared_sums: SharedSlice<f32>,
    finish: DeviceFn<F>,
    mut output: Output<'_, U, N>,
) {
    let (rows, columns) = (group_size_z() * DOWN * TILE_SIDE, group_size_y() * ACROSS * TILE_SIDE);
    let (own_row, own_column) =
        (local_id_z() * DOWN * TILE_SIDE, local_id_y() * ACROSS * TILE_SIDE);
    let [batch, top, left] = output.corner(group_id(), [rows, columns]);
    let steps = a.shape()[N - 1].div_ceil(DEPTH);
    let (a, b) = (Matrix::new(a, batch), Matrix::new(b, batch).transposed());
    let mut a = Lines::<H, N, DEPTH>::new(a, [top, rows], STAGES, &mut shared_a);
    let mut b = Lines::<H, N, DEPTH>::new(b, [left, columns], STAGES, &mut shared_b);
    #[unroll(1)]
    for step in 0..STAGES - 1 {
        if step < steps {
            a.fetch(step, step);
            b.fetch(step, step);
        }
        wait_for_copies(STAGES - 2);
    }
    barrier();
    let own = [own_row, own_column];
    let mut sums: [[SumTile; ACROSS]; DOWN] =
        std::array::from_fn(|_| std::array::from_fn(|_| SumTile::zero()));
    let mut factors = Factors::load(&a, &b, 0, own, 0);
    // The first loop has no branch, so that a compiler can mix its copies with its products.
    let mut step = 0;
    while step < steps && a.has_whole(step + (STAGES - 1)) && b.has_whole(step + (STAGES - 1)) {
        multiply_step::<H, N, DOWN, ACROSS, DEPTH, STAGES, true>(
            &mut a,
            &mut b,
            step,
            own,
            &mut factors,
            &mut sums,
        );
        step += 1;
    }
    for step in step..steps {
        let later = step + (STAGES - 1);
        if later < steps {
            a.fetch(later, later % STAGES);
            b.fetch(later, later % STAGES);
        }
        multiply_step::<H, N, DOWN, ACROSS, DEPTH, STAGES, false>(
            &mut a,
            &mut b,
            step,
            own,
            &mut factors,
            &mut sums,
        );
    }

    // A loop over the tiles has the code that finishes them only once, and choosing keeps the sums in registers.
    let shape = [subgroup_count() * TILE_SIDE, SUMS_PITCH];
    let mut handed = ViewMut::new(&mut shared_sums[..shape[0] * shape[1]], shape);
    let (first, lane) = (subgroup_id() * TILE_SIDE, local_id());
    #[unroll(1)]
    for turn in 0..DOWN * ACROSS {
        #[unroll]
        for tile in 0..DOWN * ACROSS {
            if tile == turn {
                sums[tile / ACROSS][tile % ACROSS].store(&mut handed, [first, 0]);
            }
        }
        subgroup_barrier();
        if lane < 2 * TILE_SIDE {
            let (row, column) = (lane / 2, lane % 2 * VECTOR);
            let own = handed.as_view().load_vector::<VECTOR>([first + row, column]);
            let row = top + own_row + turn / ACROSS * TILE_SIDE + row;
            let column = left + own_column + turn % ACROSS * TILE_SIDE + column;
            output.store([batch, row, column], own.map(|sum| sum.cast()), &*finish);
        }
        subgroup_barrier();
    }
}
