//! Anabranch's `#[kernel]` and `#[device]` attributes. Use them through the `anabranch` crate.

#![forbid(unsafe_code)]

mod body;
mod control;
mod expr;
mod items;

use proc_macro::TokenStream;
use syn::ItemFn;

/// Makes a function a kernel, which a queue can launch.
///
/// Its parameters are scalars and slices: `&[T]` is read, and `&mut [T]` and `&[Atomic<T>]` are
/// read and written. The attribute replaces it with a function of the same name that takes a
/// `&Buffer<T>` for each slice and returns a `Call`.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(arguments, item, items::kernel)
}

/// Lets kernels call a function, which stays an ordinary function on the host.
///
/// A hidden struct of the same name carries its source, so importing the function is enough.
#[proc_macro_attribute]
pub fn device(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(arguments, item, items::device)
}

fn expand(
    arguments: TokenStream,
    item: TokenStream,
    generate: fn(&ItemFn) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let expanded = match proc_macro2::TokenStream::from(arguments) {
        arguments if arguments.is_empty() => {
            syn::parse(item).and_then(|function| generate(&function))
        }
        arguments => Err(syn::Error::new_spanned(arguments, "this attribute takes no arguments")),
    };
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
