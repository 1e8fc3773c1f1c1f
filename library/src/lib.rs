//! Common algorithms, for any length and alignment.
//!
//! Each function takes a `&Queue`, or `queue.after([..])` for a wait list. It enqueues its commands without waiting for
//! them, and returns the event of the last. All can be recorded, and their steps are ordered on a strict queue too.
//! Results must not overlap inputs, unless a function says otherwise. Errors and traces name the function.
//!
//! Integers wrap. Sums and products of `f16` and `bf16` are added in `f32`, and rounded once. Floats are combined in an order that is the same
//! in every run on one device, but not on all devices.

#![forbid(unsafe_code)]

// The modules are written as a user's would be. `anabranch` depends on this crate, so the names that they need from it
// are gathered below.
extern crate self as anabranch;

mod axis;
mod gemm;
mod histogram;
pub mod random;
mod reduce;
mod scan;
mod select;
mod sort;
mod spans;
mod steps;
mod transpose;

use anabranch_core::{
    __private, After, Call, Capability, DeviceInfo, DeviceKind, Error, Extent, Limit, Result,
    TileElement,
};
use anabranch_ir::Dialect;
use anabranch_lang::Data;
use bytemuck::Pod;

pub use axis::{reduce_axis, scan_axis, sum_axis};
pub use gemm::{gemm, gemm_with, matmul};
pub use histogram::histogram;
pub use reduce::{arg_max, arg_min, dot, map_reduce, max, min, reduce, sum, sum_as};
pub use scan::{map_scan, scan, scan_as, scan_exclusive, scan_exclusive_as, scan_with};
pub use select::select;
pub use sort::{sort, sort_pairs};
pub use transpose::transpose;

mod prelude {
    pub(crate) use anabranch_core::{
        Buffer, BufferView, Event, LeftTile, RightTile, SumTile, TILE_SIDE, View, ViewMut,
    };
    pub(crate) use anabranch_lang::lang::*;
    pub(crate) use anabranch_lang::{DeviceFn, Float, Integer, Number, Packed, device_fn};
    pub(crate) use anabranch_macros::{device, kernel};
}
