//! Anabranch's CUDA backend: the primary context, non-blocking streams, and NVRTC to a cubin.
//!
//! The driver and NVRTC are loaded at run time, so building needs no toolkit.

mod context;
mod device;
mod library;
mod nvrtc;
mod sharing;
mod stream;

use anabranch_core::backend::{Discovery, Driver};
use cudarc::driver::sys;

pub use library::SYMBOLS;
pub use nvrtc::{Binary, Nvrtc};

use device::CudaDevice;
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
    let nvrtc: &Nvrtc = Box::leak(Box::new(Nvrtc::load(version / 1000)?));
    let open = |ordinal: sys::CUdevice| match CudaDevice::new(ordinal, version, nvrtc) {
        Ok(device) => Ok(Box::new(device) as Box<dyn Driver>),
        Err(error) => Err(error.to_string()),
    };
    (0..count).map(open).collect()
}
