//! Loads the driver, and turns its result codes into errors.

use std::ffi::{CStr, c_char, c_uint};

use anabranch_core::backend::{DriverError, DriverResult};
use cudarc::driver::sys::{self, CUresult};

/// Every function that this crate calls. All are probed first, so that a missing one is named at once.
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
    "cuFuncSetAttribute",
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
    "cuMemGetInfo_v2",
    "cuMemHostAlloc",
    "cuMemHostRegister_v2",
    "cuMemHostUnregister",
    "cuMemcpy3DAsync_v2",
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
    "cuStreamWriteValue32_v2",
];

/// Calls a function of the driver, which must be among [`SYMBOLS`] for this to compile.
///
/// It has cudarc's signature, but returns a number: a newer driver has codes that cudarc's enum lacks.
macro_rules! cuda {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        const _: () = assert!($crate::library::is_probed(stringify!($function)));
        static ADDRESS: std::sync::OnceLock<Option<$crate::library::Address>> = std::sync::OnceLock::new();
        let declared: unsafe fn($($crate::library::inferred!($argument)),*) -> _ = cudarc::driver::sys::$function;
        let code = match *ADDRESS.get_or_init(|| $crate::library::find(stringify!($function))) {
            Some(address) => $crate::library::Declared::at(declared, address)($($argument),*),
            None => cudarc::driver::sys::CUresult::CUDA_ERROR_NOT_FOUND as std::ffi::c_uint,
        };
        $crate::library::check(stringify!($function), code)
    }};
}

macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}

/// Where a function of any signature is.
pub(crate) type Address = unsafe extern "C" fn();

/// A function as cudarc declares it.
pub(crate) trait Declared {
    /// The same, with a number for its result.
    type Raw;

    /// # Safety
    /// The driver has this function at `address`.
    unsafe fn at(self, address: Address) -> Self::Raw;
}

macro_rules! declared {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Declared for unsafe fn($first, $($rest),*) -> CUresult {
            type Raw = unsafe extern "C" fn($first, $($rest),*) -> c_uint;

            #[inline]
            unsafe fn at(self, address: Address) -> Self::Raw {
                // SAFETY: that is its signature, since the enum is represented as a `c_uint`.
                unsafe { std::mem::transmute(address) }
            }
        }
        declared!($($rest)*);
    };
}

declared!(A B C D E F G H I J K);

/// # Safety
/// The driver is there.
pub(crate) unsafe fn find(symbol: &str) -> Option<Address> {
    // SAFETY: passed on to the caller. The library is never unloaded.
    unsafe { sys::culib().get(symbol.as_bytes()) }.ok().map(|address| *address)
}

pub(crate) use {cuda, inferred};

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
pub(crate) fn check(call: &'static str, code: c_uint) -> DriverResult<()> {
    if code == 0 { Ok(()) } else { Err(describe(call, code)) }
}

/// Whether a call that answers no with the code `no` has answered yes.
pub(crate) fn answer(result: DriverResult<()>, no: CUresult) -> DriverResult<bool> {
    result
        .map(|()| true)
        .or_else(|error| if error.code == no as i32 { Ok(false) } else { Err(error) })
}

#[cold]
fn describe(call: &'static str, code: c_uint) -> DriverError {
    type Describe = unsafe extern "C" fn(c_uint, *mut *const c_char) -> c_uint;
    let mut text = std::ptr::null();
    // SAFETY: the driver is loaded, and its function gives a static string or leaves the pointer null.
    let message = unsafe {
        let _ =
            sys::culib().get::<Describe>(b"cuGetErrorString").map(|get| get(code, &raw mut text));
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    DriverError::new(call, code.cast_signed(), &message.to_string_lossy())
        .out_of_memory(code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as c_uint)
}

/// Loads and initialises the driver, and returns its CUDA version: 13000 for 13.0.
pub(crate) fn load_driver() -> Result<i32, String> {
    // SAFETY: this loads NVIDIA's driver by its well-known names.
    if !unsafe { sys::is_culib_present() } {
        return Err("the NVIDIA driver (libcuda) was not found; install it from NVIDIA or your distribution".to_owned());
    }
    // SAFETY: the library is there, and the symbol is only looked up.
    let lacks = |symbol: &&&str| unsafe { find(symbol) }.is_none();
    if let Some(symbol) = SYMBOLS.iter().find(lacks) {
        return Err(format!("the NVIDIA driver lacks {symbol}; install one for CUDA 12 or later"));
    }
    let mut version = 0;
    // SAFETY: the symbols are there, and the pointer is to a local.
    unsafe { cuda!(cuInit(0)).and_then(|()| cuda!(cuDriverGetVersion(&raw mut version))) }
        .map_err(|error| format!("{error}; check that `nvidia-smi` shows a GPU"))?;
    Ok(version)
}
