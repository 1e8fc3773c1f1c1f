//! How a launch passes its arguments, as 32-bit words.
//!
//! The first push constant is the index of the dispatch's first group along x. The [`words`] follow it if they fit, and
//! otherwise their device address does.

use anabranch_core::backend::{Arg, Grid};
use anabranch_ir::{Kernel, Param};
use smallvec::SmallVec;

use crate::features::Features;
use crate::storage::long_tables;

/// The most bytes of push constants that are used.
const MAX_PUSHED_BYTES: u32 = 256;

pub(crate) type Words = SmallVec<[u32; 32]>;

pub(crate) fn pushed_bytes(features: &Features) -> u32 {
    features.limits.max_push_constants_size.min(MAX_PUSHED_BYTES)
}

pub(crate) fn are_pushed(count: usize, features: &Features) -> bool {
    count < pushed_bytes(features) as usize / 4
}

pub(crate) fn address(address: u64) -> Words {
    Words::from_slice(&[address as u32, (address >> 32) as u32])
}

/// The number of [`words`] in each launch of a kernel.
pub(crate) fn count(kernel: &Kernel) -> usize {
    let words = |param: &Param| match param {
        Param::Scalar(var) => kernel.vars[var.0].ty.size().div_ceil(4),
        Param::Input(_) | Param::Output(_) => 4,
        Param::Shared(_) => 2,
    };
    let addresses = 1 + usize::from(long_tables(kernel).next().is_some());
    kernel.params.iter().map(words).sum::<usize>() + 3 * 3 + 2 * addresses
}

/// A scalar takes one word or two. A buffer is its address and its length, and shared memory its length. Then come the
/// items and the groups along each axis, the address of the fault slot, and that of the long tables if there are any.
pub(crate) fn words(args: &[Arg], grid: &Grid, fault_slot: u64, tables: Option<u64>) -> Words {
    let mut words = Words::new();
    let mut push = |bits: u64, size: usize| {
        words.extend_from_slice(&[bits as u32, (bits >> 32) as u32][..size.div_ceil(4)])
    };
    for arg in args {
        match *arg {
            Arg::Scalar { bits, size } => push(bits, size),
            Arg::Buffer { start, len } => {
                [start.pointer().0.addr() as u64, len].into_iter().for_each(|it| push(it, 8))
            }
            Arg::Shared { len, .. } => push(len, 8),
        }
    }
    for (items, groups) in grid.items.into_iter().zip(grid.groups) {
        push(items, 8);
        push(groups.into(), 4);
    }
    [fault_slot].into_iter().chain(tables).for_each(|address| push(address, 8));
    words
}
