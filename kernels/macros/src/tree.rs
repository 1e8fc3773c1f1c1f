//! Tokens for the code that builds a syntax tree, and for the checks in a body's second copy.

use std::fmt::Display;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, Ident, Member};

/// The most parts in a tuple.
pub(crate) const MAX_TUPLE: usize = 12;

/// The module through which generated code reaches the library. Errors in it point at `span`.
pub(crate) fn private_at(span: Span) -> TokenStream {
    quote_spanned!(span=> ::anabranch::__private)
}

pub(crate) fn private() -> TokenStream {
    private_at(Span::call_site())
}

pub(crate) fn refuse<T>(culprit: impl ToTokens, message: impl Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(culprit, message))
}

/// The tree would keep what `#[cfg]` takes out of the item.
pub(crate) fn refuse_cfg(attributes: &[Attribute]) -> syn::Result<()> {
    match attributes.iter().find(|a| a.path().is_ident("cfg") || a.path().is_ident("cfg_attr")) {
        Some(cfg) => {
            refuse(cfg, "kernels do not support `#[cfg]` here; branch on a `const` instead")
        }
        None => Ok(()),
    }
}

/// A node of the tree: a variant of `syntax::Expr` with its fields.
pub(crate) fn node(variant: TokenStream) -> TokenStream {
    let p = private();
    quote!(#p::Expr::#variant)
}

/// A variant of `syntax::Pattern` with its fields.
pub(crate) fn pattern_node(variant: TokenStream) -> TokenStream {
    let p = private();
    quote!(#p::Pattern::#variant)
}

pub(crate) fn wild() -> TokenStream {
    pattern_node(quote!(Wild))
}

/// A pattern that binds the whole value to the variable `id`, after matching `inner`.
pub(crate) fn binding(id: usize, name: &str, mutable: bool, inner: TokenStream) -> TokenStream {
    let (p, inner) = (private(), boxed(inner));
    pattern_node(quote!(Bind(#p::Local { id: #id, name: #name, mutable: #mutable }, #inner)))
}

pub(crate) fn coerced(inner: TokenStream) -> TokenStream {
    let inner = boxed(inner);
    pattern_node(quote!(Coerced(#inner)))
}

/// `tree`, on the line on which `span` starts.
pub(crate) fn at(span: Span, tree: TokenStream) -> TokenStream {
    let (line, tree) = (quote_spanned!(span=> ::core::line!()), boxed(tree));
    node(quote!(At(#line, #tree)))
}

pub(crate) fn boxed(tree: TokenStream) -> TokenStream {
    quote!(::std::boxed::Box::new(#tree))
}

/// A boxed array.
pub(crate) fn parts<const N: usize>(trees: [TokenStream; N]) -> TokenStream {
    boxed(quote!([#(#trees),*]))
}

pub(crate) fn list(trees: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    let trees = trees.into_iter();
    quote!(::std::vec::Vec::from([#(#trees),*]))
}

pub(crate) fn optional(tree: Option<TokenStream>) -> TokenStream {
    match tree.map(boxed) {
        Some(tree) => quote!(::core::option::Option::Some(#tree)),
        None => quote!(::core::option::Option::None),
    }
}

/// A list of fields, each as its name and its tree.
pub(crate) fn fields(all: impl IntoIterator<Item = (impl ToTokens, TokenStream)>) -> TokenStream {
    list(all.into_iter().map(|(name, tree)| quote!((#name, #tree))))
}

/// The same for a tuple.
pub(crate) fn positions(trees: Vec<TokenStream>, tuple: impl ToTokens) -> syn::Result<TokenStream> {
    if trees.len() > MAX_TUPLE {
        return refuse(tuple, format!("a tuple has at most {MAX_TUPLE} parts; use a struct"));
    }
    Ok(fields((0..).map(|i: usize| i.to_string()).zip(trees)))
}

pub(crate) fn field_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    }
}

pub(crate) fn sequence(statements: Vec<TokenStream>, value: Option<TokenStream>) -> TokenStream {
    let (statements, value) = (list(statements), optional(value));
    node(quote!(Block(#statements, #value)))
}

/// The tree of `()`.
pub(crate) fn unit() -> TokenStream {
    sequence(Vec::new(), None)
}

pub(crate) fn if_else(
    condition: TokenStream,
    then: TokenStream,
    otherwise: TokenStream,
) -> TokenStream {
    let parts = parts([condition, then, otherwise]);
    node(quote!(If(#parts)))
}

pub(crate) fn declare(pattern: TokenStream, value: Option<TokenStream>) -> TokenStream {
    let value = optional(value);
    node(quote!(Let(#pattern, #value)))
}

pub(crate) fn borrow(tree: TokenStream, mutable: bool) -> TokenStream {
    let tree = boxed(tree);
    node(quote!(Borrow(#tree, #mutable)))
}

/// Replaces `expr` with what `wrap` makes of it and of the path to the library.
pub(crate) fn rewrite(expr: &mut Expr, wrap: impl FnOnce(&Expr, TokenStream, Span) -> TokenStream) {
    *expr = Expr::Verbatim(wrap(expr, private_at(expr.span()), expr.span()));
}

/// Passes `expr` through the library's function `check`, whose bound refuses unsuitable types.
pub(crate) fn require(expr: &mut Expr, check: &str) {
    rewrite(expr, |expr, p, span| {
        let check = Ident::new(check, span);
        quote_spanned!(span=> #p::#check(#expr))
    });
}

/// Likewise for a place, which is borrowed.
pub(crate) fn require_place(expr: &mut Expr, check: &str) {
    rewrite(expr, |expr, _, span| quote_spanned!(span=> &(#expr)));
    require(expr, check);
}
