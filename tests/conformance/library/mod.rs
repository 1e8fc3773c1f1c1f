//! The library, against plain Rust. This file has what holds for all of it, and what its topics share.

pub(crate) mod folds;
pub(crate) mod products;
pub(crate) mod random;
pub(crate) mod sorting;

use anabranch::prelude::*;
use anabranch::{DeviceKind, Error, Pod, Result, library};

use crate::rig::{Rig, cpu};
use crate::spy;

cases![steps_are_ordered_on_a_strict_queue, calls_can_be_recorded, wrong_shapes_name_the_call];

pub(crate) mod limited {
    use super::{groups_select_in_any_order, small_groups_and_little_shared_memory_are_enough};
    cases_without_rig![
        small_groups_and_little_shared_memory_are_enough,
        groups_select_in_any_order
    ];
}

/// The longest first: a small launch takes any variant that is safe for it, so few are compiled.
fn lengths(rig: &Rig) -> Vec<usize> {
    let longest = if rig.is_oclgrind() { 5003 } else { 70_001 };
    if compiles_slowly(rig) { vec![longest, 3, 0] } else { vec![longest, 4099, 1024, 255, 3, 1, 0] }
}

/// Drivers for CPUs take a second or more for each variant of a kernel.
fn compiles_slowly(rig: &Rig) -> bool {
    rig.compiles() && rig.device.info().kind() == DeviceKind::Cpu
}

/// Small and whole, so that floats are exact.
fn values<T: Number>(len: usize, seed: u64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.i32(-9..=9).cast()).collect()
}

/// An upload that starts at an odd element, and so is not aligned for wide accesses.
fn skewed<T: Pod>(queue: &Queue, values: &[T]) -> Result<Buffer<T>> {
    queue.upload(&[&[T::zeroed()], values].concat())?.slice(1..)
}

/// What `compute` leaves in `len` elements that held something else.
fn result<T: Pod>(
    queue: &Queue,
    len: usize,
    compute: impl FnOnce(&Buffer<T>) -> Result<Event>,
) -> Result<Vec<T>> {
    let mut other = vec![T::zeroed(); len];
    bytemuck::cast_slice_mut::<T, u8>(&mut other).fill(0x3c);
    let out = queue.upload(&other)?;
    compute(&out).and_then(|_| queue.read(&out))
}

/// A call of each kind that has several steps, each after the one before it. It turns `keys` into their ranks' sums.
fn chain(queue: &Queue, after: &[Event], keys: &Buffer<u32>, count: &Buffer<u64>) -> Result<Event> {
    let (copy, total) = (queue.uninit(keys.len())?, queue.uninit(1)?);
    let sorted = library::sort(queue.after(after), keys)?;
    let selected = library::select(queue.after([&sorted]), keys, is_odd(), &copy, count)?;
    let kept = copy.slice(..keys.len() / 2)?;
    let scanned = library::scan(queue.after([&selected]), &kept, &kept)?;
    let summed = library::sum(queue.after([&scanned]), &kept, &total)?;
    queue.after([&summed]).copy(&total, &keys.slice(..1)?)
}

fn is_odd() -> DeviceFn<impl Fn(u32) -> bool + Copy> {
    device_fn!(|value: u32| value % 2 == 1)
}

/// The keys for [`chain`], and the first key that it leaves. The running sums of the odd numbers are the squares.
fn chain_case(rig: &Rig) -> (Vec<u32>, u32) {
    let half: u32 = if rig.is_oclgrind() { 1100 } else { 20_000 };
    (Vec::from_iter((0..2 * half).rev()), (1..=half).fold(0, |sum, it| sum.wrapping_add(it * it)))
}

fn steps_are_ordered_on_a_strict_queue(rig: &Rig) -> Result<()> {
    let (queue, (all, expected)) =
        (rig.builder(Order::OutOfOrder).strict().build()?, chain_case(rig));
    let (keys, count) = (queue.zeros(all.len())?, queue.zeros(1)?);
    let written = queue.write(&keys, &all)?;
    assert_error!(library::sort(&queue, &keys), Error::Hazard { .. }, "sort (", file!());
    let done = chain(&queue, &[written], &keys, &count)?;
    assert_eq!(queue.after([&done]).read(&keys)?[..3], [expected, 1, 2]);
    assert_eq!(queue.read(&count)?, [all.len() as u64 / 2]);
    Ok(())
}

fn calls_can_be_recorded(rig: &Rig) -> Result<()> {
    let (queue, (all, expected)) = (rig.queue(Order::OutOfOrder)?, chain_case(rig));
    let (keys, count) = (queue.zeros(all.len())?, queue.zeros(1)?);
    let graph = rig.device.record(|queue| chain(queue, &[], &keys, &count).map(drop))?;
    for _ in 0..2 {
        queue.write(&keys, &all).and_then(|_| queue.replay(&graph))?;
        assert_eq!(queue.read(&keys)?[..3], [expected, 1, 2]);
    }
    Ok(())
}

fn small_groups_and_little_shared_memory_are_enough() -> Result<()> {
    for (lanes, items) in [(32, 96), (1, 1)] {
        let (device, _) = spy::wrap(anabranch_cpu::with_subgroups_of(lanes), |description| {
            (description.max_group_size, description.shared_memory) = (items, 16 << 10);
        });
        let rig = &Rig::new(device, false);
        calls_can_be_recorded(rig)?;
        products::transposes_equal_plain_rust(rig)?;
        products::halves_are_multiplied_in_singles(rig)?;
        folds::bins_are_exact(rig)?;
    }
    Ok(())
}

/// The CPU's threads start far apart, so their groups find that earlier ones have not run.
fn groups_select_in_any_order() -> Result<()> {
    for lanes in [32, 64] {
        let (device, _) =
            spy::wrap(anabranch_cpu::with_subgroups_of(lanes), |it| it.kind = DeviceKind::Gpu);
        let rig = &Rig::new(device, false);
        sorting::select_keeps_the_order(rig).and_then(|()| sorting::many_blocks_select(rig))?;
    }
    Ok(())
}

fn wrong_shapes_name_the_call(rig: &Rig) -> Result<()> {
    let queue = rig.queue(Order::InOrder)?;
    let (one, six, bins) = (queue.upload(&[5f32])?, queue.zeros::<f32>(6)?, queue.zeros(2)?);
    assert_error!(
        library::sum(&queue, &one, &six),
        Error::Shape { expected: 1, actual: 6, .. },
        "sum (",
        file!(),
        "`result`"
    );
    assert_error!(library::dot(&queue, &six, &one, &one), Error::Shape { argument: "b", .. });
    assert_error!(library::scan(&queue, &six, &one), Error::Shape { argument: "sums", .. });
    let overlapping = library::scan(&queue, &six.slice(1..)?, &six.slice(..5)?);
    assert_error!(overlapping, Error::Aliased { .. }, "scan (", file!(), "`values`", "`sums`");
    assert_error!(
        library::sort_pairs(&queue, &bins, &six),
        Error::Shape { argument: "values", .. }
    );
    assert_error!(library::sort_pairs(&queue, &bins, &bins), Error::Aliased { .. }, "sort_pairs (");
    let (count, matrix) = (queue.zeros(1)?, six.view([2, 3])?);
    assert_error!(
        library::arg_min(&queue, &six, &count.slice(..0)?),
        Error::Shape { argument: "index", .. }
    );
    let selected = library::select(&queue, &bins, is_odd(), &queue.zeros(1)?, &count);
    assert_error!(
        selected,
        Error::InvalidArgument { argument: "kept", .. },
        "select (",
        file!(),
        "at least 2"
    );
    let elsewhere = cpu(32).queue(Order::InOrder)?;
    assert_error!(
        library::arg_min(&queue, &six, &elsewhere.zeros(1)?),
        Error::WrongDevice { argument: "index", .. }
    );
    assert_error!(
        library::histogram(&queue, &six, 0.0, 1.0, &elsewhere.zeros(1)?),
        Error::WrongDevice { argument: "bins", .. }
    );
    let (large, mix) = (
        queue.zeros::<[u64; 64]>(2)?,
        device_fn!(|a: [u64; 64], b: [u64; 64]| std::array::from_fn(|i| a[i] ^ b[i])),
    );
    let reduced = library::reduce(&queue, &large, [0; 64], mix, &queue.zeros(1)?);
    assert_error!(
        reduced,
        Error::InvalidArgument { argument: "values", .. },
        "reduce (",
        "smaller"
    );
    let (tall, square) =
        (queue.zeros::<f32>(80)?.view([2, 40])?.transposed(), six.slice(..4)?.view([2, 2])?);
    assert_error!(
        library::gemm(&queue, &tall, &square, &tall),
        Error::Aliased { .. },
        "`a`",
        "`c`"
    );
    let plus = device_fn!(|a: f32, b: f32| a + b);
    assert_error!(
        library::reduce_axis(&queue, &matrix, 2, 0.0, plus, &one),
        Error::InvalidArgument { argument: "axis", .. }
    );
    assert_error!(
        library::reduce_axis(&queue, &matrix, 0, 0.0, plus, &one),
        Error::Shape { expected: 3, .. }
    );
    let turned = matrix.transposed();
    assert_error!(
        library::scan_axis(&queue, &matrix, 0, 0.0, plus, &turned),
        Error::InvalidArgument { .. },
        "[2, 3], and not [3, 2]"
    );
    assert_error!(
        library::gemm(&queue, &matrix, &matrix, &matrix),
        Error::InvalidArgument { argument: "b", .. },
        "gemm (",
        file!()
    );
    assert_error!(
        library::gemm(&queue, &matrix, &turned, &matrix),
        Error::InvalidArgument { argument: "c", .. },
        "[2, 2]"
    );
    assert_error!(
        library::gemm(&queue, &matrix, &turned, &matrix.slice((.., ..2))?),
        Error::Aliased { .. },
        "gemm (",
        "`c`"
    );
    assert_error!(
        library::transpose(&queue, &six, [usize::MAX; 2], &six),
        Error::Shape { argument: "from", .. }
    );
    assert_error!(
        library::matmul(&queue, &six, &six, [2, 3, 2], &one),
        Error::Shape { argument: "c", expected: 4, .. }
    );
    for (start, width) in [(0.0, 0.0), (0.0, -1.0), (0.0, f32::NAN), (f32::NEG_INFINITY, 1.0)] {
        assert_error!(
            library::histogram(&queue, &six, start, width, &bins),
            Error::InvalidArgument { .. }
        );
    }
    assert_eq!(queue.read(&one)?, [5.0]);
    Ok(())
}
