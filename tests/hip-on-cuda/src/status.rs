//! Results, and how they become HIP's codes.

use std::cell::Cell;
use std::ffi::c_char;

use cudarc::driver::sys::CUresult;
use hip_sys::hiprt::{self, hipError_t};

pub(crate) enum Failure {
    /// What real HIP returns too.
    Code(hipError_t),
    /// What a program must not do, although real HIP may let it.
    Refused(&'static str),
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(Failure::Refused(otherwise)) }
}

pub(crate) fn cuda(result: CUresult) -> Outcome {
    Err(Failure::Code(match result {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_INVALID_VALUE => hipError_t::hipErrorInvalidValue,
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => hipError_t::hipErrorOutOfMemory,
        CUresult::CUDA_ERROR_NOT_READY => hipError_t::hipErrorNotReady,
        CUresult::CUDA_ERROR_NOT_FOUND => hipError_t::hipErrorNotFound,
        CUresult::CUDA_ERROR_LAUNCH_FAILED => hipError_t::hipErrorLaunchFailure,
        _ => hipError_t::hipErrorUnknown,
    }))
}

/// The code of every refusal.
pub(crate) const REFUSED: hipError_t = hipError_t::hipErrorIllegalState;

thread_local! {
    static LAST_ERROR: Cell<hipError_t> = const { Cell::new(hipError_t::hipSuccess) };
}

pub(crate) fn report(call: &str, outcome: Outcome) -> hipError_t {
    let code = match outcome {
        Ok(()) => return hipError_t::hipSuccess,
        Err(Failure::Code(code)) => code,
        Err(Failure::Refused(why)) => {
            eprintln!("hip-on-cuda: {call} is refused: {why}");
            REFUSED
        }
    };
    if code != hipError_t::hipErrorNotReady {
        LAST_ERROR.set(code);
    }
    code
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> hipError_t {
    const _: [unsafe extern "C" fn() -> hipError_t; 2] = [hipGetLastError, hiprt::hipGetLastError];
    LAST_ERROR.replace(hipError_t::hipSuccess)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: hipError_t) -> *const c_char {
    const _: [unsafe extern "C" fn(hipError_t) -> *const c_char; 2] =
        [hipGetErrorString, hiprt::hipGetErrorString];
    match code {
        REFUSED => c"the test library refused it",
        hipError_t::hipErrorNoDevice => c"there is no NVIDIA driver",
        _ => c"CUDA failed",
    }
    .as_ptr()
}
