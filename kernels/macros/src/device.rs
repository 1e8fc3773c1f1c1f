//! What `#[device]` on a function expands to: the function, and a struct of the same name.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{GenericParam, Generics, Ident, parse_quote};

use crate::signature::Declaration;
use crate::tree::{private, refuse};
use crate::walk::{Origin, source};

pub(crate) fn function(function: &Declaration) -> syn::Result<TokenStream> {
    let (host, callable) = (function.for_host(), callable(function, None, Origin::User)?);
    Ok(quote!(#host #callable))
}

pub(crate) fn builtin(callee: TokenStream, function: &Declaration) -> syn::Result<TokenStream> {
    let callee = (!callee.is_empty()).then_some(callee);
    let host = callee.as_ref().map(|_| function.for_host());
    let callable = callable(function, callee, Origin::Builtin)?;
    Ok(quote!(#host #callable))
}

/// The struct through which kernels call `function`, which is `callee` if that is given.
fn callable(
    function: &Declaration,
    callee: Option<TokenStream>,
    origin: Origin,
) -> syn::Result<TokenStream> {
    let Declaration { vis, sig, params, block, .. } = function;
    let (p, name, output) = (private(), &sig.ident, &sig.output);
    let callee = match (callee, block) {
        (Some(callee), _) => callee,
        (None, Some(block)) => {
            source(function, block, origin).map(|it| quote!(#p::Callee::Function(&#it)))?
        }
        (None, None) => return refuse(sig, "give the function a body"),
    };
    let generics = without_lifetimes(&sig.generics);
    let (declared, applied, bounds) = generics.split_for_impl();
    let (type_params, lifetimes) =
        (generics.type_params().map(|it| &it.ident), sig.generics.lifetimes());
    let types = params.iter().map(|param| &param.ty);
    // The constant depends on those of the functions that it calls, so rustc reports any recursion
    // as a cycle, and prints this name.
    let constant = Ident::new("__KERNELS_CANNOT_RECURSE_SO_WRITE_A_LOOP", name.span());
    Ok(quote_spanned! {Span::call_site().located_at(name.span())=>
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #vis struct #name #generics #bounds {
            types: ::core::marker::PhantomData<fn(#(#type_params),*)>,
        }

        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        impl #declared #name #applied #bounds {
            const #constant: #p::Callee = #callee;

            #[doc(hidden)]
            #vis fn __call<#(#lifetimes),*>(_: #p::Witness<Self>, #(_: #types),*) #output {
                #p::any()
            }
        }

        impl #declared #p::DeviceFn for #name #applied #bounds {
            const CALLEE: #p::Callee = Self::#constant;
        }
    })
}

/// The generics of a struct that stands for all calls with the same types and constants.
fn without_lifetimes(generics: &Generics) -> Generics {
    let params = generics.params.iter().filter(|it| !matches!(it, GenericParam::Lifetime(_)));
    let mut generics = Generics { params: params.cloned().collect(), ..generics.clone() };
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!('static)));
    generics
}
