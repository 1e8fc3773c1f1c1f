//! Anabranch's `#[kernel]` and `#[device]` attributes. Use them through the `anabranch` crate.

#![forbid(unsafe_code)]

mod cfg;
mod generics;
mod items;
mod mirrors;
mod options;
mod tokens;
mod walk;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, Item, Token};

use options::Options;
use tokens::{private, refuse};

/// Makes a function a kernel, which a queue can launch.
///
/// The attribute replaces it with a function of the same name that returns a `Call`:
///
/// | The kernel's parameter | The caller passes | The kernel |
/// |---|---|---|
/// | A scalar, array, tuple, `Option`, or `#[device]` struct or enum | The same | |
/// | `&[T]` | `&Buffer<T>` | Reads it |
/// | `&mut [T]`, `&[Atomic<T>]` | `&Buffer<T>` | Reads and writes it |
/// | `Option<&[T]>`, `Option<&mut [T]>` | `Option<&Buffer<T>>` | Is compiled for each case |
/// | `Csr<'_>`, a `#[device]` struct that holds slices | `&CsrBuffers` | Uses each as its type says |
/// | `SharedSlice<T>` | Its length | |
/// | `DeviceFn<F>` | A `device_fn!` | Calls it |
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
/// `#[kernel(subgroup = 32)]` says that the kernel needs that many lanes in a subgroup. A device that cannot give them
/// refuses the launch.
///
/// If you have renamed the crate, or reach it through another, give its path: `#[kernel(crate = "gpu")]`.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(quote!(kernel), arguments.into(), item.into(), |options, item, _| {
        items::kernel(&options.others, quote!(#item))
    })
}

/// Lets kernels use a function, struct, enum, `impl` or trait, or all of those in an inline `mod`. Each stays
/// ordinary Rust on the host.
///
/// Put it above `#[derive]`, so that kernels get the derived traits too. It takes `crate = ".."` as
/// [`macro@kernel`] does. A hidden struct of a function's name carries its source, so importing the
/// function is enough.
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
    expand(quote!(device), arguments.into(), item.into(), |options, item, again| {
        match (options.others.first(), item) {
            (Some(other), _) => refuse(other, "this attribute takes only `crate = \"..\"`"),
            (None, Item::Mod(module)) => items::module(module, again),
            (None, item) => items::device(item),
        }
    })
}

/// Defines a part of the language, whose faults are reported at its caller. A method gets only its sibling.
///
/// On an `impl` for a foreign type, the arguments name the trait that it declares for the siblings, and the
/// trait of their look-alikes. A function may have one of these attributes, and its body is then for the host:
///
/// - `#[intrinsic(..)]`, with a variant of `Intrinsic`;
/// - `#[on_device(body)]`;
/// - `#[together(Scope, body)]`, where the body can use `present`.
///
/// `#[stands_for(path)]` makes it the source of a function in another crate.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn builtin(traits: TokenStream, item: TokenStream) -> TokenStream {
    let traits = Punctuated::<Ident, Token![,]>::parse_terminated.parse(traits).map(Vec::from_iter);
    finish(traits.and_then(|traits| items::builtin(&traits, syn::parse(item)?)))
}

/// What `device_fn!` does, given the path of the library and then the closure.
#[doc(hidden)]
#[proc_macro]
pub fn closure(input: TokenStream) -> TokenStream {
    let expand = |input: ParseStream<'_>| {
        let library: proc_macro2::TokenTree = input.parse()?;
        let mut closure: Expr = input.parse()?;
        input.parse::<Option<Token![,]>>()?;
        while let Expr::Group(group) = closure {
            closure = *group.expr;
        }
        let Expr::Closure(closure) = closure else {
            return refuse(closure, "write a closure, as in `device_fn!(|a: f32| square(a))`");
        };
        Ok(Options::of_library(quote!(#library)).apply(items::closure::expand(closure)?))
    };
    finish(expand.parse(input))
}

/// Expands an item once it has no `#[cfg]` left. `expand` is also given the attribute, to put on other items.
fn expand(
    name: Tokens,
    arguments: Tokens,
    item: Tokens,
    expand: impl FnOnce(&Options, Item, &Tokens) -> syn::Result<Tokens>,
) -> TokenStream {
    let p = private();
    let again = quote!(#[#p::#name(#arguments)]);
    finish(syn::parse2(arguments).and_then(|options: Options| {
        let item = syn::parse2(item)?;
        let outcomes = (!matches!(item, Item::Mod(_))).then(|| cfg::split(&item, &again)).flatten();
        outcomes.map_or_else(|| expand(&options, item, &again), Ok).map(|it| options.apply(it))
    }))
}

fn finish(expanded: syn::Result<Tokens>) -> TokenStream {
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
