//! Running sums: each group sums its stretch, and then scans it from the total of those before.

use anabranch_core::{After, Buffer, Event, Result};
use anabranch_lang::Number;
use anabranch_lang::lang::*;
use anabranch_macros::{device, kernel};

use crate::{GROUP, check_shape, groups_for};

/// The number of neighbouring elements that an item scans at once.
const LANES: usize = 8;

/// Writes to each element of `sums` the sum of `values` up to and including that position.
#[track_caller]
pub fn scan<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    sums: &Buffer<T>,
) -> Result<Event> {
    run("scan", &queue.into(), true, values, sums)
}

/// Writes to each element of `sums` the sum of `values` before that position.
#[track_caller]
pub fn scan_exclusive<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    sums: &Buffer<T>,
) -> Result<Event> {
    run("scan_exclusive", &queue.into(), false, values, sums)
}

#[track_caller]
fn run<T: Number>(
    name: &'static str,
    queue: &After<'_>,
    inclusive: bool,
    values: &Buffer<T>,
    sums: &Buffer<T>,
) -> Result<Event> {
    check_shape(name, "sums", sums, [values.len()])?;
    let groups = groups_for(values.len(), 2 * LANES);
    let totals = queue.scratch(groups)?;
    let summed = queue.launch(sum_stretches(values, &totals).groups(groups, GROUP))?;
    queue
        .and([&summed])
        .launch(scan_stretches(inclusive, values, &totals, sums).groups(groups, GROUP))
}

/// Where this group's share of `len` elements starts and ends.
#[device]
fn stretch(len: usize) -> (usize, usize) {
    let share = len.div_ceil(group_count()).next_multiple_of(GROUP * LANES);
    ((group_id() * share).min(len), ((group_id() + 1) * share).min(len))
}

#[kernel]
fn sum_stretches<T: Number>(values: &[T], totals: &mut [T]) {
    let ((start, end), mut own) = (stretch(values.len()), T::ZERO);
    for i in (start + local_id()..end).step_by(GROUP) {
        own += values[i];
    }
    let total = group_sum(own);
    if local_id() == 0 {
        totals[group_id()] = total;
    }
}

#[kernel]
fn scan_stretches<T: Number>(inclusive: bool, values: &[T], totals: &[T], sums: &mut [T]) {
    let ((start, end), mut own) = (stretch(values.len()), T::ZERO);
    for earlier in (local_id()..group_id()).step_by(GROUP) {
        own += totals[earlier];
    }
    let mut carried = group_sum(own);
    for tile in (start..end).step_by(GROUP * LANES) {
        let first = (tile + local_id() * LANES).min(end);
        let count = (end - first).min(LANES);
        let mut lanes = [T::ZERO; LANES];
        if count == LANES {
            lanes = load_vector(values, first);
        } else {
            #[unroll]
            for (i, lane) in lanes.iter_mut().enumerate() {
                *lane = if i < count { values[first + i] } else { T::ZERO };
            }
        }
        let mut total = T::ZERO;
        for lane in &mut lanes {
            let before = total;
            total += *lane;
            *lane = if inclusive { total } else { before };
        }
        let offset = carried + group_scan_exclusive(total);
        for lane in &mut lanes {
            *lane += offset;
        }
        if count == LANES {
            store_vector(sums, first, lanes);
        } else {
            #[unroll]
            for (i, lane) in lanes.into_iter().enumerate() {
                if i < count {
                    sums[first + i] = lane;
                }
            }
        }
        carried += group_sum(total);
    }
}
