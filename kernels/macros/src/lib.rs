//! Anabranch's `#[kernel]` and `#[device]` attributes. Use them through the `anabranch` crate.

#![forbid(unsafe_code)]

mod calls;
mod control;
mod device;
mod expr;
mod kernel;
mod loops;
mod patterns;
mod record;
mod signature;
mod std_macros;
mod tree;
mod walk;

use proc_macro::TokenStream;
use syn::Item;

use signature::Declaration;
use tree::refuse;

/// Makes a function a kernel, which a queue can launch.
///
/// The attribute replaces it with a function of the same name that returns a `Call`:
///
/// | The kernel's parameter | The caller passes | The kernel |
/// |---|---|---|
/// | A scalar, array, tuple, `Option` or `#[device]` struct | The same | |
/// | `&[T]` | `&Buffer<T>` | Reads it |
/// | `&mut [T]`, `&[Atomic<T>]` | `&Buffer<T>` | Reads and writes it |
/// | `SharedSlice<T>` | Its length | |
///
/// `#[kernel(cuda = SOURCE, opencl = SOURCE)] unsafe fn name(..);` declares a kernel that is written
/// in CUDA C, OpenCL C or (with `hip`) HIP. `entry = NAME` names its entry point, if that is not
/// the function's name. Each value is an expression for a string.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// #[kernel]
/// fn add(amount: u32, values: &mut [u32]) {
///     values[global_id()] += amount;
/// }
///
/// let values = queue.zeros(3)?;
/// queue.launch(add(7, &values).over(3))?;
/// assert_eq!(queue.read(&values)?, [7; 3]);
/// # Ok::<(), anabranch::Error>(())
/// ```
///
/// Its output names the crate `anabranch`. If you have renamed that, put `extern crate new_name as anabranch;`
/// in your crate's root.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    finish(syn::parse(item).and_then(|function| kernel::expand(arguments.into(), &function)))
}

/// Lets kernels call a function or use a struct, which stays an ordinary one on the host.
///
/// A hidden struct of the function's name carries its source, so importing the function is enough.
///
/// ```
/// # use anabranch::prelude::*;
/// # let device = Device::best()?;
/// # let queue = device.queue(Order::OutOfOrder)?;
/// #[device]
/// fn square(x: u32) -> u32 {
///     x * x
/// }
///
/// #[kernel]
/// fn squares(values: &mut [u32]) {
///     values[global_id()] = square(global_id() as u32);
/// }
///
/// let values = queue.zeros(4)?;
/// queue.launch(squares(&values).over(4))?;
/// assert_eq!(queue.read(&values)?, [0, 1, 2, 3].map(square));
/// # Ok::<(), anabranch::Error>(())
/// ```
#[proc_macro_attribute]
pub fn device(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let arguments = proc_macro2::TokenStream::from(arguments);
    finish(syn::parse(item.clone()).and_then(|parsed| match parsed {
        _ if !arguments.is_empty() => refuse(&arguments, "this attribute takes no arguments"),
        Item::Fn(_) => device::function(&syn::parse(item)?),
        Item::Struct(record) => record::expand(&record),
        other => refuse(other, "`#[device]` goes on a free function or on a struct"),
    }))
}

/// Defines a part of the language. With an argument, that is what a call refers to, and any body is
/// for the host. Without one, the body is for devices alone, and faults at its caller.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn builtin(callee: TokenStream, item: TokenStream) -> TokenStream {
    finish(syn::parse::<Declaration>(item).and_then(|it| device::builtin(callee.into(), &it)))
}

/// Gives `path::__call`. If `path` has no struct, rustc's error names this macro, as advice.
#[doc(hidden)]
#[proc_macro]
pub fn add_the_device_attribute_to_this_function(path: TokenStream) -> TokenStream {
    finish(syn::parse(path).map(calls::from_this_macro))
}

fn finish(expanded: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
