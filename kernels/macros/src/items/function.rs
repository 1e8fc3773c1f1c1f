//! A function as the attributes find it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Block, FnArg, Ident, PatType, ReceiverKind, ReturnType, Safety, Signature, Token,
    Type, Visibility, parse_quote,
};

use crate::generics::has_impl_trait;
use crate::mirrors::MirrorBounds;
use crate::tokens::{private, refuse, ungrouped};
use crate::walk::{Origin, Outcome, Source, without_hints};

/// A function or method, which may end in `;`.
#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) vis: Visibility,
    pub(crate) sig: Signature,
    pub(crate) block: Option<Block>,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (attrs, vis) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let sig: Signature = input.parse()?;
        let ends = input.parse::<Option<Token![;]>>()?.is_some();
        let mut block = (!ends).then(|| input.parse()).transpose()?;
        block.iter_mut().for_each(|block| crate::walk::Parenthesise.visit_block_mut(block));
        if sig.asyncness.is_some() || sig.abi.is_some() {
            return refuse(sig, "write a plain `fn`, without `async` or `extern`");
        }
        Ok(Self { attrs, vis, sig, block })
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attrs, vis, sig, block } = self;
        let block = block.as_ref().map_or_else(|| quote!(;), ToTokens::to_token_stream);
        tokens.extend(quote!(#(#attrs)* #vis #sig #block));
    }
}

impl Function {
    pub(crate) fn is_unsafe(&self) -> bool {
        matches!(self.sig.safety, Safety::Unsafe(_))
    }

    /// The function as rustc compiles it for the host. Kernels use an `impl Trait` result as it is declared here.
    pub(crate) fn for_host(&self) -> Self {
        let mut host = Self { block: self.block.clone().map(without_hints), ..self.clone() };
        if self.returns_impl_trait() {
            MirrorBounds.visit_return_type_mut(&mut host.sig.output);
            host.attrs.push(parse_quote!(#[allow(clippy::implied_bounds_in_impls)]));
        }
        host
    }

    pub(crate) fn with_mirror_bounds(&self) -> Self {
        let mut function = self.clone();
        MirrorBounds.visit_signature_mut(&mut function.sig);
        function
    }

    /// The parameters, with a receiver as `self: Type`.
    pub(crate) fn params(&self) -> Vec<TokenStream> {
        let typed = |input: &FnArg| {
            let FnArg::Receiver(receiver) = input else { return input.to_token_stream() };
            let (mutability, name) = (&receiver.mutability, &receiver.self_token);
            match &receiver.kind {
                ReceiverKind::Reference(and, lifetime, access) => {
                    quote!(#name: #and #lifetime #access Self)
                }
                ReceiverKind::Typed(_, ty) => quote!(#mutability #name: #ty),
                _ => quote!(#mutability #name: Self),
            }
        };
        self.sig.inputs.iter().map(typed).collect()
    }

    /// The parameters of a function without a receiver.
    pub(crate) fn typed_params(&self) -> syn::Result<Vec<PatType>> {
        let typed = |input: &FnArg| match input {
            FnArg::Typed(param) => Ok(param.clone()),
            FnArg::Receiver(it) => refuse(it, "put the attribute `#[device]` on the whole `impl`"),
        };
        self.sig.inputs.iter().map(typed).collect()
    }

    /// The result's type, in a form that can stand anywhere.
    pub(crate) fn result(&self) -> Type {
        let p = private();
        match &self.sig.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) if matches!(ungrouped(ty), Type::Never(_)) => {
                parse_quote!(#p::Never)
            }
            ReturnType::Type(_, ty) => (**ty).clone(),
        }
    }

    pub(crate) fn returns_impl_trait(&self) -> bool {
        has_impl_trait(&self.result())
    }

    fn is_never_inlined(&self) -> bool {
        let is_never = |attr: &Attribute| attr.parse_args::<Ident>().is_ok_and(|it| it == "never");
        self.attrs.iter().any(|attr| attr.path().is_ident("inline") && is_never(attr))
    }

    /// Where the function's faults are reported, unless that is at its caller.
    fn site(&self, origin: Origin) -> Option<Span> {
        let tracks_caller = self.attrs.iter().any(|attr| attr.path().is_ident("track_caller"));
        (origin == Origin::User && !tracks_caller).then(|| self.sig.ident.span())
    }

    /// What to walk for a function without a receiver.
    pub(crate) fn source(&self, origin: Origin) -> syn::Result<Source<'_>> {
        let Some(body) = self.block.clone() else {
            return refuse(&self.sig, "give the function a body");
        };
        Ok(Source {
            origin,
            site: self.site(origin),
            name: Some(&self.sig.ident),
            name_if_never_inlined: (self.is_never_inlined() && self.site(origin).is_some())
                .then(|| self.sig.ident.to_string()),
            generics: &self.sig.generics,
            is_unsafe: self.is_unsafe(),
            params: self.typed_params()?,
            result: Outcome::Type(Box::new(self.result())),
            body,
            requirement: None,
            captures: None,
        })
    }
}
