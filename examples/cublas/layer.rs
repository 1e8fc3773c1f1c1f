//! The Rust kernels on either side of a matrix product, and what the three give together.

use anabranch::prelude::*;

/// The side of the square matrices.
pub(crate) const SIDE: usize = 96;

/// Small whole numbers, so that sums of their products are exact in any order.
#[device]
fn weight(seed: usize, at: usize) -> f32 {
    ((at * seed + at / SIDE) % 7) as f32 - 3.0
}

#[kernel]
pub(crate) fn initialise(a: &mut [f32], b: &mut [f32]) {
    let i = global_id();
    (a[i], b[i]) = (weight(3, i), weight(5, i));
}

#[kernel]
pub(crate) fn rectify(values: &mut [f32]) {
    values[global_id()] = values[global_id()].max(0.0);
}

/// `max(a * b, 0)` in plain Rust, row after row.
pub(crate) fn expected() -> Vec<f32> {
    let term =
        |at: usize, k: usize| weight(3, at / SIDE * SIDE + k) * weight(5, k * SIDE + at % SIDE);
    (0..SIDE * SIDE).map(|at| (0..SIDE).map(|k| term(at, k)).sum::<f32>().max(0.0)).collect()
}
