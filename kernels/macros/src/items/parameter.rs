//! How a launch passes a value of each type, going by how that type is written.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{GenericArgument, Generics, Lifetime, PathArguments, Type};

use crate::tokens::{argument_of, is_scalar, private, private_at, refuse, ungrouped};

pub(super) enum Parameter<'a> {
    Value(&'a Type),
    Slice(Slice<'a>),
    Optional(Slice<'a>),
    Shared(&'a Type),
    Closure(&'a Type),
    /// A type that holds slices, or may: only its `Parameter` impl can tell.
    Declared(&'a Type),
}

pub(super) struct Slice<'a> {
    element: &'a Type,
    /// The type of the buffer's elements, which differs for atomics.
    stored: &'a Type,
    is_written: bool,
}

impl<'a> Slice<'a> {
    fn of(ty: &'a Type) -> syn::Result<Option<Self>> {
        let Type::Reference(reference) = ungrouped(ty) else { return Ok(None) };
        let Type::Slice(slice) = ungrouped(&reference.elem) else {
            return refuse(
                ty,
                "a kernel takes buffers as `&[T]` or `&mut [T]`, and all else by value",
            );
        };
        let (element, atomic) = (&*slice.elem, argument_of("Atomic", &slice.elem));
        let is_written = atomic.is_some() || reference.mutability.is_some();
        Ok(Some(Self { element, stored: atomic.unwrap_or(element), is_written }))
    }

    fn described(&self) -> TokenStream {
        let (element, span) = (self.element, self.element.span());
        let (p, kind) =
            (private_at(span), if self.is_written { quote!(Output) } else { quote!(Input) });
        quote_spanned!(span=> #p::ParamType::#kind(<#element as #p::Element>::ty()))
    }
}

impl<'a> Parameter<'a> {
    pub(super) fn of(ty: &'a Type) -> syn::Result<Self> {
        let optional = argument_of("Option", ty).map(Slice::of).transpose()?.flatten();
        Ok(if let Some(slice) = Slice::of(ty)? {
            Self::Slice(slice)
        } else if let Some(slice) = optional {
            Self::Optional(slice)
        } else if let Some(element) = argument_of("SharedSlice", ty) {
            Self::Shared(element)
        } else if argument_of("DeviceFn", ty).is_some() {
            Self::Closure(ty)
        } else if last_arguments(ty).is_some_and(has_lifetime) {
            Self::Declared(ty)
        } else {
            Self::Value(ty)
        })
    }

    /// A kernel's own parameter may leave out its lifetime, as in `matrix: Csr`. A type with arguments is
    /// taken for a value, since the caller's argument then infers those; but for a view.
    pub(super) fn of_kernel(ty: &'a Type, generics: &Generics) -> syn::Result<Self> {
        let is_plain = |name: &syn::Ident| {
            is_scalar(name) || generics.type_params().any(|it| it.ident == *name)
        };
        match (Self::of(ty)?, ungrouped(ty)) {
            (Self::Value(_), Type::Path(path))
                if path
                    .path
                    .segments
                    .last()
                    .is_some_and(|it| it.ident == "View" || it.ident == "ViewMut") =>
            {
                Ok(Self::Declared(ty))
            }
            (Self::Value(_), Type::Path(path))
                if last_arguments(ty).is_some_and(PathArguments::is_none)
                    && !path.path.segments.iter().any(|segment| is_plain(&segment.ident)) =>
            {
                Ok(Self::Declared(ty))
            }
            (parameter, _) => Ok(parameter),
        }
    }

    /// An expression for its `ParamType`.
    pub(super) fn described(&self) -> TokenStream {
        let p = private();
        let at = |ty: &Type| (ty.span(), private_at(ty.span()));
        match self {
            Self::Slice(slice) => slice.described(),
            Self::Optional(slice) => {
                let slice = slice.described();
                quote!(#p::ParamType::Optional(::std::boxed::Box::new(#slice)))
            }
            Self::Closure(_) => quote!(#p::ParamType::Closure),
            Self::Value(ty) | Self::Shared(ty) => {
                let kind =
                    if matches!(self, Self::Value(_)) { quote!(Value) } else { quote!(Shared) };
                let (span, p) = at(ty);
                quote_spanned!(span=> #p::ParamType::#kind(<#ty as #p::Element>::ty()))
            }
            Self::Declared(ty) => {
                let (span, p) = at(ty);
                quote_spanned!(span=> <#ty as #p::Parameter>::ty())
            }
        }
    }

    /// The type of a kernel's argument.
    pub(super) fn passed(&self) -> TokenStream {
        let p = private();
        match self {
            Self::Slice(Slice { stored, .. }) => quote!(&#p::Buffer<#stored>),
            Self::Optional(Slice { stored, .. }) => {
                quote!(::core::option::Option<&#p::Buffer<#stored>>)
            }
            Self::Declared(ty) => quote!(<#ty as #p::Parameter>::Passed<'_>),
            _ => self.owned(),
        }
    }

    /// The type of a field on the host.
    pub(super) fn owned(&self) -> TokenStream {
        let p = private();
        match self {
            Self::Value(ty) | Self::Closure(ty) => quote!(#ty),
            Self::Slice(Slice { stored, .. }) => quote!(#p::Buffer<#stored>),
            Self::Optional(Slice { stored, .. }) => {
                quote!(::core::option::Option<#p::Buffer<#stored>>)
            }
            Self::Shared(_) => quote!(usize),
            Self::Declared(ty) => {
                let ty = made_static(ty);
                quote!(<#ty as #p::Parameter>::Owned)
            }
        }
    }

    /// The predicates under which a field can be passed.
    pub(super) fn bounds(&self) -> TokenStream {
        let p = private();
        match self {
            Self::Value(ty) => quote!(for<'__lazy> #ty: #p::Flatten,),
            Self::Shared(ty) => quote!(for<'__lazy> #ty: #p::Element,),
            Self::Slice(Slice { element, stored, .. })
            | Self::Optional(Slice { element, stored, .. }) => {
                quote!(for<'__lazy> #element: #p::Element, for<'__lazy> #stored: #p::Pod,)
            }
            Self::Closure(_) => quote!(),
            Self::Declared(ty) => {
                let ty = made_static(ty);
                quote!(for<'__lazy> #ty: #p::Parameter,)
            }
        }
    }

    /// The statement that adds an argument to `__call`. It is a field if it `is_owned`.
    pub(super) fn pass(&self, argument: &TokenStream, is_owned: bool) -> TokenStream {
        let (span, p) = (argument.span(), private());
        let borrowed = if is_owned { quote!(&#argument) } else { argument.clone() };
        match self {
            Self::Value(ty) => {
                let p = private_at(ty.span());
                quote_spanned!(ty.span()=> #p::pass_value::<#ty>(__call, &#argument);)
            }
            Self::Slice(_) => quote_spanned!(span=> #p::pass_buffer(__call, #borrowed);),
            Self::Optional(_) if is_owned => quote!(#p::pass_optional(__call, #argument.as_ref());),
            Self::Optional(_) => quote!(#p::pass_optional(__call, #argument);),
            Self::Shared(_) => quote!(#p::pass_shared(__call, #argument);),
            Self::Closure(_) => quote!(#p::pass_closure(__call, &#argument);),
            Self::Declared(ty) if is_owned => {
                let ty = made_static(ty);
                quote!(<#ty as #p::Parameter>::pass_owned(__call, &#argument);)
            }
            Self::Declared(ty) => quote!(<#ty as #p::Parameter>::pass(__call, #argument);),
        }
    }
}

fn last_arguments(ty: &Type) -> Option<&PathArguments> {
    let Type::Path(syn::TypePath { qself: None, path, .. }) = ungrouped(ty) else { return None };
    path.segments.last().map(|last| &last.arguments)
}

fn has_lifetime(arguments: &PathArguments) -> bool {
    matches!(arguments, PathArguments::AngleBracketed(list)
        if list.args.iter().any(|it| matches!(it, GenericArgument::Lifetime(_))))
}

/// The same type with `'static` for each lifetime.
pub(super) fn made_static(ty: &Type) -> Type {
    struct MakeStatic;

    impl VisitMut for MakeStatic {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            *lifetime = Lifetime::new("'static", lifetime.span());
        }
    }

    let mut ty = ty.clone();
    MakeStatic.visit_type_mut(&mut ty);
    ty
}
