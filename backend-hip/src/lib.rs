//! Anabranch's HIP backend, for ROCm 6 and 7 on Linux.
//!
//! The runtime and hiprtc are loaded at run time, through the small table in [`sys`]. The `hip-sys` crate
//! would make every build need ROCm, and has no hiprtc; the tests check the table against it instead.
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

mod calls;
mod device;
mod hiprtc;
mod node;
mod rocm;
mod shape;
pub mod sys;

use anabranch_core::backend::Discovery;

pub use hiprtc::Hiprtc;
pub use rocm::Rocm;

use calls::hip;

/// The AMD GPUs that the installed ROCm can compile for.
pub fn discover() -> Discovery {
    let rocm = Rocm::find()?;
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    unsafe { hip!(rocm.table, hipInit(0)).and_then(|()| hip!(rocm.table, hipGetDeviceCount(&raw mut count))) }
        .map_err(|error| format!("ROCm found no AMD GPU: {error}; check that `rocminfo` shows one, and that you may open /dev/kfd"))?;
    let hiprtc = Hiprtc::load(&rocm)?;
    let mut gpus =
        Vec::from_iter((0..count).map(|ordinal| device::open(rocm.table, ordinal, &hiprtc)));
    // So that `hip:0` opens also where the first is a built-in GPU that ROCm does not support.
    gpus.sort_by_key(Result::is_err);
    Ok(gpus)
}
