//! Running results: each subgroup folds its span, those totals are scanned, and each scans its span from there.
//!
//! That reads the values twice. A single pass would have groups wait for each other, which OpenCL does
//! not allow, and would add floats in an order that depends on timing.

use anabranch::prelude::*;
use anabranch::{After, Call, Data, Pod, Result};

use crate::spans::{
    Combine, Fold, Map, adding, first_of_lane, fold_span, load_lifted, own_span, packing,
    scan_round, unchanged, unpacking,
};
use crate::steps::Steps;

/// The number of neighbours that a lane takes at once.
const WIDTH: usize = 8;

/// The number of elements in a span.
const SPAN: usize = 1024;

/// Writes to each element of `sums` the sum of `values` up to and including that position. Both may be one buffer.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let sums = queue.zeros(3)?;
/// library::scan(&queue, &queue.upload(&[3, 1, 4])?, &sums)?;
/// assert_eq!(queue.read(&sums)?, [3, 4, 8]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn scan<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    sums: &Buffer<T>,
) -> Result<Event> {
    scan_anywhere(&mut Steps::new("scan", queue), true, values, adding::<T, T>(), sums)
}

/// Like [`scan`], for the sum before each position.
#[track_caller]
pub fn scan_exclusive<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    sums: &Buffer<T>,
) -> Result<Event> {
    scan_anywhere(&mut Steps::new("scan_exclusive", queue), false, values, adding::<T, T>(), sums)
}

/// Like [`scan`], in the type of `sums`, which is another buffer: bytes can be summed into `u64`.
#[track_caller]
pub fn scan_as<'q, T: Number, U: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    sums: &Buffer<U>,
) -> Result<Event> {
    scan_into(&mut Steps::new("scan_as", queue), true, values, adding::<T, U>(), sums)
}

/// Like [`scan_as`], for the sum before each position.
#[track_caller]
pub fn scan_exclusive_as<'q, T: Number, U: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    sums: &Buffer<U>,
) -> Result<Event> {
    scan_into(&mut Steps::new("scan_exclusive_as", queue), false, values, adding::<T, U>(), sums)
}

/// Like [`scan`], with any operator that [`reduce`](crate::reduce()) takes.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let values = queue.upload(&[3, 1, 4, 1, 5])?;
/// library::scan_with(&queue, &values, 0, device_fn!(|a: u32, b: u32| a.max(b)), &values)?;
/// assert_eq!(queue.read(&values)?, [3, 3, 4, 4, 5]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn scan_with<'q, T: Pod + Data>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    identity: T,
    op: DeviceFn<impl Fn(T, T) -> T + Copy + 'static>,
    sums: &Buffer<T>,
) -> Result<Event> {
    let how = Fold { identity, lift: unchanged(), op, finish: unchanged() };
    scan_anywhere(&mut Steps::new("scan_with", queue), true, values, how, sums)
}

/// Like [`scan_with`], for what `map` makes of each value. `sums` is another buffer.
#[track_caller]
pub fn map_scan<'q, T: Pod + Data, U: Pod + Data>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    map: DeviceFn<impl Fn(T) -> U + Copy + 'static>,
    identity: U,
    op: DeviceFn<impl Fn(U, U) -> U + Copy + 'static>,
    sums: &Buffer<U>,
) -> Result<Event> {
    let how = Fold { identity, lift: map, op, finish: unchanged() };
    scan_into(&mut Steps::new("map_scan", queue), true, values, how, sums)
}

/// `sums` may be `values`.
#[track_caller]
pub(crate) fn scan_anywhere<T: Pod + Data, A: Data>(
    steps: &mut Steps<'_>,
    is_inclusive: bool,
    values: &Buffer<T>,
    how: Fold<A, impl Map<T, A>, impl Combine<A>, impl Map<A, T>>,
    sums: &Buffer<T>,
) -> Result<Event> {
    if !values.ptr_eq(sums) {
        return scan_into(steps, is_inclusive, values, how, sums);
    }
    let Fold { identity, lift, op, finish } = how;
    in_passes(steps, values, identity, lift, op, &|rounds, starts| {
        scan_spans_in_place(rounds, starts, is_inclusive, identity, lift, op, finish, sums)
    })
}

#[track_caller]
fn scan_into<T: Pod + Data, A: Data, R: Pod + Data>(
    steps: &mut Steps<'_>,
    is_inclusive: bool,
    values: &Buffer<T>,
    Fold { identity, lift, op, finish }: Fold<A, impl Map<T, A>, impl Combine<A>, impl Map<A, R>>,
    sums: &Buffer<R>,
) -> Result<Event> {
    steps.check_len("sums", sums, &[values.len()])?;
    in_passes(steps, values, identity, lift, op, &|rounds, starts| {
        scan_spans(values, rounds, starts, is_inclusive, identity, lift, op, finish, sums)
    })
}

/// The kernel that scans each span, for a number of rounds and the total before each span.
type LastPass<'a, A> = &'a dyn Fn(usize, &Buffer<Packed<A>>) -> Call;

#[track_caller]
fn in_passes<T: Pod + Data, A: Data>(
    steps: &mut Steps<'_>,
    values: &Buffer<T>,
    identity: A,
    lift: DeviceFn<impl Map<T, A>>,
    op: DeviceFn<impl Combine<A>>,
    last: LastPass<'_, A>,
) -> Result<Event> {
    let rounds = SPAN.min(values.len()).div_ceil(steps.device().subgroup_size() * WIDTH);
    let spans = values.len().div_ceil(SPAN);
    let starts = steps.temporary(if spans > 1 { spans } else { 0 })?;
    if spans > 1 {
        steps.launch_subgroups(total_spans(values, rounds, identity, lift, op, &starts), spans)?;
        let (lift, finish) = (unpacking(), packing());
        in_passes(steps, &starts, identity, lift, op, &|rounds, before| {
            scan_spans_in_place(rounds, before, false, identity, lift, op, finish, &starts)
        })?;
    }
    steps.launch_subgroups(last(rounds, &starts), spans)
}

#[kernel]
fn total_spans<T: Pod + Data, A: Data, Lift: Fn(T) -> A, Op: Fn(A, A) -> A>(
    values: &[T],
    rounds: usize,
    identity: A,
    lift: DeviceFn<Lift>,
    op: DeviceFn<Op>,
    totals: &mut [Packed<A>],
) {
    let total = fold_span::<T, A, WIDTH>(values, rounds, identity, &*lift, &*op);
    if subgroup_lane() == 0 && own_span() < totals.len() {
        totals[own_span()] = Packed::new(total);
    }
}

/// Stores what `finish` makes of the parts from `first` on, as far as there is room.
#[device]
fn store_finished<A: Data, R: Data>(
    sums: &mut [R],
    first: usize,
    parts: [A; WIDTH],
    finish: impl Fn(A) -> R,
) {
    if first + WIDTH <= sums.len() {
        store_vector(sums, first, parts.map(finish));
    } else {
        #[unroll]
        for (i, part) in parts.into_iter().enumerate() {
            if first + i < sums.len() {
                sums[first + i] = finish(part);
            }
        }
    }
}

/// `starts` is empty if there is only one span.
#[kernel]
fn scan_spans<
    T: Pod + Data,
    A: Data,
    R: Pod + Data,
    Lift: Fn(T) -> A,
    Op: Fn(A, A) -> A,
    Finish: Fn(A) -> R,
>(
    values: &[T],
    rounds: usize,
    starts: &[Packed<A>],
    is_inclusive: bool,
    identity: A,
    lift: DeviceFn<Lift>,
    op: DeviceFn<Op>,
    finish: DeviceFn<Finish>,
    sums: &mut [R],
) {
    let mut carry = starts.get(own_span()).map_or(identity, |start| start.get());
    for round in 0..rounds {
        let first = first_of_lane::<WIDTH>(rounds, round);
        let parts = load_lifted(values, first, identity, &*lift);
        let parts = scan_round::<A, WIDTH, true>(parts, &mut carry, is_inclusive, &*op);
        store_finished(sums, first, parts, &*finish);
    }
}

#[kernel]
fn scan_spans_in_place<
    T: Pod + Data,
    A: Data,
    Lift: Fn(T) -> A,
    Op: Fn(A, A) -> A,
    Finish: Fn(A) -> T,
>(
    rounds: usize,
    starts: &[Packed<A>],
    is_inclusive: bool,
    identity: A,
    lift: DeviceFn<Lift>,
    op: DeviceFn<Op>,
    finish: DeviceFn<Finish>,
    sums: &mut [T],
) {
    let mut carry = starts.get(own_span()).map_or(identity, |start| start.get());
    for round in 0..rounds {
        let first = first_of_lane::<WIDTH>(rounds, round);
        let parts = load_lifted(sums, first, identity, &*lift);
        let parts = scan_round::<A, WIDTH, true>(parts, &mut carry, is_inclusive, &*op);
        store_finished(sums, first, parts, &*finish);
    }
}
