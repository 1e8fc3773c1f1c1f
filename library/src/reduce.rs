//! Folds a buffer into one value: each group folds a share, and then one group folds their results.

use anabranch::prelude::*;
use anabranch::{After, Call, Data, Error, Pod, Result};

use crate::spans::{Combine, Fold, Map, adding, fold_span, unchanged, unpacking};
use crate::steps::Steps;

/// The number of neighbours that a lane loads at once.
const WIDTH: usize = 16;

/// Up to this many elements are folded by one group, in one launch.
const SMALL: usize = 1 << 14;

/// The most groups over which a buffer is spread. It is enough to fill the largest GPUs.
const MAX_GROUPS: usize = 4096;

/// Writes the sum of `values` to `result`, which has one element.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let total = queue.zeros(1)?;
/// library::sum(&queue, &queue.upload(&[3, 1, 4])?, &total)?;
/// assert_eq!(queue.read(&total)?, [8]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn sum<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    result: &Buffer<T>,
) -> Result<Event> {
    fold(Steps::new("sum", queue), values, adding::<T, T>(), result)
}

/// Like [`sum`], in the type of `result`: bytes can be summed into a `u64`, and `f16` into an `f32`.
#[track_caller]
pub fn sum_as<'q, T: Number, U: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    result: &Buffer<U>,
) -> Result<Event> {
    fold(Steps::new("sum_as", queue), values, adding::<T, U>(), result)
}

/// Writes the least of `values` to `result`, which has one element.
///
/// NaN is passed over. With no other value, the result is [`Number::GREATEST`].
#[track_caller]
pub fn min<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    result: &Buffer<T>,
) -> Result<Event> {
    let op = device_fn!(|a: T, b: T| a.min(b));
    let how = Fold { identity: T::GREATEST, lift: unchanged(), op, finish: unchanged() };
    fold(Steps::new("min", queue), values, how, result)
}

/// Writes the greatest of `values` to `result`, which has one element.
///
/// NaN is passed over. With no other value, the result is [`Number::LEAST`].
#[track_caller]
pub fn max<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    result: &Buffer<T>,
) -> Result<Event> {
    let op = device_fn!(|a: T, b: T| a.max(b));
    let how = Fold { identity: T::LEAST, lift: unchanged(), op, finish: unchanged() };
    fold(Steps::new("max", queue), values, how, result)
}

/// Writes the position of the first least of `values` to `index`, which has one element.
///
/// NaN is passed over. With no other value, the position is `u64::MAX`.
#[track_caller]
pub fn arg_min<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    index: &Buffer<u64>,
) -> Result<Event> {
    find_extreme::<T, true>(Steps::new("arg_min", queue), values, index)
}

/// Like [`arg_min`], for the first greatest.
#[track_caller]
pub fn arg_max<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    index: &Buffer<u64>,
) -> Result<Event> {
    find_extreme::<T, false>(Steps::new("arg_max", queue), values, index)
}

/// Writes the sum of `a[i] * b[i]` to `result`, which has one element.
#[track_caller]
pub fn dot<'q, T: Number>(
    queue: impl Into<After<'q>>,
    a: &Buffer<T>,
    b: &Buffer<T>,
    result: &Buffer<T>,
) -> Result<Event> {
    let steps = Steps::new("dot", queue);
    steps.check_len("b", b, &[a.len()])?;
    let subgroups = steps.subgroups();
    let first = |rounds: usize, partials: &Buffer<_>, result: &Buffer<T>| {
        fold_products(a, b, rounds, subgroups, partials, result)
    };
    in_passes(steps, a.len(), first, &adding::<T, T>(), result)
}

/// Writes to `result`, which has one element, what `op` makes of all `values` in their order.
///
/// `op` must be associative, and leave any value unchanged beside `identity`. It need not commute.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// // Composes the maps x -> a * x + b.
/// let (maps, all) = (queue.upload(&[[2, 1], [3, 0], [1, 5]])?, queue.zeros(1)?);
/// let then = device_fn!(|f: [i32; 2], g: [i32; 2]| [f[0] * g[0], f[1] * g[0] + g[1]]);
/// library::reduce(&queue, &maps, [1, 0], then, &all)?;
/// assert_eq!(queue.read(&all)?, [[6, 8]]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn reduce<'q, T: Pod + Data>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    identity: T,
    op: DeviceFn<impl Fn(T, T) -> T + Copy + 'static>,
    result: &Buffer<T>,
) -> Result<Event> {
    let how = Fold { identity, lift: unchanged(), op, finish: unchanged() };
    fold(Steps::new("reduce", queue), values, how, result)
}

/// Like [`reduce`], for what `map` makes of each value.
#[track_caller]
pub fn map_reduce<'q, T: Pod + Data, U: Pod + Data>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    map: DeviceFn<impl Fn(T) -> U + Copy + 'static>,
    identity: U,
    op: DeviceFn<impl Fn(U, U) -> U + Copy + 'static>,
    result: &Buffer<U>,
) -> Result<Event> {
    let how = Fold { identity, lift: map, op, finish: unchanged() };
    fold(Steps::new("map_reduce", queue), values, how, result)
}

/// The best value among some neighbours.
#[device]
#[derive(Clone, Copy)]
struct Extreme<T> {
    /// False if all are NaN.
    exists: bool,
    value: T,
    /// Counts from the first of the neighbours.
    position: u64,
    neighbours: u64,
}

#[device]
impl<T: Number> Extreme<T> {
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn of(value: T) -> Self {
        Self { exists: value == value, value, position: 0, neighbours: 1 }
    }

    fn then(self, next: Self, is_min: bool) -> Self {
        let is_better = if is_min { next.value < self.value } else { next.value > self.value };
        let neighbours = self.neighbours + next.neighbours;
        if next.exists && (is_better || !self.exists) {
            Self { position: self.neighbours + next.position, neighbours, ..next }
        } else {
            Self { neighbours, ..self }
        }
    }
}

#[track_caller]
fn find_extreme<T: Number, const IS_MIN: bool>(
    mut steps: Steps<'_>,
    values: &Buffer<T>,
    index: &Buffer<u64>,
) -> Result<Event> {
    steps.check_len("index", index, &[1])?;
    steps.rename(&[["result", "index"]]);
    let how = Fold {
        identity: Extreme { exists: false, value: T::ZERO, position: 0, neighbours: 0 },
        lift: device_fn!(|value: T| Extreme::of(value)),
        op: device_fn!(|a: Extreme<T>, b: Extreme<T>| a.then(b, IS_MIN)),
        finish: device_fn!(|all: Extreme<T>| if all.exists { all.position } else { u64::MAX }),
    };
    fold(steps, values, how, index)
}

#[track_caller]
fn fold<T: Pod + Data, A: Data, R: Pod + Data>(
    steps: Steps<'_>,
    values: &Buffer<T>,
    how: Fold<A, impl Map<T, A>, impl Combine<A>, impl Map<A, R>>,
    result: &Buffer<R>,
) -> Result<Event> {
    let (Fold { identity, lift, op, finish }, subgroups) = (how, steps.subgroups());
    let first = |rounds: usize, partials: &Buffer<_>, result: &Buffer<R>| {
        fold_groups(values, rounds, identity, lift, op, finish, subgroups, partials, result)
    };
    in_passes(steps, values.len(), first, &Fold { identity, lift, op, finish }, result)
}

/// `first` gives the kernel that folds the elements, for a number of rounds. It writes to the one of its two buffers
/// that is not empty.
#[track_caller]
fn in_passes<A: Data, R: Pod + Data, Lift>(
    mut steps: Steps<'_>,
    len: usize,
    first: impl Fn(usize, &Buffer<Packed<A>>, &Buffer<R>) -> Call,
    &Fold { identity, op, finish, .. }: &Fold<A, Lift, impl Combine<A>, impl Map<A, R>>,
    result: &Buffer<R>,
) -> Result<Event> {
    steps.check_len("result", result, &[1])?;
    let (size, subgroups, none) = (steps.group_size(), steps.subgroups(), steps.temporary(0)?);
    let rounds_for = |len: usize, groups: usize| len.div_ceil(groups * size * WIDTH);
    if len <= SMALL {
        match steps.launch(first(rounds_for(len, 1), &none, result), 1, size) {
            // Two passes can write the result over a value.
            Err(Error::Aliased { .. }) => {}
            outcome => return outcome,
        }
    }
    let rounds = rounds_for(len.max(1), len.div_ceil(SMALL / 4).clamp(1, MAX_GROUPS));
    let partials = steps.temporary(len.max(1).div_ceil(rounds * size * WIDTH))?;
    steps.launch(first(rounds, &partials, &result.slice(..0)?), partials.len(), size)?;
    let (rounds, lift) = (rounds_for(partials.len(), 1), unpacking());
    let last = fold_groups(&partials, rounds, identity, lift, op, finish, subgroups, &none, result);
    steps.launch(last, 1, size)
}

/// Combines the `total` of each subgroup, and has the first item store that.
#[device]
fn finish_group<A: Data, R>(
    total: A,
    op: impl Fn(A, A) -> A,
    finish: impl Fn(A) -> R,
    totals: &mut [A],
    partials: &mut [Packed<A>],
    result: &mut [R],
) {
    if subgroup_lane() == 0 {
        totals[subgroup_id()] = total;
    }
    barrier();
    if local_id() == 0 {
        let all = (1..subgroup_count()).fold(total, |all, other| op(all, totals[other]));
        if let Some(partial) = partials.get_mut(group_id()) {
            *partial = Packed::new(all);
        } else if let Some(result) = result.first_mut() {
            *result = finish(all);
        }
    }
}

#[kernel]
fn fold_groups<
    T: Pod + Data,
    A: Data,
    R: Pod + Data,
    Lift: Fn(T) -> A,
    Op: Fn(A, A) -> A,
    Finish: Fn(A) -> R,
>(
    values: &[T],
    rounds: usize,
    identity: A,
    lift: DeviceFn<Lift>,
    op: DeviceFn<Op>,
    finish: DeviceFn<Finish>,
    mut totals: SharedSlice<A>,
    partials: &mut [Packed<A>],
    result: &mut [R],
) {
    let total = fold_span::<T, A, WIDTH>(values, rounds, identity, &*lift, &*op);
    finish_group(total, &*op, &*finish, &mut totals, partials, result);
}

#[kernel]
fn fold_products<T: Number>(
    a: &[T],
    b: &[T],
    rounds: usize,
    mut totals: SharedSlice<T::Accumulator>,
    partials: &mut [Packed<T::Accumulator>],
    result: &mut [T],
) {
    let mut sum = T::Accumulator::ZERO;
    for round in 0..rounds * WIDTH {
        let at = round * global_size() + global_id();
        if at < a.len() {
            sum += a[at].cast::<T::Accumulator>() * b[at].cast();
        }
    }
    finish_group(subgroup_sum(sum), |a, b| a + b, |all| all.cast(), &mut totals, partials, result);
}
