//! Compacts a buffer: each subgroup counts what its span keeps, those counts are scanned, and each writes from there.

use anabranch::prelude::*;
use anabranch::{After, Data, Pod, Result};

use crate::scan::scan_anywhere;
use crate::spans::{adding, first_of_lane, load_lifted, own_span};
use crate::steps::Steps;

/// The number of elements that a lane takes in a round.
const WIDTH: usize = 8;

/// The number of elements in a span.
const SPAN: usize = 1024;

/// Copies the `values` for which `keep` holds to the start of `kept`, in their order, and writes how many those are to
/// `count`, which has one element. `kept` has room for all values, and the rest of it stays as it is.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let (values, kept, count) = (queue.upload(&[3, 8, 1, 6])?, queue.zeros(4)?, queue.zeros(1)?);
/// library::select(&queue, &values, device_fn!(|value: u32| value > 2), &kept, &count)?;
/// assert_eq!((queue.read(&kept)?, queue.read(&count)?), (vec![3, 8, 6, 0], vec![3]));
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn select<'q, T: Pod + Data>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    keep: DeviceFn<impl Fn(T) -> bool + Copy + 'static>,
    kept: &Buffer<T>,
    count: &Buffer<u64>,
) -> Result<Event> {
    let mut steps = Steps::new("select", queue);
    let expected = format_args!("of at least {} elements, and not {}", values.len(), kept.len());
    steps.require(kept.len() >= values.len(), "kept", expected)?;
    steps.check_len("count", count, &[1])?;
    let rounds = SPAN.min(values.len()).div_ceil(steps.device().subgroup_size() * WIDTH);
    let spans = values.len().div_ceil(SPAN).max(1);
    let starts = steps.temporary(if spans > 1 { spans } else { 0 })?;
    if spans > 1 {
        steps.launch_subgroups(count_spans(values, rounds, keep, &starts), spans)?;
        scan_anywhere(&mut steps, false, &starts, adding::<u64, u64>(), &starts)?;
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

/// Neighbouring lanes take neighbouring values, so that they store to neighbouring places too.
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
    let lower_lanes = (1u64 << subgroup_lane()) - 1;
    for round in 0..rounds {
        let lanes = subgroup_size();
        let start = (own_span() * rounds + round) * WIDTH * lanes;
        let first = start + subgroup_lane();
        let (loaded, present): ([T; WIDTH], u32) = if start + WIDTH * lanes <= values.len() {
            (std::array::from_fn(|i| values[first + i * lanes]), WIDTH as u32)
        } else {
            let load = |i: usize| values[(first + i * lanes).min(values.len() - 1)];
            (std::array::from_fn(load), values.len().saturating_sub(first).div_ceil(lanes) as u32)
        };
        #[unroll]
        for (i, value) in loaded.into_iter().enumerate() {
            let is_kept = (i as u32) < present && keep(value);
            let keepers = subgroup_ballot(is_kept);
            let place = next + (keepers & lower_lanes).count_ones() as usize;
            if is_kept && place < kept.len() {
                kept[place] = value;
            }
            next += keepers.count_ones() as usize;
        }
    }
    if subgroup_lane() == 0 && own_span() + 1 == starts.len().max(1) {
        count[0] = next as u64;
    }
}
