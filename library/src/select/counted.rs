//! Two passes: each subgroup counts what its span keeps, those counts are scanned, and each writes from there.

use anabranch::prelude::*;
use anabranch::{Data, Pod, Result};

use super::round::Round;
use crate::scan::scan_anywhere;
use crate::spans::{Map, adding, first_of_lane, load_lifted, own_span};
use crate::steps::Steps;

/// The number of elements that a lane takes in a round.
const WIDTH: usize = 8;

/// The number of elements in a span.
const SPAN: usize = 1024;

#[track_caller]
pub(super) fn select<T: Pod + Data>(
    steps: &mut Steps<'_>,
    values: &Buffer<T>,
    keep: DeviceFn<impl Map<T, bool>>,
    kept: &Buffer<T>,
    count: &Buffer<u64>,
) -> Result<Event> {
    let rounds = SPAN.min(values.len()).div_ceil(steps.device().subgroup_size() * WIDTH);
    let spans = values.len().div_ceil(SPAN).max(1);
    let starts = steps.temporary(if spans > 1 { spans } else { 0 })?;
    if spans > 1 {
        steps.launch_subgroups(count_spans(values, rounds, keep, &starts), spans)?;
        scan_anywhere(steps, false, &starts, adding::<u64, u64>(), &starts)?;
    }
    steps.launch_subgroups(keep_spans(values, rounds, keep, &starts, kept, count), spans)
}

#[kernel]
fn count_spans<T: Pod + Data, Keep: Fn(T) -> bool>(
    values: &[T],
    rounds: usize,
    keep: DeviceFn<Keep>,
    counts: &mut [u64],
) {
    let mut own = 0;
    for round in 0..rounds {
        let first = first_of_lane::<WIDTH>(rounds, round);
        let marks: [u32; WIDTH] = load_lifted(values, first, 0, |value| keep(value) as u32);
        own += marks.into_iter().sum::<u32>();
    }
    let all = subgroup_sum(own);
    if subgroup_lane() == 0 && own_span() < counts.len() {
        counts[own_span()] = all as u64;
    }
}

#[kernel]
fn keep_spans<T: Pod + Data, Keep: Fn(T) -> bool>(
    values: &[T],
    rounds: usize,
    keep: DeviceFn<Keep>,
    starts: &[u64],
    kept: &mut [T],
    count: &mut [u64],
) {
    let mut next = starts.get(own_span()).copied().unwrap_or(0) as usize;
    for round in 0..rounds {
        next =
            Round::<T, WIDTH>::load(values, own_span() * rounds + round, &*keep).store(kept, next);
    }
    if subgroup_lane() == 0 && own_span() + 1 == starts.len().max(1) {
        count[0] = next as u64;
    }
}
