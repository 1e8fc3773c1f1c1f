//! A function as the attributes find it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Block, Expr, ExprParen, FnArg, PatType, Safety, Signature, Token, Type, Visibility,
};

use crate::tree::{refuse, refuse_cfg};

/// A free function, which may end in `;`.
#[derive(Clone)]
pub(crate) struct Declaration {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) vis: Visibility,
    pub(crate) sig: Signature,
    pub(crate) params: Vec<PatType>,
    pub(crate) block: Option<Block>,
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (attrs, vis) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let sig: Signature = input.parse()?;
        let ends = input.parse::<Option<Token![;]>>()?.is_some();
        let mut block = (!ends).then(|| input.parse()).transpose()?;
        block.iter_mut().for_each(|block| Parenthesise.visit_block_mut(block));
        if sig.asyncness.is_some() || sig.abi.is_some() {
            return refuse(sig, "write a plain `fn`, without `async` or `extern`");
        }
        let typed = |input: &FnArg| match input {
            FnArg::Typed(param) => refuse_cfg(&param.attrs).map(|()| param.clone()),
            FnArg::Receiver(it) => refuse(it, "kernels cannot call methods; write a free function"),
        };
        let params = sig.inputs.iter().map(typed).collect::<syn::Result<_>>()?;
        Ok(Self { attrs, vis, sig, params, block })
    }
}

impl Declaration {
    pub(crate) fn is_unsafe(&self) -> bool {
        matches!(self.sig.safety, Safety::Unsafe(_))
    }

    /// The signature and body as rustc can compile them, or nothing if there is no body.
    pub(crate) fn as_written(&self) -> Option<TokenStream> {
        let (sig, mut block) = (&self.sig, self.block.clone()?);
        DropHints.visit_block_mut(&mut block);
        Some(quote!(#sig #block))
    }

    /// The whole item, likewise.
    pub(crate) fn for_host(&self) -> TokenStream {
        let Self { attrs, vis, .. } = self;
        self.as_written().map(|function| quote!(#(#attrs)* #vis #function)).to_token_stream()
    }
}

/// Takes the `#[unroll]` off a loop.
pub(crate) fn take_hint(expr: &mut Expr) -> Option<Attribute> {
    let attrs = match expr {
        Expr::ForLoop(it) => &mut it.attrs,
        Expr::While(it) => &mut it.attrs,
        Expr::Loop(it) => &mut it.attrs,
        _ => return None,
    };
    attrs.extract_if(.., |attr| attr.path().is_ident("unroll")).last()
}

/// Makes the invisible parentheses around a `macro_rules!` fragment real. rustc ignores those that a
/// macro gives back, which would turn `$sum * 2` into `a + b * 2`.
pub(crate) struct Parenthesise;

impl VisitMut for Parenthesise {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr {
            let inner = std::mem::replace(&mut *group.expr, Expr::PLACEHOLDER);
            *expr = match inner {
                Expr::Path(_) | Expr::Paren(_) => inner,
                _ => Expr::Paren(ExprParen {
                    attrs: Vec::new(),
                    paren_token: Default::default(),
                    expr: Box::new(inner),
                }),
            };
        }
    }
}

struct DropHints;

impl VisitMut for DropHints {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        take_hint(expr);
        visit_mut::visit_expr_mut(self, expr);
    }
}

/// Looks through the invisible parentheses around a `macro_rules!` fragment.
pub(crate) fn ungrouped(ty: &Type) -> &Type {
    if let Type::Group(group) = ty { ungrouped(&group.elem) } else { ty }
}

/// Whether this is `&T` for a `T` that is no reference, to which a reference to one coerces.
pub(crate) fn is_single_reference(ty: &Type) -> bool {
    matches!(ungrouped(ty), Type::Reference(to) if !matches!(ungrouped(&to.elem), Type::Reference(_)))
}
