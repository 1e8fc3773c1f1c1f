//! Loads the driver, and turns its result codes into errors.

use std::ffi::CStr;

use anabranch_core::backend::{DriverError, DriverResult};
use libloading::Library;

use crate::sys::{self, Status, Table};

/// The name without a version comes last, since a toolkit has a stub of that name.
const FILES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

/// Calls a function of a [`Table`]. With `?` after its name, it is an optional one.
macro_rules! cuda {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::library::check($table, stringify!($function), ($table.$function)($($argument),*))
    };
    ($table:expr, $function:ident?($($argument:expr),* $(,)?)) => {
        match $table.$function {
            Some(function) => $crate::library::check($table, stringify!($function), function($($argument),*)),
            None => Err(DriverError::new(stringify!($function), 0, "the driver lacks it")),
        }
    };
}

pub(crate) use cuda;

#[inline]
pub(crate) fn check(table: &Table, call: &'static str, status: Status) -> DriverResult<()> {
    if status == sys::CUDA_SUCCESS { Ok(()) } else { Err(describe(table, call, status)) }
}

/// Whether a call that answers no with the code `no` has answered yes.
pub(crate) fn answer(result: DriverResult<()>, no: Status) -> DriverResult<bool> {
    result
        .map(|()| true)
        .or_else(|error| if error.code == no.cast_signed() { Ok(false) } else { Err(error) })
}

#[cold]
fn describe(table: &Table, call: &'static str, status: Status) -> DriverError {
    let mut text = std::ptr::null();
    // SAFETY: the function gives a static string, or leaves the pointer null.
    let message = unsafe {
        (table.cuGetErrorString)(status, &raw mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    DriverError::new(call, status.cast_signed(), &message.to_string_lossy())
        .out_of_memory(status == sys::CUDA_ERROR_OUT_OF_MEMORY)
}

/// Loads and initialises the driver, for good. Returns its functions and its CUDA version: 13000 for 13.0.
pub(crate) fn load_driver() -> Result<(&'static Table, i32), String> {
    // SAFETY: this loads NVIDIA's driver by its well-known names.
    let table =
        FILES.iter().find_map(|file| unsafe { Some(Table::new(Library::new(*file).ok()?)) });
    let table = table
        .ok_or("the NVIDIA driver (libcuda) was not found; install it from NVIDIA or your distribution")?
        .map_err(|symbol| format!("the NVIDIA driver lacks {symbol}; install one for CUDA 12 or later"))?;
    let (table, mut version): (&Table, _) = (Box::leak(Box::new(table)), 0);
    // SAFETY: the pointer is to a local.
    unsafe {
        cuda!(table, cuInit(0)).and_then(|()| cuda!(table, cuDriverGetVersion(&raw mut version)))
    }
    .map_err(|error| format!("{error}; check that `nvidia-smi` shows a GPU"))?;
    Ok((table, version))
}
