//! Compacts a buffer: in one pass on a GPU, and otherwise in two.

mod chained;
mod counted;
mod round;

use anabranch::prelude::*;
use anabranch::{After, Data, Pod, Result};

use crate::steps::Steps;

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
    if chained::suits::<T>(&steps, values.len()) {
        return chained::select(&mut steps, values, keep, kept, count);
    }
    counted::select(&mut steps, values, keep, kept, count)
}
