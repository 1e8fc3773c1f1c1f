//! What `#[kernel]` expands to: a function that binds arguments to the kernel's source.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{MetaNameValue, Pat, ReturnType};

use super::function::Function;
use super::parameter::Parameter;
use crate::generics::has_impl_trait;
use crate::tokens::{private, private_at, refuse};
use crate::walk::Origin;

pub(crate) fn expand(options: &[MetaNameValue], written: &Function) -> syn::Result<TokenStream> {
    let (widths, sources): (Vec<_>, Vec<_>) =
        options.iter().cloned().partition(|it| it.path.is_ident("subgroup"));
    let function = written.with_mirror_bounds();
    let Function { attrs, vis, sig, block } = &function;
    if let ReturnType::Type(_, ty) = &sig.output {
        return refuse(ty, "a kernel returns nothing; write the result to a `&mut [T]` parameter");
    }
    if let Some(lifetime) = sig.generics.lifetimes().next() {
        return refuse(lifetime, "a kernel has no named lifetimes; leave them out");
    }
    let (mut inputs, mut signature, mut passes) = (Vec::new(), Vec::new(), Vec::new());
    for (i, param) in function.typed_params()?.iter().enumerate() {
        let name = match &*param.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("unnamed{i}"),
        };
        if has_impl_trait(&param.ty) {
            return refuse(
                &param.ty,
                "give this type a name, as in `fn apply<F: Fn(f32) -> f32>(f: DeviceFn<F>)`",
            );
        }
        let parameter = match (block, Parameter::of_kernel(&param.ty, &sig.generics)?) {
            (None, Parameter::Value(ty) | Parameter::Declared(ty) | Parameter::Closure(ty)) => {
                let p = private_at(ty.span());
                passes.push(quote_spanned!(ty.span()=> #p::require_scalar::<#ty>();));
                Parameter::Value(ty)
            }
            (None, Parameter::Optional(_)) => {
                return refuse(
                    &param.ty,
                    "a native kernel has no optional buffers; pass an empty one",
                );
            }
            (_, parameter) => parameter,
        };
        let (label, passed, described) =
            (name.unraw().to_string(), parameter.passed(), parameter.described());
        inputs.push(quote!(#name: #passed));
        signature.push(quote!((#label, #described)));
        passes.push(parameter.pass(&quote!(#name), false));
    }
    let (p, label) = (private(), sig.ident.unraw().to_string());
    let body = match (block, &*sources) {
        (Some(_), []) => {
            function.source(Origin::User)?.callee().map(|it| quote!(Rust(const #it)))?
        }
        (Some(_), [first, ..]) => {
            return refuse(first, "a kernel has either native sources or a body; end it in `;`");
        }
        (None, _) => native(&sources, &function, &label)?,
    };
    let subgroup_size = subgroup_size(&widths)?;
    let (safety, name, generics, bounds) =
        (&sig.safety, &sig.ident, &sig.generics, &sig.generics.where_clause);
    // The body as written, so that rustc's errors and lints are the usual ones.
    let Function { sig: own_sig, block: own_block, .. } = written.for_host();
    let as_written = own_block.map(|block| quote!({ #[allow(dead_code)] #own_sig #block }));

    Ok(quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments)]
        #vis #safety fn #name #generics(#(#inputs),*) -> #p::Call #bounds {
            #as_written
            let mut __whole = #p::call(#label, || #p::Entry {
                name: #label,
                signature: ::std::vec![#(#signature),*],
                subgroup_size: ::core::option::Option::#subgroup_size,
                body: #p::Body::#body,
            });
            let __call = &mut __whole;
            #(#passes)*
            __whole
        }
    })
}

/// A variant of `Option`, for the arguments `subgroup = N`.
fn subgroup_size(arguments: &[MetaNameValue]) -> syn::Result<TokenStream> {
    match arguments {
        [] => Ok(quote!(None)),
        [MetaNameValue { value, .. }] => Ok(quote_spanned! {value.span()=>
            Some(const {
                let lanes: usize = #value;
                ::core::assert!(::core::matches!(lanes, 1 | 32 | 64), "a subgroup has 1, 32 or 64 lanes");
                lanes
            })
        }),
        [_, second, ..] => refuse(second, "give one width of subgroup"),
    }
}

fn native(
    arguments: &[MetaNameValue],
    function: &Function,
    name: &str,
) -> syn::Result<TokenStream> {
    const KEYS: &str =
        "give the kernel a body, or its source as `cuda = ..`, `hip = ..` or `opencl = ..`";
    let (p, mut entry, mut sources) = (private(), quote!(#name), Vec::new());
    for MetaNameValue { path, value, .. } in arguments {
        let dialect = match path.require_ident()?.to_string().as_str() {
            "cuda" => quote!(Cuda),
            "hip" => quote!(Hip),
            "opencl" => quote!(OpenCl),
            "entry" => {
                entry = quote!(#value);
                continue;
            }
            _ => return refuse(path, KEYS),
        };
        sources.push(quote!((#p::Dialect::#dialect, ::std::string::String::from(#value))));
    }
    if sources.is_empty() {
        return refuse(&function.sig, KEYS);
    }
    if !function.is_unsafe() {
        return refuse(&function.sig, "nothing checks native source, so declare it as `unsafe fn`");
    }
    Ok(
        quote!(Native(#p::Native { entry: ::std::string::String::from(#entry), sources: ::std::vec![#(#sources),*] })),
    )
}
