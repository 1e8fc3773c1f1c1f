//! Anabranch's OpenCL backend, for version 1.2 and later. Each device has a context of its own.
//!
//! The OpenCL loader is loaded at run time, so building needs no SDK.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

mod arguments;
mod context;
mod device;
mod faults;
mod foreign;
mod large;
mod library;
mod program;
mod stream;
mod sub_buffer;

use anabranch_core::DeviceKind;
use anabranch_core::backend::{Discovery, Driver};
use opencl3::device::CL_DEVICE_TYPE_ALL;
use opencl3::platform::get_platforms;

use device::OpenClDevice;

/// The devices of every platform: GPUs, then the others, then those that are left out.
///
/// Call it on one thread at a time: PoCL's first discovery is not thread-safe.
pub fn discover() -> Discovery {
    const DRIVERS: &str = "your GPU's OpenCL driver, or PoCL for the CPU (Debian: pocl-opencl-icd)";
    if !cl3::is_opencl_runtime_available() {
        return Err(format!(
            "the OpenCL loader (libOpenCL) was not found; install it (Debian: ocl-icd-libopencl1) and {DRIVERS}"
        ));
    }
    let mut devices = Vec::new();
    for platform in get_platforms().unwrap_or_default() {
        for id in platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default() {
            devices.push(OpenClDevice::new(platform, id).map(|it| Box::new(it) as Box<dyn Driver>));
        }
    }
    if devices.iter().all(Result::is_err) {
        let problems = devices.into_iter().filter_map(Result::err).map(|it| format!(" ({it})"));
        let problems = String::from_iter(problems);
        return Err(format!(
            "the OpenCL loader found no usable device{problems}; install {DRIVERS}"
        ));
    }
    devices.sort_by_key(|device| match device {
        Ok(device) if device.describe().kind == DeviceKind::Gpu => 0,
        Ok(_) => 1,
        Err(_) => 2,
    });
    Ok(devices)
}
