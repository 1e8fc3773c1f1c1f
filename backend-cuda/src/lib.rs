//! Anabranch's CUDA backend: the primary context, non-blocking streams, and NVRTC to a cubin.
//!
//! The driver and NVRTC are loaded at run time, so building needs no toolkit.

mod calls;
mod device;
mod library;
mod node;
mod nvrtc;

use anabranch_core::backend::Discovery;

pub use library::SYMBOLS;
pub use nvrtc::Nvrtc;

use library::{cuda, load_driver};

/// The NVIDIA GPUs, if the driver and NVRTC are installed.
pub fn discover() -> Discovery {
    let version = load_driver()?;
    let mut count = 0;
    // SAFETY: the driver is loaded, and the pointer is to a local.
    unsafe { cuda!(cuDeviceGetCount(&raw mut count)) }.map_err(|error| error.to_string())?;
    if count == 0 {
        return Err("the NVIDIA driver found no GPU".to_owned());
    }
    let nvrtc = Nvrtc::load(version / 1000)?;
    (0..count)
        .map(|ordinal| device::open(ordinal, version, &nvrtc).map_err(|error| error.to_string()))
        .collect()
}
