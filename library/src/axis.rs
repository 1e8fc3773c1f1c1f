//! Folds and scans along one axis of a view.
//!
//! The elements that differ only along that axis are a *line*. A long line is cut into *segments*, whose totals are a
//! matrix that the same functions then go through. A subgroup takes a segment together if the line's elements lie closest
//! in memory; otherwise each item takes one, and its neighbours those of the next lines.

use anabranch::prelude::*;
use anabranch::{After, Data, Pod, Result};

use crate::spans::{Combine, Fold, Map, adding, fold_parts, scan_round, unchanged};
use crate::steps::Steps;

/// The number of neighbours along a line that an item takes at once.
const WIDTH: usize = 4;

/// Lines are cut until each of a device's processors has this many items, or a segment has this few rounds.
const ITEMS_PER_UNIT: usize = 2048;
const MIN_ROUNDS: usize = 16;

/// Like [`reduce`](crate::reduce()), for each line along `axis`. `result` has the other axes in order, the last fastest.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let (matrix, sums) = (queue.upload(&[1, 2, 3, 4, 5, 6])?.view([2, 3])?, queue.zeros(3)?);
/// library::reduce_axis(&queue, &matrix, 0, 0, device_fn!(|a: i32, b: i32| a + b), &sums)?;
/// assert_eq!(queue.read(&sums)?, [5, 7, 9]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn reduce_axis<'q, T: Pod + Data, const N: usize>(
    queue: impl Into<After<'q>>,
    values: &BufferView<T, N>,
    axis: usize,
    identity: T,
    op: DeviceFn<impl Fn(T, T) -> T + Copy + 'static>,
    result: &Buffer<T>,
) -> Result<Event> {
    let how = Fold { identity, lift: unchanged(), op, finish: unchanged() };
    fold_lines(&mut Steps::new("reduce_axis", queue), values, axis, &how, result)
}

/// Like [`sum_as`](crate::sum_as), for each line along `axis`. `result` is as for [`reduce_axis`].
#[track_caller]
pub fn sum_axis<'q, T: Number, U: Number, const N: usize>(
    queue: impl Into<After<'q>>,
    values: &BufferView<T, N>,
    axis: usize,
    result: &Buffer<U>,
) -> Result<Event> {
    fold_lines(&mut Steps::new("sum_axis", queue), values, axis, &adding::<T, U>(), result)
}

/// Like [`scan_with`](crate::scan_with), for each line along `axis`. `sums` has the shape of `values`, and may be that view.
#[track_caller]
pub fn scan_axis<'q, T: Pod + Data, const N: usize>(
    queue: impl Into<After<'q>>,
    values: &BufferView<T, N>,
    axis: usize,
    identity: T,
    op: DeviceFn<impl Fn(T, T) -> T + Copy + 'static>,
    sums: &BufferView<T, N>,
) -> Result<Event> {
    let (mut steps, shapes) = (Steps::new("scan_axis", queue), [values.shape(), sums.shape()]);
    steps.require(axis < N, "axis", format_args!("below {N}"))?;
    let expected = format_args!("of shape {:?}, and not {:?}", shapes[0], shapes[1]);
    steps.require(shapes[0] == shapes[1], "sums", expected)?;
    scan_lines(&mut steps, values, axis, identity, op, sums)
}

/// How the lines of a view are shared out.
#[device]
#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    lines: usize,
    /// Of each line.
    segments: usize,
    /// Of each segment.
    rounds: usize,
}

impl Cut {
    /// Also gives the number of items that take a segment.
    fn of<T: Pod, const N: usize>(
        steps: &Steps<'_>,
        view: &BufferView<T, N>,
        axis: usize,
    ) -> (Self, usize) {
        let (shape, strides, lanes) =
            (view.shape(), view.strides(), steps.device().subgroup_size());
        let others = || (0..N).filter(|&other| other != axis && shape[other] != 1);
        let lines = others().fold(1usize, |all, other| all.saturating_mul(shape[other]));
        let is_closest = others().all(|other| strides[axis] < strides[other]);
        let team = if is_closest && shape[axis] >= lanes { lanes } else { 1 };
        let all_rounds = shape[axis].div_ceil(team * WIDTH);
        let wanted = steps.device().compute_units() * ITEMS_PER_UNIT / team / lines.max(1);
        let rounds = all_rounds.div_ceil(wanted.max(1)).max(MIN_ROUNDS).min(all_rounds);
        let segments = all_rounds.div_ceil(rounds.max(1)).max(1);
        (Self { axis, lines, segments, rounds }, team)
    }
}

#[device]
impl Cut {
    /// The number of this item's segment, among those of all lines. The lines count fastest.
    fn own<const TOGETHER: bool>(self) -> usize {
        if TOGETHER { global_id() / subgroup_size() } else { global_id() }
    }

    /// The indices of this item's elements in a round. Those beyond the line are beyond the shape.
    fn indices<const N: usize, const TOGETHER: bool>(
        self,
        line: [usize; N],
        round: usize,
    ) -> [[usize; N]; WIDTH] {
        let round = self.own::<TOGETHER>() / self.lines * self.rounds + round;
        let turn = if TOGETHER { round * subgroup_size() + subgroup_lane() } else { round };
        let index = |i: usize| {
            std::array::from_fn(
                |axis| if axis == self.axis { turn * WIDTH + i } else { line[axis] },
            )
        };
        std::array::from_fn(index)
    }

    /// The first index of this item's line.
    fn line<const N: usize, const TOGETHER: bool>(self, shape: [usize; N]) -> [usize; N] {
        let (mut index, mut rest) = ([0; N], self.own::<TOGETHER>() % self.lines);
        #[unroll]
        for axis in (0..N).rev() {
            let len = if axis == self.axis { 1 } else { shape[axis].max(1) };
            (index[axis], rest) = (rest % len, rest / len);
        }
        index
    }
}

/// Writes the total of each segment.
#[track_caller]
fn total_segments<T: Pod + Data, A: Data, R: Pod + Data, const N: usize>(
    steps: &mut Steps<'_>,
    values: &BufferView<T, N>,
    (cut, team): (Cut, usize),
    &Fold { identity, lift, op, finish }: &Fold<A, impl Map<T, A>, impl Combine<A>, impl Map<A, R>>,
    totals: &Buffer<R>,
) -> Result<Event> {
    let call = match team {
        1 => fold_segments::<_, _, _, _, _, _, N, false>(
            values, cut, identity, lift, op, finish, totals,
        ),
        _ => fold_segments::<_, _, _, _, _, _, N, true>(
            values, cut, identity, lift, op, finish, totals,
        ),
    };
    steps.launch_items(call, totals.len() * team)
}

#[track_caller]
fn fold_lines<T: Pod + Data, A: Pod + Data, R: Pod + Data, const N: usize>(
    steps: &mut Steps<'_>,
    values: &BufferView<T, N>,
    axis: usize,
    how: &Fold<A, impl Map<T, A>, impl Combine<A>, impl Map<A, R>>,
    result: &Buffer<R>,
) -> Result<Event> {
    steps.require(axis < N, "axis", format_args!("below {N}"))?;
    let mut others = values.shape();
    others[axis] = 1;
    steps.check_len("result", result, &others)?;
    let plan @ (Cut { lines, segments, .. }, _) = Cut::of(steps, values, axis);
    if segments == 1 {
        return total_segments(steps, values, plan, how, result);
    }
    let (Fold { identity, lift, op, finish }, totals) = (*how, steps.temporary(segments * lines)?);
    total_segments(
        steps,
        values,
        plan,
        &Fold { identity, lift, op, finish: unchanged() },
        &totals,
    )?;
    let rest = Fold { identity, lift: unchanged(), op, finish };
    fold_lines(steps, &totals.view([segments, lines])?, 0, &rest, result)
}

#[track_caller]
pub(crate) fn scan_lines<T: Pod + Data, const N: usize>(
    steps: &mut Steps<'_>,
    values: &BufferView<T, N>,
    axis: usize,
    identity: T,
    op: DeviceFn<impl Combine<T>>,
    sums: &BufferView<T, N>,
) -> Result<Event> {
    let plan @ (cut @ Cut { lines, segments, .. }, team) = Cut::of(steps, values, axis);
    let ends = steps.temporary(if segments > 1 { segments * lines } else { 0 })?;
    if segments > 1 {
        let how = Fold { identity, lift: unchanged(), op, finish: unchanged() };
        total_segments(steps, values, plan, &how, &ends)?;
        let ends = ends.view([segments, lines])?;
        scan_lines(steps, &ends, 0, identity, op, &ends)?;
    }
    let (is_in_place, none) = (values.ptr_eq(sums), steps.temporary(0)?.view([0; N])?);
    let values = if is_in_place { &none } else { values };
    let call = match team {
        1 => scan_segments::<_, _, N, false>(values, is_in_place, cut, &ends, identity, op, sums),
        _ => scan_segments::<_, _, N, true>(values, is_in_place, cut, &ends, identity, op, sums),
    };
    steps.launch_items(call, if sums.is_empty() { 0 } else { segments * lines * team })
}

#[kernel]
fn fold_segments<
    T: Pod + Data,
    A: Data,
    R: Pod + Data,
    Lift: Fn(T) -> A,
    Op: Fn(A, A) -> A,
    Finish: Fn(A) -> R,
    const N: usize,
    const TOGETHER: bool,
>(
    values: View<T, N>,
    cut: Cut,
    identity: A,
    lift: DeviceFn<Lift>,
    op: DeviceFn<Op>,
    finish: DeviceFn<Finish>,
    result: &mut [R],
) {
    let (line, mut total) = (cut.line::<N, TOGETHER>(values.shape()), identity);
    for round in 0..cut.rounds {
        let indices = cut.indices::<N, TOGETHER>(line, round);
        let own =
            fold_parts(indices.map(|at| values.get(at).map_or(identity, |it| lift(*it))), &*op);
        total = op(total, if TOGETHER { subgroup_reduce(own, &*op) } else { own });
    }
    if let Some(result) = result.get_mut(cut.own::<TOGETHER>())
        && (!TOGETHER || subgroup_lane() == 0)
    {
        *result = finish(total);
    }
}

/// `ends` has the running result at the end of each segment, unless a line has only one.
#[kernel]
fn scan_segments<T: Pod + Data, Op: Fn(T, T) -> T, const N: usize, const TOGETHER: bool>(
    values: View<T, N>,
    is_in_place: bool,
    cut: Cut,
    ends: &[T],
    identity: T,
    op: DeviceFn<Op>,
    mut sums: ViewMut<T, N>,
) {
    let line = cut.line::<N, TOGETHER>(sums.shape());
    let previous = cut.own::<TOGETHER>().wrapping_sub(cut.lines);
    let mut carry = ends.get(previous).copied().unwrap_or(identity);
    for round in 0..cut.rounds {
        let indices = cut.indices::<N, TOGETHER>(line, round);
        let load = |at: [usize; N]| {
            if is_in_place { sums.get(at).copied() } else { values.get(at).copied() }
        };
        let parts = indices.map(|at| load(at).unwrap_or(identity));
        let parts = scan_round::<T, WIDTH, TOGETHER>(parts, &mut carry, true, &*op);
        #[unroll]
        for i in 0..WIDTH {
            if let Some(sum) = sums.get_mut(indices[i]) {
                *sum = parts[i];
            }
        }
    }
}
