//! Products of matrices: checks their shapes, and picks the kernel that suits those and the device.

mod blocks;
mod operands;
mod thin;
mod tiles;

use std::any::Any;

use anabranch::prelude::*;
use anabranch::{After, Capability, Result, TileElement};

use crate::steps::Steps;
use operands::{Finish, OutputBuffers, Planned, Product, in_three};

/// A result with at most this many rows or columns is bound by reading the other factor.
const THIN: usize = 4;

/// Writes the product of `a` and `b` to `c`. With three axes, the first counts the matrices of a batch; a factor may
/// also have one matrix for them all.
///
/// It computes in the type of `c`, or in `f32` for `f16` and `bf16`, which use the device's matrix units. Blocks and
/// transposes cost nothing. It is quickest if rows, or columns, adjoin and start at multiples of 16 bytes.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let a = queue.upload(&[1.0, 2.0, 3.0, 4.0].map(f16::from_f32))?.view([2, 2])?;
/// let c = queue.zeros::<f32>(4)?.view([2, 2])?;
/// library::gemm(&queue, &a, &a.transposed(), &c)?;
/// assert_eq!(queue.read_view(&c)?, [5.0, 11.0, 11.0, 25.0]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn gemm<'q, T: Number, U: Number, const N: usize>(
    queue: impl Into<After<'q>>,
    a: &BufferView<T, N>,
    b: &BufferView<T, N>,
    c: &BufferView<U, N>,
) -> Result<Event> {
    multiply(Steps::new("gemm", queue), a, b, None, only_the_sum(), c)
}

/// Like [`gemm`], and stores `finish(sum, other, position)` for each sum of the product.
///
/// `other` is the element of `others` at that position, or zero without those. An axis of `others` with one element is
/// repeated, as for a bias. `others` may be `c` itself, to add to it.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let (inputs, weights) = (queue.upload(&[1.0f32, 2.0])?, queue.upload(&[1.0, -1.0, 1.0, -1.0])?);
/// let (bias, outputs) = (queue.upload(&[0.5f32, 0.5])?.view([1, 2])?, queue.zeros(2)?.view([1, 2])?);
/// let relu = device_fn!(|sum: f32, bias: f32, _position: [usize; 2]| (sum + bias).max(0.0));
/// library::gemm_with(&queue, &inputs.view([1, 2])?, &weights.view([2, 2])?, Some(&bias), relu, &outputs)?;
/// assert_eq!(queue.read_view(&outputs)?, [3.5, 0.0]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn gemm_with<'q, T: Number, U: Number, const N: usize>(
    queue: impl Into<After<'q>>,
    a: &BufferView<T, N>,
    b: &BufferView<T, N>,
    others: Option<&BufferView<U, N>>,
    finish: DeviceFn<
        impl Fn(U::Accumulator, U::Accumulator, [usize; N]) -> U::Accumulator + Copy + 'static,
    >,
    c: &BufferView<U, N>,
) -> Result<Event> {
    multiply(Steps::new("gemm_with", queue), a, b, others, finish, c)
}

/// [`gemm`] for `a`, which is `m` by `k`, and `b`, which is `k` by `n`, each stored row after row.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let (a, b) = (queue.upload(&[1.0f32, 2.0, 3.0, 4.0])?, queue.upload(&[10.0, 1.0])?);
/// let c = queue.zeros(2)?;
/// library::matmul(&queue, &a, &b, [2, 2, 1], &c)?;
/// assert_eq!(queue.read(&c)?, [12.0, 34.0]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn matmul<'q, T: Number>(
    queue: impl Into<After<'q>>,
    a: &Buffer<T>,
    b: &Buffer<T>,
    [m, k, n]: [usize; 3],
    c: &Buffer<T>,
) -> Result<Event> {
    let steps = Steps::new("matmul", queue);
    steps.check_len("a", a, &[m, k])?;
    steps.check_len("b", b, &[k, n])?;
    steps.check_len("c", c, &[m, n])?;
    multiply(steps, &a.view([m, k])?, &b.view([k, n])?, None, only_the_sum(), &c.view([m, n])?)
}

fn only_the_sum<A: Number, const N: usize>() -> DeviceFn<impl Finish<A, N>> {
    device_fn!(|sum: A, _other: A, _position: [usize; N]| sum)
}

#[track_caller]
fn multiply<T: Number, U: Number, const N: usize>(
    mut steps: Steps<'_>,
    a: &BufferView<T, N>,
    b: &BufferView<T, N>,
    others: Option<&BufferView<U, N>>,
    finish: DeviceFn<impl Finish<U::Accumulator, N>>,
    c: &BufferView<U, N>,
) -> Result<Event> {
    const { assert!(N == 2 || N == 3, "a product takes views of two axes, or of three for a batch") };
    const {
        let holds = size_of::<U::Accumulator>() >= size_of::<T>() && (U::IS_FLOAT || !T::IS_FLOAT);
        assert!(
            holds,
            "a product is computed in the type of `c`, which is too narrow for these factors"
        );
    };
    check_shapes(&steps, [a.shape(), b.shape(), c.shape()], others.map(BufferView::shape))?;
    let is_in_place = others.is_some_and(|others| others.ptr_eq(c));
    let others = match others {
        Some(others) if !is_in_place => others.clone(),
        _ => steps.temporary(0)?.view([0; N])?,
    };
    let output = OutputBuffers { others, is_in_place, c: c.clone() };
    let product = Product { a, b, finish, output: &output };
    let [_, rows, columns] = in_three(c.shape());
    if rows.min(columns) > THIN {
        // The condition is constant so that other types do not carry these kernels.
        if const { T::IS_FLOAT && size_of::<T>() == 2 && U::IS_FLOAT && size_of::<U>() <= 4 }
            && let Some(launch) =
                in_tiles::<f16, _, _, _, N>(&steps, Capability::MatrixUnits, product).or_else(
                    || in_tiles::<bf16, _, _, _, N>(&steps, Capability::Bf16MatrixUnits, product),
                )
        {
            return launch.enqueue(&mut steps);
        }
        if let Some(launch) = blocks::plan(&steps, product) {
            return launch.enqueue(&mut steps);
        }
    }
    thin::plan(&mut steps, product).enqueue(&mut steps)
}

/// The launch with matrix units, if the factors hold `H` and the device has the `units` for that.
fn in_tiles<H: TileElement, T: Number, U: Number, F: Finish<U::Accumulator, N>, const N: usize>(
    steps: &Steps<'_>,
    units: Capability,
    Product { a, b, finish, output }: Product<'_, T, U, F, N>,
) -> Option<Planned> {
    steps.device().supports(units).then_some(())?;
    let [a, b] = [a, b].map(|view| (view as &dyn Any).downcast_ref::<BufferView<H, N>>());
    tiles::plan(steps, Product { a: a?, b: b?, finish, output })
}

#[track_caller]
fn check_shapes<const N: usize>(
    steps: &Steps<'_>,
    [a, b, c]: [[usize; N]; 3],
    others: Option<[usize; N]>,
) -> Result<()> {
    let ([left_batch, rows, depth], [right_batch, inner, columns]) = (in_three(a), in_three(b));
    let batch = if left_batch == 1 { right_batch } else { left_batch };
    let expected = format_args!("of {depth} rows, as `a` is {a:?}, and not of shape {b:?}");
    steps.require(inner == depth, "b", expected)?;
    let expected =
        format_args!("of one matrix or {batch}, as `a` is {a:?}, and not of shape {b:?}");
    steps.require([1, batch].contains(&right_batch), "b", expected)?;
    let product = &[batch, rows, columns][3 - N..];
    steps.require(c == product, "c", format_args!("of shape {product:?}, and not {c:?}"))?;
    let others = others.unwrap_or(c);
    let repeats = others.iter().zip(c).all(|(own, wanted)| [1, wanted].contains(own));
    let expected = format_args!("of shape {c:?}, or have 1 along an axis, and not {others:?}");
    steps.require(repeats, "others", expected)
}
