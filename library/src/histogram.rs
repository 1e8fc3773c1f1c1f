//! Counts values into bins: in shared memory first, if the bins fit there.

use anabranch::prelude::*;
use anabranch::{After, Capability, Result};

use crate::steps::Steps;

/// The most bins that a group counts by itself.
const MAX_SHARED_BINS: usize = 4096;

/// Among more bins than this, a division in `f32` may miss a value's bin by more than one.
const MAX_SINGLE_BINS: usize = 1 << 20;

/// The number of neighbours that an item loads at once.
const WIDTH: usize = 8;

/// Each group adds all its counts to the result. So a group should have this many values, and there should be few groups.
const VALUES_PER_GROUP: usize = 1 << 14;
const GROUPS_PER_UNIT: usize = 8;

/// Writes to `bins[i]` how many of `values` lie from `start + i * width` up to the next bin's start.
///
/// The edges are exact, as if nothing were rounded. For over 2²⁰ bins of floats, that takes a device with `f64`. Values
/// outside the bins, and NaN, are not counted. `width` must be above zero.
///
/// ```
/// # use anabranch::prelude::*;
/// # use anabranch::library;
/// # let queue = Device::best()?.queue(Order::OutOfOrder)?;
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
    let mut steps = Steps::new("histogram", queue);
    steps.rename(&[["result", "bins"]]);
    steps.require(start.cast::<f64>().is_finite(), "start", "finite")?;
    steps.require(width.cast::<f64>().is_finite(), "width", "finite")?;
    steps.require(width > T::ZERO, "width", "above zero")?;
    let (counts, device) = (steps.zeros(bins.len())?, steps.device());
    let fits = bins.len() <= MAX_SHARED_BINS.min(device.max_shared_memory() / size_of::<u32>());
    let shared = if fits { bins.len() } else { 0 };
    let needs_doubles =
        size_of::<T>() == 8 || bins.len() > MAX_SINGLE_BINS && device.supports(Capability::F64);
    let call = match T::IS_FLOAT && needs_doubles {
        true => count(values, start, width, reciprocals::<T, f64>(start, width), &counts, shared),
        false => count(values, start, width, reciprocals::<T, f32>(start, width), &counts, shared),
    };
    let most = device.compute_units() * GROUPS_PER_UNIT;
    let groups = values.len().div_ceil(VALUES_PER_GROUP).min(most).max(1);
    steps.launch(call, groups, steps.items_up_to(256))?;
    steps.copy(&counts, bins)
}

/// Factors that give a little less and a little more than a distance from `start` over `width`, whatever is rounded.
/// Where either could overflow, they tell nothing.
fn reciprocals<T: Number, R: Float>(start: T, width: T) -> [R; 2] {
    let (margin, width) = (4.0 * R::EPSILON.cast::<f64>(), width.cast::<f64>());
    let factors = [1.0 - margin, 1.0 + margin].map(|factor| (factor / width).cast::<R>());
    let is_usable = |factor: &R| factor.is_finite() && (R::ONE / *factor * 8.cast()).is_finite();
    let can_overflow = (R::MAX - start.cast()).is_infinite();
    if factors.iter().all(is_usable) && !can_overflow { factors } else { [R::ZERO, R::INFINITY] }
}

#[device]
fn whole_part<R: Float>(quotient: R) -> usize {
    if size_of::<R>() == 4 { quotient.cast::<u32>() as usize } else { quotient.cast() }
}

/// The bin of a value that is not below `start`, and may be at an edge.
///
/// It finds the nearest edge. The distance and the edge are each a rounded number and what that has lost, and rounding
/// keeps order, so comparing those pairs is exact.
#[device]
#[inline(never)]
fn exact_bin<R: Float>(value: R, start: R, width: R) -> usize {
    let scale = if (value - start).is_finite() { R::ONE } else { 0.5f32.cast() };
    let (value, start, width) = (value * scale, start * scale, width * scale);
    let (large, small) = if value.abs() >= start.abs() { (value, -start) } else { (-start, value) };
    let distance = large + small;
    let nearest = (distance / width).round_ties_even();
    let edge = nearest * width;
    let (distance_lost, edge_lost) = (small - (distance - large), nearest.mul_add(width, -edge));
    let is_below = distance < edge || distance == edge && distance_lost < edge_lost;
    whole_part(nearest) - is_below as usize
}

/// The bin of a value that is not below `start`. Floats are compared as an `R`.
#[device]
fn bin_of<T: Number, R: Float>(value: T, start: T, width: T, reciprocals: [R; 2]) -> usize {
    if T::IS_FLOAT {
        let (value, start): (R, R) = (value.cast(), start.cast());
        let [low, high] = reciprocals.map(|factor| whole_part((value - start) * factor));
        if low == high { low } else { exact_bin(value, start, width.cast()) }
    } else if size_of::<T>() <= 4 {
        (value.cast::<u32>().wrapping_sub(start.cast()) / width.cast::<u32>()) as usize
    } else {
        value.cast::<usize>().wrapping_sub(start.cast()) / width.cast::<usize>()
    }
}

#[kernel]
fn count<T: Number, R: Float>(
    values: &[T],
    start: T,
    width: T,
    reciprocals: [R; 2],
    bins: &[Atomic<u32>],
    own: SharedSlice<Atomic<u32>>,
) {
    let add = |value: T| {
        if value >= start {
            let bin = bin_of(value, start, width, reciprocals);
            if let Some(count) = own.get(bin) {
                count.fetch_add(1);
            } else if let Some(count) = bins.get(bin) {
                count.fetch_add(1);
            }
        }
    };
    let vectors = values.len() / WIDTH;
    for vector in (global_id()..vectors).step_by(global_size()) {
        #[unroll]
        for value in load_vector::<T, WIDTH>(values, vector * WIDTH) {
            add(value);
        }
    }
    for at in (vectors * WIDTH + global_id()..values.len()).step_by(global_size()) {
        add(values[at]);
    }
    barrier();
    for bin in (local_id()..own.len()).step_by(group_size()) {
        let count = own[bin].load();
        if count > 0 {
            bins[bin].fetch_add(count);
        }
    }
}
