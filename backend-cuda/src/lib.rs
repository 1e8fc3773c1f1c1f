//! Anabranch's CUDA backend: the primary context, non-blocking streams, and NVRTC to a cubin.
//!
//! The driver and NVRTC are loaded at run time, so building needs no toolkit.

mod calls;
mod device;
mod library;
mod node;
mod nvrtc;
mod occupancy;

use anabranch_core::backend::Discovery;

pub use library::SYMBOLS;
pub use nvrtc::compiler;

use library::{cuda, load_driver};

/// The NVIDIA GPUs, in the order of the driver. One that no installed NVRTC knows is left out.
pub fn discover() -> Discovery {
    let version = load_driver()?;
    let mut count = 0;
    // SAFETY: the driver is loaded, and the pointer is to a local.
    unsafe { cuda!(cuDeviceGetCount(&raw mut count)) }.map_err(|error| error.to_string())?;
    Ok((0..count).map(|ordinal| device::open(ordinal, version)).collect())
}
