//! Modules, functions and launches.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUfunction, CUfunction_attribute, CUmodule};
use hip_sys::hiprt::{hipFunction_attribute, hipFunction_t, hipModule_t, hipStream_t};

use crate::device::current;
use crate::status::{Outcome, cuda, require};
use crate::stream::{Object, Stream};

type Module = Object<CUmodule>;
pub(crate) type Function = Object<CUfunction>;

/// Checks a launch, and gives its extra options as CUDA takes them.
///
/// # Safety
/// `extra` is null, or has five elements.
pub(crate) unsafe fn check_launch(
    groups: [c_uint; 3],
    size: [c_uint; 3],
    parameters: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Outcome<Option<[*mut c_void; 5]>> {
    require(
        (0..3).all(|axis| groups[axis].checked_mul(size[axis]).is_some()),
        "an axis has 2^32 items or more",
    )?;
    require(parameters.is_null() || extra.is_null(), "the parameters are given twice")?;
    // SAFETY: passed on to the caller.
    let mut options = unsafe { extra.cast::<[*mut c_void; 5]>().as_ref() }.copied();
    // HIP wants just these options in just this order, and ends them with 3 where CUDA has null.
    if let Some([buffer, _, size, _, end]) = &mut options {
        require(
            [buffer.addr(), size.addr(), end.addr()] == [1, 2, 3],
            "the options are not HIP's",
        )?;
        *end = null_mut();
    }
    Ok(options)
}

export! {
    fn hipModuleLoadData(module: *mut hipModule_t, image: *const c_void) {
        let mut new = null_mut();
        current().and_then(|_| cuda(sys::cuModuleLoadData(&raw mut new, image)))?;
        Module::create(new).map(|new| module.write(new))
    }

    fn hipModuleGetFunction(function: *mut hipFunction_t, module: hipModule_t, name: *const c_char) {
        let mut new = null_mut();
        cuda(sys::cuModuleGetFunction(&raw mut new, *Module::get(module)?, name))?;
        Function::create(new).map(|new| function.write(new))
    }

    fn hipFuncGetAttribute(value: *mut c_int, attribute: hipFunction_attribute, function: hipFunction_t) {
        let is_known = attribute == hipFunction_attribute::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        require(is_known, "this attribute is not forwarded")?;
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        cuda(sys::cuFuncGetAttribute(value, attribute, *Function::get(function)?))
    }

    fn hipModuleLaunchKernel(
        function: hipFunction_t, gx: c_uint, gy: c_uint, gz: c_uint, x: c_uint, y: c_uint, z: c_uint,
        shared: c_uint, stream: hipStream_t, parameters: *mut *mut c_void, extra: *mut *mut c_void,
    ) {
        let mut options = check_launch([gx, gy, gz], [x, y, z], parameters, extra)?;
        let extra = options.as_mut().map_or(null_mut(), |options| options.as_mut_ptr());
        let (function, stream) = (*Function::get(function)?, *Stream::get(stream)?);
        cuda(sys::cuLaunchKernel(function, gx, gy, gz, x, y, z, shared, stream, parameters, extra))
    }
}
