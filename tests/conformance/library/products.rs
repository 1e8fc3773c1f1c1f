//! Transposes and products of matrices.

use anabranch::prelude::*;
use anabranch::{Capability, DeviceKind, Result, library};

use super::{compiles_slowly, result, values};
use crate::rig::Rig;

cases![
    transposes_equal_plain_rust,
    singles_multiply_in_any_shape_and_layout if Rig::is_quick,
    halves_multiply_in_any_shape_and_layout if |rig| rig.has(Capability::MatrixUnits),
    halves_are_multiplied_in_singles,
    bytes_multiply_into_words,
    batches_are_finished_with_a_bias_or_in_place if Rig::is_quick,
];

pub(super) fn transposes_equal_plain_rust(rig: &Rig) -> Result<()> {
    let queue = rig.careful_queue()?;
    for [rows, columns] in [[67, 133], [128, 64], [0, 5], [1, 1], [1, 100]] {
        let all = Vec::from_iter(0..(rows * columns) as u32);
        let expected = Vec::from_iter((0..all.len()).map(|i| all[i % rows * columns + i / rows]));
        let from = queue.upload(&all)?;
        assert_eq!(
            result(&queue, all.len(), |to| library::transpose(&queue, &from, [rows, columns], to))?,
            expected
        );
    }
    Ok(())
}

/// How a matrix lies in its buffer.
#[derive(Clone, Copy, Debug)]
enum Layout {
    Rows,
    Columns,
    /// As a block that is not aligned, of every other column.
    Scattered,
}

/// A matrix of zeros, with NaN around it if `T` has that.
fn matrix<T: Number>(
    queue: &Queue,
    [rows, columns]: [usize; 2],
    layout: Layout,
) -> Result<BufferView<T, 2>> {
    let whole =
        |shape: [usize; 2]| queue.upload(&vec![f32::NAN.cast(); shape[0] * shape[1]])?.view(shape);
    match layout {
        Layout::Rows => {
            whole([rows + 1, columns.next_multiple_of(8) + 8])?.slice((..rows, ..columns))
        }
        Layout::Columns => Ok(matrix(queue, [columns, rows], Layout::Rows)?.transposed()),
        Layout::Scattered => whole([rows + 1, 2 * columns + 1])?.slice((1.., 1..))?.step_by([1, 2]),
    }
}

fn product<T: Number>(a: &[T], b: &[T], [m, k, n]: [usize; 3]) -> Vec<f64> {
    let [a, b] = [a, b].map(|all| Vec::from_iter(all.iter().map(|it| it.cast::<f64>())));
    let mut sums = vec![0.0; m * n];
    for (at, left) in a.iter().enumerate() {
        let (row, rights) = (&mut sums[at / k * n..][..n], &b[at % k * n..][..n]);
        row.iter_mut().zip(rights).for_each(|(sum, right)| *sum += left * right);
    }
    sums
}

/// One element of each factor is not finite, if `T` has such values.
fn check<T: Number, U: Number>(
    queue: &Queue,
    shape @ [m, k, n]: [usize; 3],
    layouts: [Layout; 3],
) -> Result<()> {
    let (mut left, mut right) = (values::<T>(m * k, 5), values::<T>(k * n, 6));
    if m.min(n) > 1 && k > 0 {
        (left[m * k - 1], right[n / 2]) = (f32::INFINITY.cast(), f32::NAN.cast());
    }
    let (a, b) = (matrix(queue, [m, k], layouts[0])?, matrix(queue, [k, n], layouts[1])?);
    let c = matrix::<U>(queue, [m, n], layouts[2])?;
    queue.write_view(&a, &left).and_then(|_| queue.write_view(&b, &right))?;
    library::gemm(queue, &a, &b, &c)?;
    for (at, (actual, exact)) in
        queue.read_view(&c)?.into_iter().zip(product(&left, &right, shape)).enumerate()
    {
        let (actual, expected) = (actual.cast::<f64>(), exact.cast::<U>().cast::<f64>());
        let is_same = actual == expected || actual.is_nan() && expected.is_nan();
        assert!(is_same, "{actual} for {expected} at {at} of {shape:?} in {layouts:?}");
    }
    Ok(())
}

/// With the shapes for each kernel and size of block.
fn check_shapes_and_layouts<T: Number, U: Number>(rig: &Rig) -> Result<()> {
    use Layout::{Columns, Rows, Scattered};
    let (queue, info) = (rig.careful_queue()?, rig.device.info());
    // A GPU needs more blocks before it takes larger ones.
    let side =
        if info.kind() == DeviceKind::Gpu { (info.compute_units() * 2 / 3).isqrt() + 1 } else { 1 };
    let cases = [
        ([67, 150, 70], [Rows; 3]),
        ([17, 45, 70], [Scattered, Columns, Columns]),
        ([1, 533, 75], [Rows; 3]),
        ([70, 301, 2], [Rows, Columns, Scattered]),
        ([0, 3, 2], [Rows; 3]),
        ([2, 0, 3], [Rows; 3]),
        ([9, 0, 9], [Rows; 3]),
        ([75, 533, 3], [Columns, Rows, Rows]),
        ([67, 45, 70], [Columns, Scattered, Rows]),
        ([128 * side + 3, 72, 128 * side], [Columns, Columns, Rows]),
        ([128 * side + 3, 136, 256 * side], [Rows; 3]),
    ];
    let cases = &cases[..if compiles_slowly(rig) { 5 } else { cases.len() }];
    // The checker is slow for the large ones.
    let unchecked = rig.queue(Order::InOrder)?;
    cases.iter().try_for_each(|&(shape, layouts)| {
        check::<T, U>(if shape[0] < 128 { &queue } else { &unchecked }, shape, layouts)
    })
}

fn singles_multiply_in_any_shape_and_layout(rig: &Rig) -> Result<()> {
    check_shapes_and_layouts::<f32, f32>(rig)
}

fn halves_multiply_in_any_shape_and_layout(rig: &Rig) -> Result<()> {
    check_shapes_and_layouts::<f16, f32>(rig)
}

pub(super) fn halves_are_multiplied_in_singles(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let ones = queue.upload(&[bf16::ONE; 5 * 768])?;
    let sums = result(&queue, 25, |c| library::matmul(&queue, &ones, &ones, [5, 768, 5], c))?;
    assert_eq!(sums, [bf16::from_f32(768.0); 25]);
    let ones = queue.upload(&[f16::ONE; 3000])?;
    let sums = result(&queue, 1, |c| library::matmul(&queue, &ones, &ones, [1, 3000, 1], c))?;
    assert_eq!(sums, [f16::from_f32(3000.0)]);
    Ok(())
}

fn bytes_multiply_into_words(rig: &Rig) -> Result<()> {
    check::<i8, i32>(&rig.careful_queue()?, [9, 21, 14], [Layout::Rows; 3])
}

fn batches_are_finished_with_a_bias_or_in_place(rig: &Rig) -> Result<()> {
    let (queue, slope) = (rig.careful_queue()?, 0.5f32);
    let finish = device_fn!(move |sum: f32, other: f32, [batch, row, column]: [usize; 3]| {
        (sum + other).max(slope * sum) + (batch * 7 + row * 3 + column) as f32
    });
    for (shape @ [m, k, n], is_in_place) in
        [([20, 24, 40], false), ([20, 24, 40], true), ([2, 24, 40], true)]
    {
        let (left, right) = (values::<bf16>(3 * m * k, 1), values::<bf16>(k * n, 2));
        let (a, b) =
            (queue.upload(&left)?.view([3, m, k])?, queue.upload(&right)?.view([1, k, n])?);
        let (old, bias) = (values::<f32>(3 * m * n, 3), values::<f32>(n, 4));
        let c = queue.upload(&old)?.view([3, m, n])?;
        let others = if is_in_place { c.clone() } else { queue.upload(&bias)?.view([1, 1, n])? };
        library::gemm_with(&queue, &a, &b, Some(&others), finish, &c)?;
        let sums = left.chunks(m * k).flat_map(|left| product(left, &right, shape));
        let expected = sums.enumerate().map(|(at, sum)| {
            let other = if is_in_place { old[at] } else { bias[at % n] };
            finish(sum as f32, other, [at / n / m, at / n % m, at % n])
        });
        assert_eq!(queue.read_view(&c)?, Vec::from_iter(expected));
    }
    Ok(())
}
