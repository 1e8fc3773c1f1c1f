//! What `#[kernel]` expands to: a function that binds arguments to the kernel's source.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{GenericArgument, MetaNameValue, Pat, PathArguments, ReturnType, Token, Type};

use crate::signature::{Declaration, ungrouped};
use crate::tree::{list, private, private_at, refuse};
use crate::walk::{Origin, source};

pub(crate) fn expand(arguments: TokenStream, function: &Declaration) -> syn::Result<TokenStream> {
    let Declaration { attrs, vis, sig, params, block } = function;
    if let ReturnType::Type(_, ty) = &sig.output {
        return refuse(ty, "a kernel returns nothing; write the result to a `&mut [T]` parameter");
    }
    if let Some(lifetime) = sig.generics.lifetimes().next() {
        return refuse(lifetime, "a kernel has no named lifetimes; leave them out");
    }
    let call = format_ident!("__call");
    let (mut inputs, mut signature, mut passes) = (Vec::new(), Vec::new(), Vec::new());
    for (i, param) in params.iter().enumerate() {
        let name = match &*param.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("unnamed{i}"),
        };
        let (label, span) = (name.unraw().to_string(), param.ty.span());
        let (p, Parameter { kind, element, passed, pass }) =
            (private_at(span), parameter(&param.ty)?);
        let pass = if block.is_none() && pass == "value" { "scalar" } else { pass };
        let (kind, pass) = (format_ident!("{kind}"), format_ident!("pass_{pass}", span = span));
        inputs.push(quote!(#name: #passed));
        signature.push(
            quote_spanned!(span=> (#label, #p::ParamType::#kind(<#element as #p::Element>::ty()))),
        );
        passes.push(quote_spanned!(span=> #p::#pass(&mut #call, #name);));
    }
    let (p, label) = (private(), sig.ident.unraw().to_string());
    let body = match block {
        Some(_) if !arguments.is_empty() => {
            return refuse(
                arguments,
                "a kernel has either native sources or a body; end it in `;`",
            );
        }
        Some(block) => {
            source(function, block, Origin::User).map(|source| quote!(Rust((#source)())))?
        }
        None => native(arguments, function, &label)?,
    };
    let (name, generics, bounds) = (&sig.ident, &sig.generics, &sig.generics.where_clause);
    // The body as written, so that rustc's errors and lints are the usual ones.
    let as_written = function.as_written().map(|it| quote!({ #[allow(dead_code)] #it }));
    let (safety, signature) = (&sig.safety, list(signature));

    Ok(quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments)]
        #vis #safety fn #name #generics(#(#inputs),*) -> #p::Call #bounds {
            #as_written
            #[allow(unused_mut)]
            let mut #call = #p::call(#label, || #p::Entry {
                name: #label,
                signature: #signature,
                body: #p::Body::#body,
            });
            #(#passes)*
            #call
        }
    })
}

fn native(arguments: TokenStream, function: &Declaration, name: &str) -> syn::Result<TokenStream> {
    const KEYS: &str =
        "give the kernel a body, or its source as `cuda = ..`, `hip = ..` or `opencl = ..`";
    let (p, mut entry, mut sources) = (private(), quote!(#name), Vec::new());
    for MetaNameValue { path, value, .. } in
        Punctuated::<_, Token![,]>::parse_terminated.parse2(arguments)?
    {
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
    let sources = list(sources);
    Ok(quote!(Native(#p::Native { entry: ::std::string::String::from(#entry), sources: #sources })))
}

struct Parameter<'a> {
    /// Its variant of `ParamType`.
    kind: &'static str,
    element: &'a Type,
    /// The type of the caller's argument.
    passed: TokenStream,
    /// The end of the name of the function that passes it.
    pass: &'static str,
}

fn parameter(ty: &Type) -> syn::Result<Parameter<'_>> {
    if let Some(element) = argument_of("SharedSlice", ty) {
        return Ok(Parameter { kind: "Shared", element, passed: quote!(usize), pass: "shared" });
    }
    let Type::Reference(reference) = ungrouped(ty) else {
        return Ok(Parameter { kind: "Value", element: ty, passed: quote!(#ty), pass: "value" });
    };
    let Type::Slice(slice) = ungrouped(&reference.elem) else {
        return refuse(ty, "a kernel takes buffers as `&[T]` or `&mut [T]`, and all else by value");
    };
    let (p, element, atomic) = (private(), &*slice.elem, argument_of("Atomic", &slice.elem));
    let kind = if atomic.is_some() || reference.mutability.is_some() { "Output" } else { "Input" };
    let stored = atomic.unwrap_or(element);
    Ok(Parameter { kind, element, passed: quote!(&#p::Buffer<#stored>), pass: "buffer" })
}

/// The `T` of `name<T>`.
fn argument_of<'a>(name: &str, ty: &'a Type) -> Option<&'a Type> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    let last = path.path.segments.last().filter(|segment| segment.ident == name)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}
