//! Calls OpenCL's entry points, and turns their codes into errors.
//!
//! opencl3's owning types are not used for objects: their `Drop` can panic, and their enqueue
//! methods make an event for every command, which costs 40% of a launch.

use anabranch_core::backend::{DriverError, DriverResult};
use cl3::error_codes::{
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, CL_SUCCESS,
    DLOPEN_FUNCTION_NOT_AVAILABLE, error_text,
};

/// Calls an entry point that returns a code. One that the loader lacks is an error.
macro_rules! cl {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::library::check(
            stringify!($function),
            cl3::load_library().as_ref().ok().and_then(|library| library.$function($($argument),*)),
        )
    };
}

pub(crate) use cl;

/// # Safety
/// The arguments of the call were valid. cl3 declares the entry points safe although they take raw
/// pointers, and this is what makes each use of `cl!` need an `unsafe` block.
#[inline]
pub(crate) unsafe fn check(call: &'static str, code: Option<i32>) -> DriverResult<()> {
    match code.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
        CL_SUCCESS => Ok(()),
        code => Err(failed(call)(code)),
    }
}

/// Describes a code from `call`.
pub(crate) fn failed(call: &'static str) -> impl Fn(i32) -> DriverError {
    move |code| {
        let out_of_memory = matches!(
            code,
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_OUT_OF_RESOURCES
        );
        DriverError::new(call, code, error_text(code)).out_of_memory(out_of_memory)
    }
}
