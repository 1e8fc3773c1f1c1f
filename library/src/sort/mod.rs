//! A radix sort, eight bits at a time from the lowest.
//!
//! A pass cuts the keys into spans and counts the digits in each, as a row of a table. Summing down its columns gives
//! the place of each span's first key with each digit, and a second kernel moves the keys there.

mod digit;
mod ranked;
mod serial;

use anabranch::prelude::*;
use anabranch::{After, Pod, Result};

use crate::axis::scan_lines;
use crate::spans::plus;
use crate::steps::Steps;
use digit::{Digit, Entries, RADIX};

/// Sorts `keys` in place, ascending. Floats are in the order of `total_cmp`.
///
/// It needs as much temporary memory as the keys have, and a little more.
#[track_caller]
pub fn sort<'q, K: Number>(queue: impl Into<After<'q>>, keys: &Buffer<K>) -> Result<Event> {
    sort_numbers::<K, u32>(&mut Steps::new("sort", queue), keys, None)
}

/// Like [`sort`], and moves each of `values` with its key. Those with equal keys keep their order.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
/// let (keys, values) = (queue.upload(&[2.0, -1.0, 2.0])?, queue.upload(&[*b"one", *b"two", *b"six"])?);
/// library::sort_pairs::<f32, _>(&queue, &keys, &values)?;
/// assert_eq!(queue.read(&values)?, [*b"two", *b"one", *b"six"]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn sort_pairs<'q, K: Number, V: Pod>(
    queue: impl Into<After<'q>>,
    keys: &Buffer<K>,
    values: &Buffer<V>,
) -> Result<Event> {
    let steps = &mut Steps::new("sort_pairs", queue);
    steps.check_len("values", values, &[keys.len()])?;
    if const { size_of::<V>() == 4 }
        && let Ok(words) = values.cast::<u32>()
    {
        sort_numbers(steps, keys, Some(&words))
    } else if const { size_of::<V>() == 8 }
        && let Ok(words) = values.cast::<u64>()
    {
        sort_numbers(steps, keys, Some(&words))
    } else if size_of::<V>().is_multiple_of(4)
        && let Ok(words) = values.cast::<u32>()
    {
        sort_by_positions(steps, keys, &words, size_of::<V>() / 4)
    } else {
        sort_by_positions(steps, keys, &values.cast::<u8>()?, size_of::<V>())
    }
}

/// Sorts a copy of the keys with their positions, and then moves each value of `words` words once.
#[track_caller]
fn sort_by_positions<K: Number, W: Number>(
    steps: &mut Steps<'_>,
    keys: &Buffer<K>,
    values: &Buffer<W>,
    words: usize,
) -> Result<Event> {
    let (sorted, positions) = (steps.temporary(keys.len())?, steps.temporary(keys.len())?);
    let unsorted = steps.temporary(values.len())?;
    steps.launch_items(number_keys(keys, &sorted, &positions), keys.len())?;
    steps.copy(values, &unsorted)?;
    sort_numbers(steps, &sorted, Some(&positions))?;
    steps.launch_items(gather(&sorted, &positions, &unsorted, words, keys, values), values.len())
}

#[kernel]
fn number_keys<K: Number>(keys: &[K], copies: &mut [K], positions: &mut [u64]) {
    if global_id() < keys.len() {
        (copies[global_id()], positions[global_id()]) = (keys[global_id()], global_id() as u64);
    }
}

#[kernel]
fn gather<K: Number, W: Number>(
    sorted: &[K],
    positions: &[u64],
    unsorted: &[W],
    words: usize,
    keys: &mut [K],
    values: &mut [W],
) {
    let (entry, word) = (global_id() / words, global_id() % words);
    if global_id() < values.len() {
        values[global_id()] = unsorted[positions[entry] as usize * words + word];
        if word == 0 {
            keys[entry] = sorted[entry];
        }
    }
}

/// Keys of one size share their kernels, which take them as unsigned integers.
#[track_caller]
fn sort_numbers<K: Number, V: Integer>(
    steps: &mut Steps<'_>,
    keys: &Buffer<K>,
    values: Option<&Buffer<V>>,
) -> Result<Event> {
    match const { size_of::<K>() } {
        1 => sort_bits::<u8, V>(steps, &keys.cast()?, values, Digit::lowest::<K>()),
        2 => sort_bits::<u16, V>(steps, &keys.cast()?, values, Digit::lowest::<K>()),
        4 => sort_bits::<u32, V>(steps, &keys.cast()?, values, Digit::lowest::<K>()),
        _ => sort_bits::<u64, V>(steps, &keys.cast()?, values, Digit::lowest::<K>()),
    }
}

#[track_caller]
fn sort_bits<K: Integer, V: Integer>(
    steps: &mut Steps<'_>,
    keys: &Buffer<K>,
    values: Option<&Buffer<V>>,
    lowest: Digit<K>,
) -> Result<Event> {
    let own = Entries { keys: keys.clone(), values: values.cloned() };
    let spare_values = if values.is_some() { Some(steps.temporary(keys.len())?) } else { None };
    let spare = Entries { keys: steps.temporary(keys.len())?, values: spare_values };
    let ranking = ranked::Plan::new(steps, &own);
    let spans = keys.len().div_ceil(ranking.map_or(serial::SPAN, ranked::Plan::span));
    let counts = steps.temporary(spans * RADIX)?.view([spans, RADIX])?;
    // An even number of passes brings the keys back. Sorting by the only digit of a byte again changes nothing.
    let (mut pass, passes) = (0, size_of::<K>().max(2));
    loop {
        let (from, to) = if pass % 2 == 0 { (&own, &spare) } else { (&spare, &own) };
        let digit = Digit { shift: (8 * (pass % size_of::<K>())) as u32, ..lowest };
        match ranking {
            Some(plan) => plan.count(steps, &from.keys, digit, &counts),
            None => serial::count(steps, &from.keys, digit, &counts),
        }?;
        scan_lines(steps, &counts, 0, 0, plus(), &counts)?;
        let moved = match ranking {
            Some(plan) => plan.scatter(steps, from, digit, &counts, to),
            None => serial::scatter(steps, from, digit, &counts, to),
        }?;
        pass += 1;
        if pass == passes {
            return Ok(moved);
        }
    }
}
