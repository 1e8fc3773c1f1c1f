//! Anabranch's CUDA backend: the primary context, non-blocking streams, and NVRTC to a cubin.
//!
//! The driver and NVRTC are loaded at run time, so building needs no toolkit. The driver is called through the small table
//! in [`sys`], and not through cudarc: that crate's features hold for a whole build, so those that a library picks break the
//! programs that need others. The tests check the table against it instead.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

mod calls;
mod device;
mod dynamic;
mod library;
mod node;
mod nvrtc;
mod occupancy;
pub mod sys;

use anabranch_core::backend::Discovery;

pub use dynamic::loop_control;
pub use nvrtc::compiler;

use library::{cuda, load_driver};

/// The NVIDIA GPUs, in the order of the driver. One that no installed NVRTC knows is left out.
pub fn discover() -> Discovery {
    let (table, version) = load_driver()?;
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    unsafe { cuda!(table, cuDeviceGetCount(&raw mut count)) }.map_err(|error| error.to_string())?;
    Ok((0..count).map(|ordinal| device::open(table, ordinal, version)).collect())
}
