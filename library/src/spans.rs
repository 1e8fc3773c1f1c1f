//! Folds and scans in order, for operators that need not commute.
//!
//! Each subgroup takes a *span* of neighbouring elements. It goes through that in rounds, in each of which a lane has
//! `WIDTH` neighbours, so that accesses are wide and nobody waits at a barrier.

use anabranch::Data;
use anabranch::prelude::*;

/// What to make of some elements. `lift` turns each into an `A`, the associative `op` combines those, and `finish` turns
/// an `A` into a result.
#[derive(Clone, Copy)]
pub(crate) struct Fold<A, Lift, Op, Finish> {
    pub(crate) identity: A,
    pub(crate) lift: DeviceFn<Lift>,
    pub(crate) op: DeviceFn<Op>,
    pub(crate) finish: DeviceFn<Finish>,
}

/// A function that kernels take from the host.
pub(crate) trait Map<T, U>: Fn(T) -> U + Copy + 'static {}

impl<T, U, F: Fn(T) -> U + Copy + 'static> Map<T, U> for F {}

/// The same for an operator.
pub(crate) trait Combine<A>: Fn(A, A) -> A + Copy + 'static {}

impl<A, F: Fn(A, A) -> A + Copy + 'static> Combine<A> for F {}

/// The sum of `T`s as a `U`.
pub(crate) fn adding<T: Number, U: Number>() -> Fold<
    U::Accumulator,
    impl Map<T, U::Accumulator>,
    impl Combine<U::Accumulator>,
    impl Map<U::Accumulator, U>,
> {
    Fold { identity: U::Accumulator::ZERO, lift: converting(), op: plus(), finish: converting() }
}

pub(crate) fn converting<T: Number, U: Number>() -> DeviceFn<impl Map<T, U>> {
    device_fn!(|value: T| value.cast::<U>())
}

pub(crate) fn plus<A: Number>() -> DeviceFn<impl Combine<A>> {
    device_fn!(|a: A, b: A| a + b)
}

pub(crate) fn unchanged<T: Data>() -> DeviceFn<impl Map<T, T>> {
    device_fn!(|value: T| value)
}

/// Partial results need not be `Pod`.
pub(crate) fn unpacking<A: Data>() -> DeviceFn<impl Map<Packed<A>, A>> {
    device_fn!(|packed: Packed<A>| packed.get())
}

pub(crate) fn packing<A: Data>() -> DeviceFn<impl Map<A, Packed<A>>> {
    device_fn!(|value: A| Packed::new(value))
}

/// The number of this subgroup's span.
#[device]
pub(crate) fn own_span() -> usize {
    global_id() / subgroup_size()
}

/// The position of this lane's first element in one of the `rounds` of its span.
#[device]
pub(crate) fn first_of_lane<const WIDTH: usize>(rounds: usize, round: usize) -> usize {
    ((own_span() * rounds + round) * subgroup_size() + subgroup_lane()) * WIDTH
}

/// What `lift` makes of the elements from `first` on, and `identity` for any beyond the end.
#[device]
pub(crate) fn load_lifted<T: Data, A: Data, const WIDTH: usize>(
    values: &[T],
    first: usize,
    identity: A,
    lift: impl Fn(T) -> A,
) -> [A; WIDTH] {
    let mut parts = [identity; WIDTH];
    if first + WIDTH <= values.len() {
        let loaded: [T; WIDTH] = load_vector(values, first);
        #[unroll]
        for i in 0..WIDTH {
            parts[i] = lift(loaded[i]);
        }
    } else {
        #[unroll]
        for i in 0..WIDTH {
            if first + i < values.len() {
                parts[i] = lift(values[first + i]);
            }
        }
    }
    parts
}

#[device]
pub(crate) fn fold_parts<A: Data, const WIDTH: usize>(
    parts: [A; WIDTH],
    op: impl Fn(A, A) -> A,
) -> A {
    let mut total = parts[0];
    #[unroll]
    for &part in &parts[1..] {
        total = op(total, part);
    }
    total
}

/// Gives all lanes the total of their span.
#[device]
pub(crate) fn fold_span<T: Data, A: Data, const WIDTH: usize>(
    values: &[T],
    rounds: usize,
    identity: A,
    lift: impl Fn(T) -> A,
    op: impl Fn(A, A) -> A,
) -> A {
    let mut total = identity;
    for round in 0..rounds {
        let first = first_of_lane::<WIDTH>(rounds, round);
        let parts: [A; WIDTH] = load_lifted(values, first, identity, &lift);
        total = op(total, subgroup_reduce(fold_parts(parts, &op), &op));
    }
    total
}

/// The running results of one round, over the subgroup if `TOGETHER` and else over the item's own parts. `carry` is the
/// total of the earlier rounds.
#[device]
pub(crate) fn scan_round<A: Data, const WIDTH: usize, const TOGETHER: bool>(
    mut parts: [A; WIDTH],
    carry: &mut A,
    is_inclusive: bool,
    op: impl Fn(A, A) -> A,
) -> [A; WIDTH] {
    #[unroll]
    for i in 1..WIDTH {
        parts[i] = op(parts[i - 1], parts[i]);
    }
    let (mut before, mut total) = (*carry, parts[WIDTH - 1]);
    if TOGETHER {
        let through_lane = subgroup_scan_with(total, &op);
        let earlier_lanes = subgroup_shuffle_up(through_lane, 1);
        if subgroup_lane() > 0 {
            before = op(before, earlier_lanes);
        }
        total = subgroup_shuffle(through_lane, subgroup_size() - 1);
    }
    *carry = op(*carry, total);
    let mut previous = before;
    #[unroll]
    for part in &mut parts {
        let own = op(before, *part);
        (*part, previous) = (if is_inclusive { own } else { previous }, own);
    }
    parts
}
