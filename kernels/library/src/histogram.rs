//! Counts values into bins: in shared memory first, if the bins fit there.

use anabranch_core::{After, Buffer, Error, Event, Result};
use anabranch_lang::Number;
use anabranch_lang::lang::*;
use anabranch_macros::kernel;

use crate::{GROUP, groups_for};

/// The most bins that a group counts by itself.
const MAX_SHARED_BINS: usize = 4096;

/// Writes to `bins[i]` how many of `values` lie from `start + i * width` up to the next bin's start.
///
/// A value's bin is `(value - start) / width`, which is exact for integers. Values outside the bins,
/// and NaN, are not counted. `width` must be above zero.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// let bins = queue.zeros(2)?;
/// library::histogram(&queue, &queue.upload(&[0.1f32, 0.7, 0.9, 5.0])?, 0.0, 0.5, &bins)?;
/// assert_eq!(queue.read(&bins)?, [1, 2]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[track_caller]
pub fn histogram<'q, T: Number>(
    queue: impl Into<After<'q>>,
    values: &Buffer<T>,
    start: T,
    width: T,
    bins: &Buffer<u32>,
) -> Result<Event> {
    if width.partial_cmp(&T::ZERO).is_none_or(|order| order.is_le()) {
        return Err(Error::invalid_argument("histogram", "width", "above zero"));
    }
    for (name, value) in [("start", start), ("width", width)] {
        if !value.cast::<f64>().is_finite() {
            return Err(Error::invalid_argument("histogram", name, "finite"));
        }
    }
    let queue = queue.into();
    let (counts, groups) = (queue.scratch(bins.len())?, groups_for(values.len(), 64));
    let shared = if bins.len() <= MAX_SHARED_BINS { bins.len() } else { 0 };
    let counted =
        queue.launch(count(values, start, width, &counts, shared).groups(groups, GROUP))?;
    queue.and([&counted]).copy(&counts, bins)
}

#[kernel]
fn count<T: Number>(
    values: &[T],
    start: T,
    width: T,
    bins: &[Atomic<u32>],
    own: SharedSlice<Atomic<u32>>,
) {
    for i in (global_id()..values.len()).step_by(global_size()) {
        let value = values[i];
        let bin = if T::IS_FLOAT {
            ((value - start) / width).cast::<usize>()
        } else {
            value.cast::<usize>().wrapping_sub(start.cast()) / width.cast::<usize>()
        };
        if value >= start {
            if let Some(count) = own.get(bin) {
                count.fetch_add(1);
            } else if let Some(count) = bins.get(bin) {
                count.fetch_add(1);
            }
        }
    }
    barrier();
    for bin in (local_id()..own.len()).step_by(GROUP) {
        let count = own[bin].load();
        if count > 0 {
            bins[bin].fetch_add(count);
        }
    }
}
