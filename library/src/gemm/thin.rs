//! Products that are bound by reading one factor, such as a vector times a matrix. They fit any device.

use anabranch::Dialect;
use anabranch::prelude::*;

use super::operands::{Finish, Matrix, Output, Planned, Product, in_three, rank};
use crate::steps::Steps;

/// The number of neighbours that an item loads at once.
const WIDTH: usize = 8;

/// In [`combine_rows`], the number of items that share a row, and so the number of results of a group.
const ACROSS: usize = 4;
const STRIP: usize = ACROSS * WIDTH;

const LARGE_GROUP: usize = 1024;

pub(super) fn plan<T: Number, U: Number, const N: usize>(
    steps: &mut Steps<'_>,
    product @ Product { a, b, finish, output }: Product<
        '_,
        T,
        U,
        impl Finish<U::Accumulator, N>,
        N,
    >,
) -> Planned {
    let [_, rows, columns] = in_three(output.c.shape());
    let is_tall = rows > columns;
    let (vectors, matrix) = if is_tall { (&b.transposed(), &a.transposed()) } else { (a, b) };
    let groups = product.blocks(if is_tall { [STRIP, 1] } else { [1, STRIP] });
    let device = steps.device();
    // Few groups have to be large to keep memory busy. OpenCL's drivers may refuse a kernel over 256 items.
    let is_large = groups <= 2 * device.compute_units()
        && a.shape()[N - 1] >= LARGE_GROUP
        && device.dialect() != Some(Dialect::OpenCl);
    let room = device.max_shared_memory() / size_of::<[U::Accumulator; STRIP]>();
    let down = steps.items_up_to(if is_large { LARGE_GROUP } else { 256 }) / ACROSS;
    let down = down.min(device.max_group_extent()[1]).min(room);
    if matrix.strides()[N - 1] == 1 && rows.max(columns) >= WIDTH && down * ACROSS >= STRIP {
        let call = combine_rows(vectors, matrix, is_tall, down, finish, output);
        steps.rename(if is_tall { &[["a", "b"], ["b", "a"]] } else { &[] });
        return Planned { call, groups, size: [ACROSS, down, 1] };
    }
    let groups = product.blocks([1, 1]).div_ceil(steps.subgroups());
    Planned { call: dot_lines(a, b, finish, output), groups, size: [steps.group_size(), 1, 1] }
}

/// Each subgroup gives one result.
#[kernel]
fn dot_lines<
    T: Number,
    U: Number,
    F: Fn(U::Accumulator, U::Accumulator, [usize; N]) -> U::Accumulator,
    const N: usize,
>(
    a: View<T, N>,
    b: View<T, N>,
    finish: DeviceFn<F>,
    mut output: Output<'_, U, N>,
) {
    let [batch, row, column] = output.corner(global_id() / subgroup_size(), [1, 1]);
    let (a, b) = (Matrix::new(a, batch), Matrix::new(b, batch).transposed());
    let mut sum = U::Accumulator::ZERO;
    let mut add = |left: [T; WIDTH], right: [T; WIDTH]| {
        for i in 0..WIDTH {
            sum += left[i].cast::<U::Accumulator>() * right[i].cast();
        }
    };
    let vectors = a.columns() / WIDTH;
    #[unroll(4)]
    for vector in (subgroup_lane()..vectors).step_by(subgroup_size()) {
        add(a.load([row, vector * WIDTH]), b.load([column, vector * WIDTH]));
    }
    if subgroup_lane() == 0 {
        add(a.load_padded([row, vectors * WIDTH]), b.load_padded([column, vectors * WIDTH]));
    }
    let total = subgroup_sum(sum);
    if subgroup_lane() == 0 {
        output.store([batch, row, column], [total], &*finish);
    }
}

/// Each group weighs a strip of the rows of `b` by one row of `a`, and sums them. If the result `is_transposed`, those
/// are the transposes of the right and the left factor.
#[kernel]
fn combine_rows<
    T: Number,
    U: Number,
    F: Fn(U::Accumulator, U::Accumulator, [usize; N]) -> U::Accumulator,
    const N: usize,
>(
    a: View<T, N>,
    b: View<T, N>,
    is_transposed: bool,
    mut partials: SharedSlice<[U::Accumulator; STRIP]>,
    finish: DeviceFn<F>,
    mut output: Output<'_, U, N>,
) {
    let (vectors, strips) = (a.shape()[N - 2], b.shape()[N - 1].div_ceil(STRIP));
    // Neighbouring groups read the same strip, which the cache then has.
    let (vector, strip) = (group_id() % vectors, group_id() / vectors % strips * STRIP);
    let batch = group_id() / vectors / strips;
    let (a, b, first) = (Matrix::new(a, batch), Matrix::new(b, batch), strip + local_id() * WIDTH);
    let mut sums = [U::Accumulator::ZERO; WIDTH];
    let mut add = |depth: usize, row: [T; WIDTH]| {
        let weight = a.view[a.index([vector, depth])].cast::<U::Accumulator>();
        for i in 0..WIDTH {
            sums[i] += weight * row[i].cast();
        }
    };
    if first + WIDTH <= b.columns() {
        #[unroll(16)]
        for depth in (local_id_y()..a.columns()).step_by(group_size_y()) {
            add(depth, b.load([depth, first]));
        }
    } else {
        for depth in (local_id_y()..a.columns()).step_by(group_size_y()) {
            add(depth, b.load_padded([depth, first]));
        }
    }
    store_vector(&mut partials[local_id_y()], local_id() * WIDTH, sums);
    barrier();
    let own = rank();
    if own < STRIP {
        let total = (0..group_size_y()).map(|part| partials[part][own]).sum::<U::Accumulator>();
        let [row, column] =
            if is_transposed { [strip + own, vector] } else { [vector, strip + own] };
        output.store([batch, row, column], [total], &*finish);
    }
}
