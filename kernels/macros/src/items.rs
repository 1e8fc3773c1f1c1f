//! The items that the attributes expand to.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    FnArg, GenericArgument, GenericParam, Ident, ItemFn, Pat, PatType, PathArguments, ReturnType,
    Type,
};

use crate::body::{private, refuse, source};

pub(crate) fn kernel(function: &ItemFn) -> syn::Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block, .. } = function;
    let params = parameters(function)?;
    if let ReturnType::Type(_, ty) = &sig.output {
        return refuse(ty, "a kernel returns nothing; write the result to a `&mut [T]` parameter");
    }
    let p = private();
    let (mut inputs, mut signature, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for (name, param) in argument_names(&params).iter().zip(&params) {
        let ty = &param.ty;
        if let Some((element, access)) = slice(ty)? {
            inputs.push(quote!(#name: &::anabranch::Buffer<#element>));
            signature.push(
                quote_spanned!(ty.span()=> #p::ParamType::#access(<#element as #p::Data>::ty())),
            );
            arguments.push(quote_spanned!(ty.span()=> #p::Argument::buffer(#name)));
        } else {
            inputs.push(quote!(#name: #ty));
            signature
                .push(quote_spanned!(ty.span()=> #p::ParamType::Scalar(<#ty as #p::Scalar>::TYPE)));
            arguments.push(quote_spanned!(ty.span()=> #p::Argument::scalar(#name)));
        }
    }
    let source = source(function, &params)?;
    let (name, generics, bounds) = (&sig.ident, &sig.generics, &sig.generics.where_clause);
    let label = name.unraw().to_string();
    Ok(quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments)]
        #vis fn #name #generics(#(#inputs),*) -> ::anabranch::Call #bounds {
            {
                // The body as written, so that rustc's errors and lints are the usual ones.
                #[allow(dead_code)]
                #sig #block
            }
            #p::call(
                #label,
                || #p::Entry { function: #source, signature: ::std::vec![#(#signature),*] },
                [#(#arguments),*],
            )
        }
    })
}

pub(crate) fn device(function: &ItemFn) -> syn::Result<TokenStream> {
    let ItemFn { vis, sig, .. } = function;
    let params = parameters(function)?;
    let source = source(function, &params)?;
    let p = private();
    let (name, output) = (&sig.ident, &sig.output);
    let (declared, applied, bounds) = sig.generics.split_for_impl();
    let (generics, turbofish) = (&sig.generics, applied.as_turbofish());
    let type_params = generics.type_params().map(|param| &param.ident);
    let names = argument_names(&params);
    let types = params.iter().map(|param| &param.ty);
    let result = match output {
        ReturnType::Default => quote!(#name #turbofish(#(#names),*)),
        ReturnType::Type(_, ty) => {
            quote_spanned!(ty.span()=> #p::owned::<#ty>(#name #turbofish(#(#names),*)))
        }
    };
    Ok(quote! {
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #vis struct #name #generics #bounds {
            types: ::core::marker::PhantomData<fn(#(#type_params),*)>,
        }

        #[allow(dead_code, clippy::all, clippy::pedantic)]
        impl #declared #name #applied #bounds {
            #[doc(hidden)]
            #vis fn __call(_: &#p::Witness<Self>, #(#names: #types),*) #output {
                #result
            }
        }

        impl #declared #p::DeviceFn for #name #applied #bounds {
            fn callee() -> #p::Callee {
                #p::Callee::Function(|| #source)
            }
        }
    })
}

/// The parameters of a function whose signature kernels support.
fn parameters(function: &ItemFn) -> syn::Result<Vec<PatType>> {
    let sig = &function.sig;
    if sig.asyncness.is_some() || sig.abi.is_some() || !matches!(sig.safety, syn::Safety::Default) {
        return refuse(sig, "write a plain `fn`, without `async`, `unsafe` or `extern`");
    }
    if let Some(lifetime) =
        sig.generics.params.iter().find(|p| matches!(p, GenericParam::Lifetime(_)))
    {
        return refuse(lifetime, "kernels do not support named lifetimes; leave them out");
    }
    let typed = |input: &FnArg| match input {
        FnArg::Typed(param) => Ok(param.clone()),
        FnArg::Receiver(receiver) => {
            refuse(receiver, "kernels cannot call methods; write a free function")
        }
    };
    sig.inputs.iter().map(typed).collect()
}

/// A name for each parameter: its own, unless it is `_`.
fn argument_names(params: &[PatType]) -> Vec<Ident> {
    let name = |(i, param): (usize, &PatType)| match &*param.pat {
        Pat::Ident(binding) => binding.ident.clone(),
        _ => format_ident!("__unused{i}"),
    };
    params.iter().enumerate().map(name).collect()
}

/// For a slice, the element type of the buffer that it takes, and the `ParamType` that it is.
fn slice(ty: &Type) -> syn::Result<Option<(&Type, TokenStream)>> {
    let Type::Reference(reference) = ungrouped(ty) else { return Ok(None) };
    let Type::Slice(slice) = ungrouped(&reference.elem) else {
        return refuse(ty, "a kernel takes scalars by value, and buffers as `&[T]` or `&mut [T]`");
    };
    Ok(Some(match atomic(&slice.elem) {
        Some(inner) => (inner, quote!(Output)),
        None if reference.mutability.is_some() => (&slice.elem, quote!(Output)),
        None => (&slice.elem, quote!(Input)),
    }))
}

/// The `T` of `Atomic<T>`.
fn atomic(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    let last = path.path.segments.last().filter(|segment| segment.ident == "Atomic")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}

/// Looks through the invisible parentheses around a `macro_rules!` fragment.
fn ungrouped(ty: &Type) -> &Type {
    if let Type::Group(group) = ty { ungrouped(&group.elem) } else { ty }
}
