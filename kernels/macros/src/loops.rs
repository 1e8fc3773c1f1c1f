//! Walks loops, and the iterators that `for` takes.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Attribute, Expr, ExprForLoop, ExprLoop, ExprMethodCall, ExprWhile, Meta, RangeLimits};

use crate::tree::{
    borrow, boxed, if_else, node, parts, private, refuse, require, require_place, sequence, unit,
};
use crate::walk::{Use, Walk};

/// The `Unroll` that a loop's attribute asks for.
pub(crate) fn unroll(hint: Option<Attribute>) -> syn::Result<TokenStream> {
    let p = private();
    Ok(match hint.map(|hint| hint.meta) {
        None => quote!(#p::Unroll::Freely),
        Some(Meta::Path(_)) => quote!(#p::Unroll::Fully),
        Some(Meta::List(times)) => {
            let times: Expr = times.parse_args()?;
            quote!(#p::Unroll::By(const { (#times) as u32 }))
        }
        Some(other) => return refuse(other, "write `#[unroll]` or `#[unroll(4)]`"),
    })
}

fn iter(variant: TokenStream) -> TokenStream {
    let p = private();
    quote!(#p::Iter::#variant)
}

impl Walk {
    pub(crate) fn endless(
        &mut self,
        repeat: &mut ExprLoop,
        unroll: &TokenStream,
    ) -> syn::Result<TokenStream> {
        let round = |walk: &mut Self, _: usize| walk.block(&mut repeat.body, Use::Checked);
        let (target, body) = self.enclose(repeat.label.as_ref(), true, round)?;
        Ok(node(quote!(Loop(#target, #unroll, #body))))
    }

    pub(crate) fn repeat_while(
        &mut self,
        repeat: &mut ExprWhile,
        unroll: &TokenStream,
    ) -> syn::Result<TokenStream> {
        let (target, body) = self.enclose(repeat.label.as_ref(), true, |walk, target| {
            let nothing = boxed(unit());
            let test = if_else(
                walk.expr(&mut repeat.cond)?,
                unit(),
                node(quote!(Break(#target, #nothing))),
            );
            Ok(sequence(vec![test], Some(walk.block(&mut repeat.body, Use::Checked)?)))
        })?;
        Ok(node(quote!(Loop(#target, #unroll, #body))))
    }

    pub(crate) fn iterate(
        &mut self,
        repeat: &mut ExprForLoop,
        unroll: &TokenStream,
    ) -> syn::Result<TokenStream> {
        let (iter, mut pattern) = (self.iterator(&mut repeat.expr)?, quote!());
        let (target, body) = self.enclose(repeat.label.as_ref(), true, |walk, _| {
            pattern = walk.irrefutable(&mut repeat.pat)?;
            walk.block(&mut repeat.body, Use::Checked)
        })?;
        Ok(node(
            quote!(For { target: #target, unroll: #unroll, pattern: #pattern, iter: #iter, body: #body }),
        ))
    }

    fn iterator(&mut self, expr: &mut Expr) -> syn::Result<TokenStream> {
        match expr {
            Expr::Paren(inner) => return self.iterator(&mut inner.expr),

            Expr::Range(range) => {
                let inclusive = matches!(range.limits, RangeLimits::Closed(_));
                let (Some(start), Some(end)) = (&mut range.start, &mut range.end) else {
                    return refuse(range, "give this range both ends, or use `loop`");
                };
                let bounds = parts([self.expr(start)?, self.expr(end)?]);
                return Ok(iter(quote!(Range { bounds: #bounds, inclusive: #inclusive })));
            }
            Expr::MethodCall(call) => {
                if let Some(variant) = self.adaptor(call)? {
                    return Ok(variant);
                }
            }
            _ => {}
        }
        let all = boxed(self.expr(expr)?);
        require(expr, "elements");
        Ok(iter(quote!(Elements(#all))))
    }

    /// A method that gives an iterator, if it is one that kernels know.
    fn adaptor(&mut self, call: &mut ExprMethodCall) -> syn::Result<Option<TokenStream>> {
        let (name, receiver) = (call.method.to_string(), &mut *call.receiver);
        let mut slice = |walk: &mut Self| {
            let tree = borrow(walk.expr(receiver)?, name.ends_with("_mut"));
            require_place(receiver, "slice");
            syn::Result::Ok(tree)
        };
        let (span, mut arguments) = (call.method.span(), call.args.iter_mut());
        let (variant, fields) = match (name.as_str(), arguments.next(), arguments.next()) {
            ("iter" | "iter_mut", None, _) => (quote!(Elements), vec![boxed(slice(self)?)]),
            ("chunks_exact" | "chunks_exact_mut", Some(size), None) => {
                (quote!(Chunks), vec![parts([slice(self)?, self.expr(size)?])])
            }
            ("into_iter", None, _) => return self.iterator(receiver).map(Some),
            ("zip", Some(other), None) => {
                (quote!(Zip), vec![parts([self.iterator(receiver)?, self.iterator(other)?])])
            }
            (_, argument, None) => {
                let variant = match (name.as_str(), &argument) {
                    ("rev", None) => quote!(Rev),
                    ("enumerate", None) => quote!(Enumerate),
                    ("copied" | "cloned", None) => quote!(Copied),
                    ("step_by", Some(_)) => quote!(StepBy),
                    ("skip", Some(_)) => quote!(Skip),
                    ("take", Some(_)) => quote!(Take),
                    _ => return Ok(None),
                };
                let inner = self.iterator(receiver)?;
                let count = argument.map(|count| self.expr(count)).transpose()?;
                (variant, std::iter::once(inner).chain(count).map(boxed).collect())
            }
            _ => return Ok(None),
        };
        Ok(Some(iter(quote_spanned!(span=> #variant(#(#fields),*)))))
    }
}
