//! Walks a function's body: resolves its names, and emits the code that builds its syntax tree.
//!
//! The walk edits a copy of the body in place, passing through a witness whatever has a type that
//! the tree needs. Each step returns the tokens that build its part of the tree.

use std::fmt::Display;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Item, ItemFn, Lifetime, Pat, PatType, Stmt};

/// The module through which generated code reaches the library.
pub(crate) fn private() -> TokenStream {
    quote!(::anabranch::__private)
}

pub(crate) fn refuse<T>(culprit: impl ToTokens, message: impl Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(culprit, message))
}

/// The line on which `span` starts.
pub(crate) fn line(span: Span) -> TokenStream {
    quote_spanned!(span=> ::core::line!())
}

/// A node of the tree: a variant of `syntax::Expr` with its fields.
pub(crate) fn node(variant: TokenStream) -> TokenStream {
    let p = private();
    quote!(#p::Expr::#variant)
}

pub(crate) fn boxed(tree: TokenStream) -> TokenStream {
    quote!(::std::boxed::Box::new(#tree))
}

pub(crate) fn optional(tree: Option<TokenStream>) -> TokenStream {
    match tree.map(boxed) {
        Some(tree) => quote!(::core::option::Option::Some(#tree)),
        None => quote!(::core::option::Option::None),
    }
}

/// The tree of `()`.
pub(crate) fn unit() -> TokenStream {
    node(quote!(Block(::std::vec![], ::core::option::Option::None)))
}

/// An expression that gives `function`'s `syntax::Function`.
pub(crate) fn source(function: &ItemFn, params: &[PatType]) -> syn::Result<TokenStream> {
    let mut walk = Walk::default();
    let locals =
        params.iter().map(|param| walk.bind(&param.pat)).collect::<syn::Result<Vec<_>>>()?;
    let mut block = (*function.block).clone();
    // The tree is built outside the closure, and needs the values of these.
    let constants: Vec<Stmt> =
        block.stmts.extract_if(.., |s| matches!(s, Stmt::Item(Item::Const(_)))).collect();
    let body = walk.block(&mut block, Use::Checked)?;

    let p = private();
    let (name, output) = (function.sig.ident.unraw().to_string(), &function.sig.output);
    let file = quote_spanned!(function.sig.ident.span()=> ::core::file!());
    let witnesses = walk.witnesses;
    Ok(quote! {{
        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        let function = {
            #(#constants)*
            #(#witnesses)*
            let _ = |#(#params),*| #output #block;
            #p::Function { name: #name, file: #file, params: ::std::vec![#(#locals),*], body: #body }
        };
        function
    }})
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// It is discarded, or something around it checks that kernels can hold it.
    Checked,
    /// It is bound or passed on, so a choice between references has to be refused here.
    Operand,
}

/// A loop or labelled block around the expression being walked.
pub(crate) struct Exit {
    pub(crate) label: Option<Lifetime>,
    pub(crate) is_loop: bool,
    pub(crate) target: usize,
}

#[derive(Default)]
pub(crate) struct Walk {
    /// The variables in scope with their ids, innermost last.
    pub(crate) scope: Vec<(Ident, usize)>,
    pub(crate) exits: Vec<Exit>,
    witnesses: Vec<TokenStream>,
    ids: usize,
}

impl Walk {
    pub(crate) fn new_id(&mut self) -> usize {
        self.ids += 1;
        self.ids
    }

    /// Declares a witness of `ty`, which may be `_`.
    pub(crate) fn witness(&mut self, ty: TokenStream, at: Span) -> Ident {
        let p = private();
        let name = Ident::new(&format!("__w{}", self.witnesses.len()), at);
        self.witnesses.push(quote!(let #name = &#p::Witness::<#ty>::NEW;));
        name
    }

    /// Brings a pattern's variable into scope, and returns its `syntax::Local`.
    pub(crate) fn bind(&mut self, pattern: &Pat) -> syn::Result<TokenStream> {
        let id = self.new_id();
        let (name, mutable) = match pattern {
            Pat::Type(typed) => return self.bind(&typed.pat),
            Pat::Wild(_) => ("unused".to_owned(), false),
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                self.scope.push((binding.ident.clone(), id));
                (binding.ident.unraw().to_string(), binding.mutability.is_some())
            }
            _ => {
                return refuse(
                    pattern,
                    "kernels do not support this pattern; bind one name at a time",
                );
            }
        };
        let p = private();
        Ok(quote!(#p::Local { id: #id, name: #name, mutable: #mutable }))
    }

    /// An expression for the id of the variable that `path` names, if it names one.
    ///
    /// Inside `macro_rules!`, names that are spelt alike need not be the same. Only rustc can tell,
    /// so where there is a choice the expression declares each candidate and leaves it to rustc.
    pub(crate) fn resolve(&self, path: &syn::ExprPath) -> Option<TokenStream> {
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let (names, ids): (Vec<&Ident>, Vec<usize>) = self
            .scope
            .iter()
            .filter(|(known, _)| known.unraw() == name.unraw())
            .map(|(known, id)| (known, id))
            .unzip();
        match ids.as_slice() {
            [] => None,
            [id] => Some(quote!(#id)),
            _ => Some(quote!({ #(let #names = #ids;)* #name })),
        }
    }
}

/// Passes `expr` through the library's function `check`, whose bound refuses unsuitable types.
pub(crate) fn require(expr: &mut syn::Expr, check: &str) {
    let check = Ident::new(check, expr.span());
    *expr =
        syn::Expr::Verbatim(quote_spanned!(expr.span()=> ::anabranch::__private::#check(#expr)));
}
