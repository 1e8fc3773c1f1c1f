//! Anabranch's CUDA backend: the primary context, non-blocking streams, and NVRTC to a cubin.
//!
//! The driver and NVRTC are loaded at run time, so building needs no toolkit.

mod calls;
mod device;
mod library;
mod node;
mod nvrtc;

use anabranch_core::backend::{Discovery, usable};

pub use library::SYMBOLS;
pub use nvrtc::Nvrtc;

use library::{cuda, load_driver};

/// The NVIDIA GPUs, if the driver and NVRTC are installed.
pub fn discover() -> Discovery {
    let version = load_driver()?;
    let mut count = 0;
    // SAFETY: the driver is loaded, and the pointer is to a local.
    unsafe { cuda!(cuDeviceGetCount(&raw mut count)) }.map_err(|error| error.to_string())?;
    let nvrtc = Nvrtc::load(version / 1000)?;
    let open =
        |ordinal: i32| device::open(ordinal, version, &nvrtc).map_err(|error| error.to_string());
    usable((0..count).map(open), "the NVIDIA driver found no GPU")
}
