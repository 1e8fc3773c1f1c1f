//! Loads the driver, and turns its result codes into errors.

use std::ffi::CStr;

use anabranch_core::backend::{DriverError, DriverResult};
use cudarc::driver::sys::{self, CUresult};

/// Every function that this crate calls. cudarc panics on a missing one, so all are probed first.
pub const SYMBOLS: &[&str] = &[
    "cuCtxEnablePeerAccess",
    "cuCtxGetStreamPriorityRange",
    "cuCtxSetCurrent",
    "cuDeviceCanAccessPeer",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDevicePrimaryCtxRetain",
    "cuDeviceTotalMem_v2",
    "cuDriverGetVersion",
    "cuEventCreate",
    "cuEventElapsedTime",
    "cuEventQuery",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuFuncGetAttribute",
    "cuGetErrorString",
    "cuGraphAddEmptyNode",
    "cuGraphAddKernelNode_v2",
    "cuGraphAddMemcpyNode",
    "cuGraphAddMemsetNode",
    "cuGraphCreate",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuGraphExecKernelNodeSetParams_v2",
    "cuGraphExecMemcpyNodeSetParams",
    "cuGraphExecMemsetNodeSetParams",
    "cuGraphInstantiateWithFlags",
    "cuGraphLaunch",
    "cuInit",
    "cuLaunchKernel",
    "cuMemAlloc_v2",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemHostAlloc",
    "cuMemHostRegister_v2",
    "cuMemHostUnregister",
    "cuMemcpyAsync",
    "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuMemsetD16Async",
    "cuMemsetD32Async",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuStreamCreateWithPriority",
    "cuStreamWaitEvent",
];

/// Calls a function of the driver, which must be among [`SYMBOLS`] for this to compile.
macro_rules! cuda {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        const _: () = assert!($crate::library::is_probed(stringify!($function)));
        $crate::library::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    }};
}

pub(crate) use cuda;

pub(crate) const fn is_probed(name: &str) -> bool {
    let mut rest = SYMBOLS;
    while let [symbol, others @ ..] = rest {
        if symbol.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            return true;
        }
        rest = others;
    }
    false
}

#[inline]
pub(crate) fn check(call: &'static str, result: CUresult) -> DriverResult<()> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(call, result)) }
}

#[cold]
fn describe(call: &'static str, result: CUresult) -> DriverError {
    let mut text = std::ptr::null();
    // SAFETY: the driver is loaded, and gives a static string or leaves the pointer null.
    let message = unsafe {
        let _ = sys::cuGetErrorString(result, &raw mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    DriverError::new(call, result as i32, &message.to_string_lossy())
        .out_of_memory(result == CUresult::CUDA_ERROR_OUT_OF_MEMORY)
}

/// Loads and initialises the driver, and returns its CUDA version: 13000 for 13.0.
pub(crate) fn load_driver() -> Result<i32, String> {
    // SAFETY: this loads NVIDIA's driver by its well-known names.
    if !unsafe { sys::is_culib_present() } {
        return Err("the NVIDIA driver (libcuda) was not found; install it from NVIDIA or your distribution".to_owned());
    }
    // SAFETY: the library is there, and the symbol is only looked up.
    let lacks =
        |symbol: &&&str| unsafe { sys::culib().get::<*const ()>(symbol.as_bytes()) }.is_err();
    if let Some(symbol) = SYMBOLS.iter().find(lacks) {
        return Err(format!("the NVIDIA driver lacks {symbol}; install one for CUDA 12 or later"));
    }
    let mut version = 0;
    // SAFETY: the symbols are there, and the pointer is to a local.
    unsafe { cuda!(cuInit(0)).and_then(|()| cuda!(cuDriverGetVersion(&raw mut version))) }
        .map_err(|error| format!("{error}; check that `nvidia-smi` shows a GPU"))?;
    Ok(version)
}
