//! Common kernels, for buffers of any length.
//!
//! Each function takes a `&Queue`, or `queue.after([..])` for a wait list. It enqueues its commands
//! without waiting for them, and returns the event of the last, which alone writes the result. Results must
//! not overlap inputs, and a buffer of the wrong length is `Error::Shape`.
//! Integers wrap. Floats are combined in an order that is the same in every run
//! on one device, but not on all devices.

#![forbid(unsafe_code)]

// The macros' output starts its paths with this name.
extern crate self as anabranch;

mod histogram;
mod matrix;
mod reduce;
mod scan;

use anabranch_core::{Buffer, Error, Result};
use bytemuck::Pod;

pub use histogram::histogram;
pub use matrix::{matmul, transpose};
pub use reduce::{dot, max, min, sum};
pub use scan::{scan, scan_exclusive};

mod __private {
    pub(crate) use anabranch_core::__private::*;
}

/// The number of items in a group.
const GROUP: usize = 256;

/// The most groups over which a buffer is spread. It is enough to fill the largest GPUs.
const MAX_GROUPS: usize = 1024;

/// The number of groups for `len` elements, if each item is worth starting for `per_item` of them.
fn groups_for(len: usize, per_item: usize) -> usize {
    len.div_ceil(GROUP * per_item).clamp(1, MAX_GROUPS)
}

/// Checks that a buffer has as many elements as the product of `extents`.
#[track_caller]
fn check_shape<T: Pod, const N: usize>(
    command: &'static str,
    argument: &'static str,
    buffer: &Buffer<T>,
    extents: [usize; N],
) -> Result<()> {
    let expected = extents.iter().map(|&extent| extent as u128).product();
    if buffer.len() as u128 == expected {
        return Ok(());
    }
    Err(Error::shape(command, argument, expected, buffer.len()))
}
